// The Norm step: layer normalisation and its root-mean-square variant.
#include "src/steps/contract.h"
#include "src/steps/reduce/rows.h"

namespace nnplay::player {
namespace {

constexpr double kNormNsPerElement = 0.25;

/// The address of the scale or the bias, which is null if it is absent.
Address row_parameter(const Tensor& parameter, int64_t length) {
  require(!parameter || (parameter.is(ElementType::F32, {length}) && parameter.contiguous(0)),
          "a norm's scale and bias are contiguous float32, as long as a row");
  return parameter.address;
}

class NormStep final : public Step {
 public:
  explicit NormStep(const schema::Norm& operation)
      : epsilon_(operation.epsilon()), rms_(operation.rms()) {}

  void bind(Binder& binder) override {
    const Tensor x = binder.read(operands::kX);
    rows_.bind(x, binder.write(operands::kY), kNormNsPerElement, binder.threads());
    scale_ = row_parameter(binder.optional_read(operands::norm::kScale), x.extent[x.rank - 1]);
    bias_ = row_parameter(binder.optional_read(operands::norm::kBias), x.extent[x.rank - 1]);
  }

  void run(const Frame& frame) override {
    const nnp_norm norm = {.scale = frame.at<float>(scale_),
                           .bias = frame.at<float>(bias_),
                           .epsilon = epsilon_,
                           .rms = rms_};
    rows_.for_each(frame,
                   [&](const nnp_float_rows& rows) { frame.kernels->reduce->norm(&rows, &norm); });
  }

  std::string describe() const override { return rms_ ? "rms" : ""; }

 private:
  float epsilon_;
  bool rms_;
  Address scale_;
  Address bias_;
  FloatRows rows_;
};

}  // namespace

template <>
Contract<schema::Norm> contract() {
  return {construct<NormStep>, no_enums, bounded_by_memory};
}

}  // namespace nnplay::player

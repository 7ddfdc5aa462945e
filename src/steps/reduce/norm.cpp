// The Norm step: layer normalisation and its root-mean-square variant.
#include "src/steps/reduce/rows.h"

namespace nnplay::player {
namespace {

constexpr double kNormNsPerElement = 0.25;

/// The address of the scale or the bias, which is null if it is absent.
Address row_parameter(const Tensor& parameter, int64_t length) {
  require(!parameter || (parameter.type == ElementType::F32 && parameter.rank == 1 &&
                         parameter.extent[0] == length && parameter.contiguous(0)),
          "a norm's scale and bias are contiguous float32, as long as a row");
  return parameter.address;
}

class NormStep final : public Step {
 public:
  explicit NormStep(const schema::Norm& operation)
      : epsilon_(operation.epsilon()), rms_(operation.rms()) {}

  void bind(Binder& binder) override {
    const Tensor x = binder.read(0);
    rows_.bind(x, binder.write(0), kNormNsPerElement, binder.threads());
    scale_ = row_parameter(binder.optional_read(1), x.extent[x.rank - 1]);
    bias_ = row_parameter(binder.optional_read(2), x.extent[x.rank - 1]);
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
std::unique_ptr<Step> make_step(const schema::Norm& operation) {
  return std::make_unique<NormStep>(operation);
}

}  // namespace nnplay::player

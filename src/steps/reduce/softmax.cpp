// The Softmax step.
#include "src/steps/contract.h"
#include "src/steps/reduce/rows.h"

namespace nnplay::player {
namespace {

constexpr double kSoftmaxNsPerElement = 0.5;

class SoftmaxStep final : public Step {
 public:
  explicit SoftmaxStep(const schema::Softmax& operation) : logarithm_(operation.logarithm()) {}

  void bind(Binder& binder) override {
    rows_.bind(binder.read(operands::kX), binder.write(operands::kY), kSoftmaxNsPerElement,
               binder.threads());
  }

  void run(const Frame& frame) override {
    rows_.for_each(frame, [&](const nnp_float_rows& rows) {
      frame.kernels->reduce->softmax(&rows, logarithm_);
    });
  }

  std::string describe() const override { return logarithm_ ? "logarithm" : ""; }

 private:
  bool logarithm_;
  FloatRows rows_;
};

}  // namespace

template <>
Contract<schema::Softmax> contract() {
  return {construct<SoftmaxStep>, no_enums, bounded_by_memory};
}

}  // namespace nnplay::player

// The Softmax step.
#include "src/steps/reduce/rows.h"

namespace nnplay::player {
namespace {

constexpr double kSoftmaxNsPerElement = 0.5;

class SoftmaxStep final : public Step {
 public:
  explicit SoftmaxStep(bool logarithm) : logarithm_(logarithm) {}

  void bind(Binder& binder) override {
    rows_.bind(binder.read(0), binder.write(0), kSoftmaxNsPerElement, binder.threads());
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
std::unique_ptr<Step> make_step(const schema::Softmax& operation) {
  return std::make_unique<SoftmaxStep>(operation.logarithm());
}

}  // namespace nnplay::player

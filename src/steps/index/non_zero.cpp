// The NonZero step: where a mask is true.

#include "src/steps/contract.h"

namespace nnplay::player {
namespace {

class NonZeroStep final : public Step {
 public:
  [[gnu::cold]] void bind(Binder& binder) override {
    mask_ = binder.read(operands::kX);
    positions_ = binder.write(operands::selection::kSelected);
    const Tensor count = binder.write(operands::selection::kCount);
    const int64_t length = mask_.extent[0];
    require(mask_.is(ElementType::Bool, {length}) && positions_.is(ElementType::I64, {length}) &&
                count.is(ElementType::I64, {}),
            "a NonZero turns bool [n] into int64 [n] and an int64 count");
    count_ = count.address;
  }

  void run(const Frame& frame) override {
    const auto* const mask = frame.at<uint8_t>(mask_.address);
    auto* const positions = frame.at<int64_t>(positions_.address);
    const int64_t length = mask_.extent[0];
    const int64_t mask_stride = mask_.stride[0];
    const int64_t stride = positions_.stride[0];
    int64_t count = 0;
    // Every position is stored and only a true one is kept, which leaves no branch to mispredict.
    for (int64_t i = 0; i < length; ++i) {
      positions[count * stride] = i;
      count += mask[i * mask_stride] != 0 ? 1 : 0;
    }
    *frame.at<int64_t>(count_) = count;
  }

 private:
  Tensor mask_;
  Tensor positions_;
  Address count_;
};

}  // namespace

template <>
Contract<schema::NonZero> contract() {
  return {construct<NonZeroStep>, no_enums, bounded_by_memory};
}

}  // namespace nnplay::player

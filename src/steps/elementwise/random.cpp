// The Random step: uniform numbers, from which the converter makes every other distribution.
#include "kernels/portable/selection.h"
#include "src/steps/contract.h"
#include "src/steps/player_seed.h"

namespace nnplay::player {
namespace {

class RandomStep final : public Step {
 public:
  explicit RandomStep(const schema::Random& operation)
      : operation_(operation), state_(operation.seed()) {}

  void bind(Binder& binder) override {
    const Tensor y = binder.write(operands::kY);
    require(y.type == ElementType::F32 && y.rank == 1 && y.contiguous(0),
            "random numbers go to a contiguous vector of float32");
    y_ = y.address;
    count_ = y.extent[0];
  }

  void run(const Frame& frame) override {
    auto* y = frame.at<float>(y_);
    const uint64_t offset = frame.seed->offset_for(operation_);
    uint64_t state = state_ + offset;
    for (int64_t i = 0; i < count_; ++i) y[i] = nnp_next_uniform(&state);
    state_ = state - offset;
  }

 private:
  const schema::Random& operation_;
  /// Without the player's offset, which a fork may change.
  uint64_t state_;
  Address y_;
  int64_t count_ = 0;
};

}  // namespace

template <>
Contract<schema::Random> contract() {
  return {construct<RandomStep>, no_enums, bounded_by_memory};
}

}  // namespace nnplay::player

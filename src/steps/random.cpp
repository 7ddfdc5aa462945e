// The Random step: uniform numbers, from which the converter makes every other distribution.
#include "src/step.h"

namespace nnplay::player {
namespace {

class RandomStep final : public Step {
 public:
  explicit RandomStep(const schema::Random& operation) : state_(operation.seed()) {}

  void bind(Binder& binder) override {
    const Tensor y = binder.write(0);
    require(y.type == ElementType::F32 && y.rank == 1 && y.contiguous(0),
            "random numbers go to a contiguous vector of float32");
    y_ = y.address;
    count_ = y.extent[0];
  }

  void run(const Frame& frame) override {
    auto* y = frame.at<float>(y_);
    // With 23 bits, the middle of each interval is a float, and is neither 0 nor 1.
    for (int64_t i = 0; i < count_; ++i)
      y[i] = (static_cast<float>(next() >> 41) + 0.5F) * 0x1p-23F;
  }

 private:
  /// SplitMix64.
  uint64_t next() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  uint64_t state_;
  Address y_;
  int64_t count_ = 0;
};

}  // namespace

template <>
std::unique_ptr<Step> make_step(const schema::Random& operation) {
  return std::make_unique<RandomStep>(operation);
}

}  // namespace nnplay::player

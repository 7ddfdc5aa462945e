// Binds and runs one step with no player around it, on any kernel set, with each operand and the
// scratch in a guarded buffer of its own.
#pragma once

#include <deque>
#include <vector>

#include "src/step.h"
#include "tests/kernels/kernel_sets.h"

namespace nnplay::test {

class LoneStep final : public player::Binder {
 public:
  /// The step is told of `threads`, and so splits its work, but the tasks run one by one.
  LoneStep(const nnp_kernels& kernels, int threads) : kernels_(kernels), threads_(threads) {}

  /// A tensor of zeros in a buffer that it just fills.
  player::Tensor allocate(ElementType type, const std::vector<int64_t>& extents,
                          const std::vector<int64_t>& strides) {
    player::Tensor x = {.type = type, .rank = static_cast<int>(extents.size())};
    std::ranges::copy(extents, x.extent.begin());
    int64_t span = 1;
    for (int axis = 0; axis < x.rank && x.elements() != 0; ++axis) {
      x.stride[axis] = extents[axis] == 1 ? 0 : strides[axis];
      span += std::abs(x.stride[axis]) * (extents[axis] - 1);
      x.address.offset -=
          std::min<int64_t>(x.stride[axis], 0) * (extents[axis] - 1) * size_of(type);
    }
    x.address.block = blocks_.size();
    blocks_.push_back(buffers_.emplace_back(span * size_of(type)).data());
    return x;
  }

  std::span<std::byte> memory(const player::Tensor& x) { return buffers_[x.address.block - 1]; }

  /// Where in `memory(x)` the element with this row-major index is.
  static int64_t position(const player::Tensor& x, int64_t index) {
    int64_t offset = 0;
    for (int axis = x.rank - 1; axis >= 0; index /= x.extent[axis--]) {
      offset += index % x.extent[axis] * x.stride[axis];
    }
    return x.address.offset + offset * size_of(x.type);
  }

  void run(player::Step& step) {
    step.bind(*this);
    const Guarded<std::byte> scratch(scratch_, std::byte{0xff});
    const Guarded<std::byte> shared(shared_scratch_, std::byte{0xff});
    step.run({.kernels = &kernels_,
              .blocks = blocks_.data(),
              .shared_scratch = shared.data(),
              .thread_scratch = scratch.data()});
  }

  int read_count() const override { return static_cast<int>(reads.size()); }
  player::Tensor read(int index) const override { return reads.at(index); }
  player::Tensor write(int index) const override { return writes.at(index); }
  int64_t argument(int index) const override { return arguments.at(index); }
  player::Tensor optional_read(int index) const override {
    return index < reads.size() ? reads[index] : player::Tensor{};
  }
  player::Tensor optional_write(int index) const override {
    return index < writes.size() ? writes[index] : player::Tensor{};
  }
  const nnp_kernels& kernels() const override { return kernels_; }
  int threads() const override { return threads_; }
  void need_scratch(int64_t bytes) override { scratch_ = (bytes + 63) / 64 * 64; }
  void need_shared_scratch(int64_t bytes) override { shared_scratch_ = (bytes + 63) / 64 * 64; }

  std::vector<player::Tensor> reads;
  std::vector<player::Tensor> writes;
  std::vector<int64_t> arguments;

 private:
  const nnp_kernels& kernels_;
  int threads_;
  int64_t scratch_ = 0;
  int64_t shared_scratch_ = 0;
  std::deque<Guarded<std::byte>> buffers_;
  std::vector<std::byte*> blocks_ = {nullptr};
};

}  // namespace nnplay::test

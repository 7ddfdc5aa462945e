// A bench that allocates each operand in a guarded buffer of its own.
#pragma once

#include <deque>

#include "tests/player/step_rig.h"

namespace nnplay::test {

class LoneStep final : public StepBench {
 public:
  using StepBench::StepBench;

  /// A tensor of zeros in a buffer that it just fills.
  player::Tensor allocate(ElementType type, const std::vector<int64_t>& extents,
                          const std::vector<int64_t>& strides) {
    const bool empty = std::count(extents.begin(), extents.end(), 0) > 0;
    int64_t span = size_of(type);
    int64_t offset = 0;
    for (size_t axis = 0; axis < extents.size() && !empty; ++axis) {
      const int64_t reach = strides[axis] * (extents[axis] - 1) * size_of(type);
      span += std::abs(reach);
      offset -= std::min<int64_t>(reach, 0);
    }
    return tensor(buffers_.emplace_back(span).data(), extents, strides, type, offset);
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
    play(step);
  }

 private:
  std::deque<Guarded<std::byte>> buffers_;
};

}  // namespace nnplay::test

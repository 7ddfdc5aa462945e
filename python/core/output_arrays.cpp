#include "python/core/output_arrays.h"

#include <algorithm>
#include <atomic>
#include <utility>

namespace nnplay::python {
namespace {

/// Fewer bytes are copied sooner than an array is made around them.
constexpr size_t kFewestPlacedBytes = 16 << 10;

}  // namespace

void OutputArrays::want(size_t index, nb::handle into) {
  Output& output = outputs_[index];
  output.is_wanted = true;
  if (into.is_none()) return;
  output.into.emplace(into, 0, "an output");
  output.into_array = nb::borrow(into);
}

bool OutputArrays::all_suit_their_arrays() const {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!outputs_[i].into) continue;
    const TensorView& array = outputs_[i].into->view();
    const TensorView result = player_.output(i);
    if (array.type() != result.type() || !std::ranges::equal(array.shape(), result.shape())) {
      return false;
    }
  }
  return true;
}

std::shared_ptr<OutputArrays::Block> OutputArrays::block_for(Output& output, size_t size) {
  auto& [older, newer] = output.blocks;
  if (newer.use_count() != 1) std::swap(older, newer);
  if (newer.use_count() != 1 || newer->size < size || newer->size > 2 * size) {
    newer = nullptr;
    newer = std::make_shared<Block>(
        Block{std::make_unique_for_overwrite<Block::Line[]>(size / sizeof(Block::Line) + 1), size});
  }
  // Another thread may have read the block until it let go.
  std::atomic_thread_fence(std::memory_order_acquire);
  return newer;
}

void* OutputArrays::place(size_t index) noexcept {
  Output& output = outputs_[index];
  const size_t size = nnp_player_output(player_.get(), index)->byte_size;
  if (!output.is_wanted || size < kFewestPlacedBytes) return nullptr;
  try {
    if (output.into) {
      return all_suit_their_arrays() ? const_cast<void*>(output.into->view().data()) : nullptr;
    }
    output.placed = block_for(output, size);
    return output.placed->lines.get();
  } catch (const std::exception&) {
    return nullptr;  // the copy will say so
  }
}

nb::object OutputArrays::take(size_t index) {
  Output& output = outputs_[index];
  const TensorView result = player_.output(index);
  if (!std::exchange(output.is_wanted, false)) return to_numpy(result);
  if (output.into && output.into->view().data() == result.data()) return output.into_array;
  if (!output.placed || output.placed->lines.get() != result.data()) return to_numpy(result);
  using Owner = std::shared_ptr<Block>;
  const nb::capsule owner(new Owner(output.placed),
                          [](void* held) noexcept { delete static_cast<Owner*>(held); });
  return numpy_around(result, owner);
}

void OutputArrays::forget() {
  for (Output& output : outputs_) {
    output.is_wanted = false;
    output.into.reset();
    output.into_array.reset();
    output.placed = nullptr;
  }
}

void OutputArrays::trim() {
  for (Output& output : outputs_) output.blocks = {};
}

}  // namespace nnplay::python

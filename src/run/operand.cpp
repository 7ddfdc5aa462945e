#include "src/run/operand.h"

#include <algorithm>

#include "src/base/message.h"

namespace nnplay::player {

void reject_size(bool dynamic, const char* problem) {
  if (!dynamic) reject_model(problem);
  fail(NNP_INVALID_INPUT, "the inputs do not suit the model: with them, {}", {problem});
}

Tensor resolve(const schema::Operand& operand, const OperandScope& scope) {
  Tensor tensor;
  tensor.address.block = scope.memories.block_of(operand);
  tensor.in_arena = operand.memory() == schema::Memory::Arena;
  if (!tensor) return tensor;
  tensor.type = operand.type();
  tensor.rank = operand.rank();

  // An extent of 0 counts as 1 here, so that steps may multiply any of the others.
  int64_t bytes = size_of(tensor.type);
  const auto& axes = *scope.program.axes();
  for (int i = 0; i < tensor.rank; ++i) {
    const schema::Axis& axis = *axes[operand.first_axis() + i];
    const int64_t extent = scope.registers[axis.extent()];
    if (extent < 0) reject_size(scope.dynamic, "a tensor has a negative size");
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes)) {
      reject_size(scope.dynamic, "a tensor's size overflows 64 bits");
    }
    tensor.extent[i] = extent;
    tensor.stride[i] = extent > 1 ? scope.registers[axis.stride()] : 0;
  }
  if (tensor.elements() == 0) {
    tensor.stride = {};
    return tensor;
  }

  tensor.address.offset = scope.registers[operand.offset()];
  require((tensor.address.offset & (size_of(tensor.type) - 1)) == 0,
          "an operand must be aligned for its type");
  const int64_t size =
      tensor.in_arena ? scope.arena_size : scope.memories.size(tensor.address.block);
  const ByteRange range = reach_of(tensor);
  require(range.begin >= 0 && range.end <= size, "an operand must lie inside its memory");
  return tensor;
}

void widen_reach(const Tensor& tensor, const Memories& memories, std::span<ByteRange> reaches) {
  if (tensor.address.block < memories.output_block(0)) return;
  const auto [begin, end] = reach_of(tensor);
  ByteRange& reach = reaches[tensor.address.block - memories.output_block(0)];
  if (begin < end) reach = {std::min(reach.begin, begin), std::max(reach.end, end)};
}

}  // namespace nnplay::player

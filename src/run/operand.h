// Evaluates an operand's registers, and proves that it lies inside its memory.
#pragma once

#include <span>

#include "src/run/memories.h"
#include "src/steps/tensor.h"

namespace nnplay::player {

/// What operands are evaluated against.
struct OperandScope {
  const schema::Program& program;
  std::span<const int64_t> registers;
  const Memories& memories;
  /// The arena need not have grown to this yet.
  int64_t arena_size;
  /// Whether the sizes depend on the inputs, which are then to blame for one that is impossible.
  bool dynamic;
};

/// Throws unless the result is what `Tensor` promises.
Tensor resolve(const schema::Operand& operand, const OperandScope& scope);

/// If the operand is marked as lying in output i, makes `reaches[i]` hold it too.
void widen_reach(const Tensor& tensor, const Memories& memories, std::span<ByteRange> reaches);

/// Throws for a size that is negative or does not fit in 64 bits; `problem` says which.
[[noreturn]] void reject_size(bool dynamic, const char* problem);

}  // namespace nnplay::player

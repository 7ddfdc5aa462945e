// Evaluates an operand's registers, and proves that it lies inside its memory.
#pragma once

#include <span>

#include "src/run/memories.h"
#include "src/steps/step.h"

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

/// The bytes from `begin` up to `end`, counted from the start of a block.
struct ByteRange {
  int64_t begin = 0;
  int64_t end = 0;
};

/// Throws unless the result is what `Tensor` promises.
Tensor resolve(const schema::Operand& operand, const OperandScope& scope);

/// The smallest range that holds every element.
ByteRange reach_of(const Tensor& tensor);

/// Throws for a size that is negative or does not fit in 64 bits; `problem` says which.
[[noreturn]] void reject_size(bool dynamic, const char* problem);

}  // namespace nnplay::player

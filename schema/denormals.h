// Facts about denormal numbers that the converter and the player both need.
#pragma once

#include "schema/element_type.h"
#include "schema/map_op.h"
#include "schema/nnplay_generated.h"

namespace nnplay {

/// Whether `op` makes denormals of ordinary numbers, as exp does of -95.
constexpr bool has_denormal_tail(MapOp op) {
  return op == MapOp::Exp || op == MapOp::Sigmoid || op == MapOp::Silu || op == MapOp::Softplus;
}

/// Whether a step gives the same bits with denormals flushed as without. `x` is the type of its
/// first read. A Map is told by its instructions instead.
inline bool ignores_float_mode(schema::Operation operation, ElementType x) {
  using enum schema::Operation;
  switch (operation) {
    case Copy:
    case Gather:
    case NonZero:
    case PackMatrix:
    case Random:
    case StoreRegisters:
    case LoadRegisters: return true;
    case Reduce:
    case Prefix:
    case Scatter:
    case Sort:
    case MatMul: return !is_float(x);
    default: return false;
  }
}

inline bool ignores_float_mode(const schema::MapInstruction& instruction) {
  return !is_float(instruction.type()) && !is_float(instruction.result_type());
}

}  // namespace nnplay

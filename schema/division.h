// Which instructions of a Map its `checks_divisors` concerns.
#pragma once

#include "schema/element_type.h"
#include "schema/map_op.h"
#include "schema/tensor_steps_generated.h"

namespace nnplay {

inline bool divides_integers(const schema::MapInstruction& instruction) {
  const MapOp op = instruction.op();
  return (op == MapOp::Div || op == MapOp::Rem || op == MapOp::Mod) &&
         !is_float(instruction.type());
}

}  // namespace nnplay

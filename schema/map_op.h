// Facts about element-wise functions that the converter and the player both need.
#pragma once

#include "schema/types_generated.h"

namespace nnplay {

using schema::MapOp;

/// The limits of one `map` step.
inline constexpr int kMaxMapSlots = 32;
inline constexpr int kMaxMapInstructions = 64;

constexpr int operand_count(MapOp op) { return op < MapOp::Add ? 1 : op < MapOp::Select ? 2 : 3; }

/// Whether `op` is a floating-point function of one operand, which a layer can apply as it stores.
constexpr bool is_activation(MapOp op) { return op >= MapOp::Floor && op <= MapOp::Dequantize; }

constexpr bool is_bitwise(MapOp op) { return op >= MapOp::And && op <= MapOp::ShiftRight; }

constexpr bool is_comparison(MapOp op) { return op >= MapOp::Equal && op <= MapOp::LessEqual; }

}  // namespace nnplay

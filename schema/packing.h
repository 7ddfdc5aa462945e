// The format of a step's packed weights, as the kernels and the other readers of a file take it.
#pragma once

#include "schema/element_type.h"
#include "schema/narrow_panels.h"
#include "schema/nnplay_generated.h"

namespace nnplay {

static_assert(NNP_WEIGHTS_END == static_cast<int>(schema::WeightFormat::MAX) + 1);

/// Release 1.0.0 wrote no Packing. Its formats follow from the operand's `type`, and for codes from
/// the step's last two arguments, which `from_end(2)` and `from_end(1)` give.
template <class FromEnd>
nnp_packing packing_of(const schema::Packing* packing, ElementType type, int64_t k,
                       const FromEnd& from_end) {
  using enum ElementType;
  if (packing != nullptr) {
    const auto format = static_cast<nnp_weight_format>(packing->format());
    return {format, nnp_traits_of(format).has_scales ? packing->block() : k, packing->has_zeros(),
            packing->unit()};
  }
  if (type == F16 || type == BF16)
    return {type == F16 ? NNP_WEIGHTS_FLOAT16 : NNP_WEIGHTS_BFLOAT16, k};
  if (type != I8 && type != U8) return {NNP_WEIGHTS_FLOAT32, k};
  return {type == I8 ? NNP_WEIGHTS_INT8 : NNP_WEIGHTS_INT4, from_end(2), from_end(1) != 0};
}

}  // namespace nnplay

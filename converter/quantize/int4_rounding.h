// Rounds weights to 4 bits, in blocks along their terms that each have a scale.
//
// With a layer's inputs at hand this is GPTQ (Frantar et al., 2022): a channel's weights are
// rounded one after another, and those still to come make up for the errors so far, as far as their
// inputs are correlated. Without, each weight takes its nearest code.
#pragma once

#include <vector>

#include "converter/ir/builder/narrow_tensor.h"
#include "schema/narrow_panels.h"

namespace nnplay::converter {

/// The sum of x' x over a layer's inputs x: the squares on its diagonal, as matrices.
using SecondMoments = std::vector<std::vector<float>>;

/// The terms of each of those squares, of which the last may have fewer. It bounds the time and the
/// memory for each weight.
int64_t moments_side(int64_t terms);

/// `channels` is float32 [outputs, terms], and finite. `moments` may be null. The scales have the
/// precision of float16.
NarrowTensor round_to_int4(const Tensor& channels, const SecondMoments* moments);

/// The nearest number with as few digits as a float16, whatever its size.
float with_half_precision(float x);

/// The nearest code, with ties to even: the sum has no bits left for a fraction.
inline float nearest_code(float steps, float lowest, float highest) {
  constexpr float kWhole = 0x1.8p23F;
  const float raised = steps > lowest ? steps : lowest;
  return ((raised < highest ? raised : highest) + kWhole) - kWhole;
}

}  // namespace nnplay::converter

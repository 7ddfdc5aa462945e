// The epilogue's activation, on sums that are still in registers.
#pragma once

#include <cmath>

#include "kernels/epilogue.h"
#include "kernels/simd/toolchain.h"
#include "kernels/simd/vector.h"

namespace nnplay::NNP_ISA {

template <int kCount>
[[gnu::always_inline]] inline void activate_sums(const nnp_activation& activation,
                                                 Vector (&sums)[kCount]) {
  if (activation.function == NNP_Identity) return;
  const Vector alpha(activation.alpha);
  const Vector beta(activation.beta);
  if (activation.function == NNP_Clamp && activation.beta == INFINITY) {
    // Relu. A second comparison would cost as much as one more term of the sum.
    unrolled<kCount>([&](int i) { sums[i] = at_least(sums[i], alpha); });
  } else if (activation.function == NNP_Clamp) {
    unrolled<kCount>([&](int i) { sums[i] = clamp(sums[i], alpha, beta); });
  } else if (activation.function == NNP_LeakyRelu) {
    unrolled<kCount>(
        [&](int i) { sums[i] = xsimd::select(sums[i] < Vector(0.0F), sums[i] * alpha, sums[i]); });
  } else {
    unrolled<kCount>(
        [&](int i) { sums[i] *= clamp(fma(sums[i], alpha, beta), Vector(0.0F), Vector(1.0F)); });
  }
}

}  // namespace nnplay::NNP_ISA

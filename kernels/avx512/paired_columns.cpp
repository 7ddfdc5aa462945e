// What the converter does for constant weights, for a matrix that is known only in a run.
#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/avx512/paired_product.h"

namespace nnplay::avx512 {

float measure_for_pairing(const float* panels, int64_t k, int64_t n, float* pair_sums) {
  // These limits are those of converter/backend/lower/pairing.cpp and trained_weights.cpp.
  constexpr float kMostColumnRange = 16;
  constexpr float kLiveRange = 64;
  constexpr float kLevelBias = 0.7F;
  constexpr float kMostLevel = 0x1p20F;
  // Normal numbers have 0.8. With less, a few large ones would swamp their column.
  constexpr float kLeastMeanOverRms = 0.35F;
  std::array<Vector, NNP_MOST_MEASURED_TERMS> row_squares;
  std::fill_n(row_squares.begin(), k, Vector(0.0F));
  Vector least(INFINITY);
  Vector most(0.0F);
  for (int64_t column = 0; column < n; column += kLanes, panels += k * kLanes) {
    Vector squares(0.0F);
    Vector magnitudes(0.0F);
    Vector pairs(0.0F);
    __mmask16 has_zero = 0;
    __mmask16 has_two = 0;
    for (int64_t i = 0; i < k; ++i) {
      const Vector x = load(panels + i * kLanes);
      squares = fma(x, x, squares);
      magnitudes += xsimd::abs(x);
      row_squares[i] = fma(x, x, row_squares[i]);
      const __mmask16 zero = _mm512_cmp_ps_mask(x, _mm512_setzero_ps(), _CMP_EQ_OQ);
      has_two |= has_zero & zero;
      has_zero |= zero;
    }
    for (int64_t i = 0; i + 2 < k; i += 3) {
      pairs = fma(load(panels + i * kLanes), load(panels + (i + 1) * kLanes), pairs);
    }
    store(pair_sums + column, pairs);
    // A NaN fails this too.
    const Vector enough(kLeastMeanOverRms * kLeastMeanOverRms * static_cast<float>(k));
    if (has_two != 0 || !xsimd::all(magnitudes * magnitudes > squares * enough)) return 0;
    least = xsimd::min(least, squares);
    most = xsimd::max(most, squares);
  }

  float faintest_row = INFINITY;
  float brightest_row = 0;
  for (int64_t i = 0; i < k; ++i) {
    const float squares = _mm512_reduce_add_ps(row_squares[i]);
    faintest_row = std::min(faintest_row, squares);
    brightest_row = std::max(brightest_row, squares);
  }
  const float low = std::sqrt(_mm512_reduce_min_ps(least));
  const float high = std::sqrt(_mm512_reduce_max_ps(most));
  const float level = kLevelBias * std::sqrt(low * high / static_cast<float>(k));
  const bool fits = high <= low * kMostColumnRange &&
                    brightest_row <= faintest_row * kLiveRange * kLiveRange &&
                    level >= 1 / kMostLevel && level <= kMostLevel;
  return fits ? level : 0;
}

}  // namespace nnplay::avx512

#include "kernels/avx512/paired_rows.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "kernels/x86/row_terms.h"

namespace nnplay::avx512 {
namespace {

/// Lane i is what `combine` makes of all the lanes of x[i].
template <class Combine>
__m128 reduce_each(const Vector (&x)[kAbreast], const Combine& combine) {
  const auto of_two = [&](Vector a, Vector b) -> Vector {
    return combine(Vector(_mm512_unpacklo_ps(a, b)), Vector(_mm512_unpackhi_ps(a, b)));
  };
  const Vector low = of_two(x[0], x[1]);
  const Vector high = of_two(x[2], x[3]);
  Vector all = combine(Vector(_mm512_shuffle_ps(low, high, _MM_SHUFFLE(1, 0, 1, 0))),
                       Vector(_mm512_shuffle_ps(low, high, _MM_SHUFFLE(3, 2, 3, 2))));
  all = combine(all, Vector(_mm512_shuffle_f32x4(all, all, _MM_SHUFFLE(1, 0, 3, 2))));
  all = combine(all, Vector(_mm512_shuffle_f32x4(all, all, _MM_SHUFFLE(2, 3, 0, 1))));
  return _mm512_castps512_ps128(all);
}

/// Divides each of four rows by its power of two.
void copy_scaled(const RowTerms& terms, const int32_t* rows, const float* scales, float* to) {
  constexpr int32_t kTwiceOne = 0x7f000000;
  Vector factors[kAbreast];
  unrolled<kAbreast>(
      [&](int r) { factors[r] = from_bits(Integers(kTwiceOne) - bits_of(Vector(scales[r]))); });
  terms.for_each<kLanes>(rows, [&](int r, int64_t at, const float* from, int64_t count) {
    store(to + r * kPairedRowFloats + at, load_terms(from, count) * factors[r]);
  });
}

/// The run-time guard. For each of four rows it gives the power of two that takes the weights'
/// level to the row's, 0 for a row of zeros, or a negative number for a row that must not be
/// paired:
/// - one that is not finite, or is near an end of float32's range;
/// - one whose live terms are nearly all one element, which may be selecting a row of the weights;
/// - one that is mostly in terms that are not live, which would set the scale for the others.
template <bool kAllLive>
__m128 scales_of(const RowTerms& terms, const int32_t* rows, const float* live, float to_level) {
  constexpr int kLargerMagnitude = 0b1011;
  Vector squares[kAbreast];
  Vector live_squares[kAbreast];
  Vector largest[kAbreast];
  unrolled<kAbreast>([&](int r) { squares[r] = live_squares[r] = largest[r] = Vector(0.0F); });
  terms.for_each<kLanes>(rows, [&](int r, int64_t at, const float* from, int64_t count) {
    const Vector x = load_terms(from, count);
    squares[r] = fma(x, x, squares[r]);
    largest[r] = _mm512_range_ps(largest[r], x, kLargerMagnitude);
    if (kAllLive) return;
    live_squares[r] = fma(x, x * load_first(live + at, count), live_squares[r]);
  });
  const __m128 total = reduce_each(squares, std::plus<>());
  const __m128 most = reduce_each(largest, [](Vector x, Vector y) { return xsimd::max(x, y); });
  const auto below = [](__m128 x, __m128 y) { return _mm_cmp_ps_mask(x, y, _CMP_LT_OQ); };
  const __m128 of_live = kAllLive ? total : reduce_each(live_squares, std::plus<>());
  const __mmask8 pairs = below(_mm_set1_ps(0x1p-80F), total) & below(total, _mm_set1_ps(0x1p80F)) &
                         below(most * most, of_live * 0.99F) & below(total * 0.25F, of_live);
  const __mmask8 zeros = _mm_cmp_ps_mask(total + most, _mm_setzero_ps(), _CMP_EQ_OQ);
  // The square root, rounded down to a power of two.
  const __m128 power = _mm_scalef_ps(_mm_set1_ps(1), _mm_getexp_ps(total * to_level) * 0.5F);
  return _mm_mask_mov_ps(_mm_maskz_mov_ps(~zeros, _mm_set1_ps(-1)), pairs, power);
}

/// The sums of a0 a1 over the pairs of four rows.
__m128 pair_sums_of(const float* rows, int64_t terms) {
  constexpr uint32_t kEveryThirdLane = 0x49249249;
  Vector sums[kAbreast];
  unrolled<kAbreast>([&](int r) { sums[r] = Vector(0.0F); });
#pragma GCC unroll 1
  for (int64_t left = terms / 3 * 3, phase = 0; left > 0; left -= kLanes, rows += kLanes) {
    const __mmask16 firsts = kEveryThirdLane >> phase & first_lanes(left);
    unrolled<kAbreast>([&](int r) {
      const float* x = rows + r * kPairedRowFloats;
      const __m512 first = load_once(x);
      // Cheaper than a load that straddles two lines.
      const __m512 second = _mm512_castsi512_ps(
          _mm512_alignr_epi32(_mm512_loadu_si512(x + kLanes), _mm512_castps_si512(first), 1));
      sums[r] = _mm512_mask3_fmadd_ps(first, second, sums[r], firsts);
    });
    phase = phase == 2 ? 0 : phase + 1;
  }
  return reduce_each(sums, std::plus<>());
}

/// Repeats the last of `count` elements, so that they can be taken four at a time.
template <class T>
void fill_up(T* list, int64_t count) {
  if (count > 0) std::fill_n(list + count, kAbreast - 1, list[count - 1]);
}

}  // namespace

[[gnu::flatten]] PairedRows::PairedRows(const nnp_product& product, int64_t first, int64_t count,
                                        float* scratch)
    : copies_(scratch) {
  const RowTerms terms(product, first, count);
  const nnp_pairing& pairing = *product.pairing;
  const auto copy = [&](int64_t begin, int64_t end) {
    fill_up(&index_[begin], end - begin);
    fill_up(&scales_[begin], end - begin);
    for (int64_t i = begin; i < end; i += kAbreast) {
      copy_scaled(terms, &index_[i], &scales_[i], scratch + i * kPairedRowFloats);
    }
  };
  std::array<int32_t, kMostRows> rows;
  int64_t row_count = 0;
  for (int32_t row = 0; row < product.rows; ++row) {
    if (!terms.lie_in(row, product.zeros)) rows[row_count++] = row;
  }
  fill_up(rows.data(), row_count);

  // With the 2, rounding down gives the nearest power.
  const float to_level = 2 / (pairing.weight_level * pairing.weight_level * count);
  const int64_t group = group_rows(count);
  for (int64_t start = 0; start < row_count; start += group) {
    const int64_t size = std::min(group, row_count - start);
    std::array<float, kMostGroupRows> scales;
    for (int64_t i = 0; i < size; i += kAbreast) {
      const int32_t* four = &rows[start + i];
      _mm_storeu_ps(&scales[i],
                    pairing.live == nullptr
                        ? scales_of<true>(terms, four, nullptr, to_level)
                        : scales_of<false>(terms, four, pairing.live + first, to_level));
    }
    const int64_t begin = paired_;
    for (int64_t i = 0; i < size; ++i) {
      if (scales[i] < 0) [[unlikely]] {
        rows[plain_++] = rows[start + i];
        continue;
      }
      index_[paired_] = rows[start + i];
      scales_[paired_++] = scales[i];
    }
    copy(begin, paired_);
    for (int64_t i = begin; i < paired_; i += kAbreast) {
      _mm_storeu_ps(&pair_sums_[i], pair_sums_of(scratch + i * kPairedRowFloats, count));
    }
  }

  const int64_t begin = paired_ + kTallestPairedTile;
  std::copy_n(rows.begin(), plain_, &index_[begin]);
  std::fill_n(&scales_[begin], plain_, 1);
  std::fill_n(&pair_sums_[begin], plain_, 0);
  copy(begin, begin + plain_);
}

}  // namespace nnplay::avx512

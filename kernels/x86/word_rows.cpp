#include "kernels/x86/word_rows.h"

#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>

#include "schema/words.h"

namespace nnplay::NNP_ISA {
namespace {

constexpr int kVectors = NNP_WORD_LANES / kLanes;
/// Short rows go in groups of up to so many, lest each pass wait for the one before.
constexpr int64_t kMostGroup = 48;
using Sixteen = std::array<Vector, kVectors>;

#if defined(__AVX512F__)
__m256i words_of(const Sixteen& x) { return _mm512_cvtepi32_epi16(_mm512_cvtps_epi32(x[0])); }
Vector larger_magnitude(Vector most, Vector x) {
  constexpr int kLargerWithoutSign = 0b1011;
  return _mm512_range_ps(most, x, kLargerWithoutSign);
}
#else
Vector larger_magnitude(Vector most, Vector x) { return at_least(most, xsimd::abs(x)); }
__m256i words_of(const Sixteen& x) {
  const __m256i words = _mm256_packs_epi32(_mm256_cvtps_epi32(x[0]), _mm256_cvtps_epi32(x[1]));
  return _mm256_permute4x64_epi64(words, _MM_SHUFFLE(3, 1, 2, 0));
}
#endif

/// Lane r is what `combine` makes of all the lanes of x[r], in the order of schema/words.h.
template <class Combine>
__m128 reduce_each(const Sixteen (&x)[kAbreast], const Combine& combine) {
#if defined(__AVX512F__)
  const auto halve = [&]<int kLow, int kHigh>(__m512 a, __m512 b) {
    return combine(Vector(_mm512_shuffle_f32x4(a, b, kLow)),
                   Vector(_mm512_shuffle_f32x4(a, b, kHigh)));
  };
  const Vector four = halve.template operator()<0x88, 0xdd>(
      halve.template operator()<0x44, 0xee>(x[0][0], x[1][0]),
      halve.template operator()<0x44, 0xee>(x[2][0], x[3][0]));
  const Vector two = combine(four, Vector(_mm512_permute_ps(four, _MM_SHUFFLE(1, 0, 3, 2))));
  const Vector one = combine(two, Vector(_mm512_permute_ps(two, _MM_SHUFFLE(2, 3, 0, 1))));
  return _mm512_castps512_ps128(_mm512_permutexvar_ps(_mm512_set4_epi32(12, 8, 4, 0), one));
#else
  Vector eight[kAbreast];
  unrolled<kAbreast>([&](int r) { eight[r] = combine(x[r][0], x[r][1]); });
  const auto four_of = [&](__m256 low, __m256 high) {
    return combine(Vector(_mm256_permute2f128_ps(low, high, 0x20)),
                   Vector(_mm256_permute2f128_ps(low, high, 0x31)));
  };
  const Vector even = four_of(eight[0], eight[2]);
  const Vector odd = four_of(eight[1], eight[3]);
  const Vector two =
      combine(Vector(_mm256_unpacklo_ps(even, odd)), Vector(_mm256_unpackhi_ps(even, odd)));
  const Vector one = combine(two, Vector(_mm256_permute_ps(two, _MM_SHUFFLE(1, 0, 3, 2))));
  return _mm_movelh_ps(_mm256_castps256_ps128(one), _mm256_extractf128_ps(one, 1));
#endif
}

/// nnp_word_step, which compilers do not vectorise.
Vector steps_of(Vector squares, Vector largest, float root_of_terms) {
  const Vector by_norm = square_root(squares) * (1 / float{NNP_WORD_NORM});
  const Vector by_bound = largest * (root_of_terms * (1 / float{NNP_WORD_NORM}));
  const Vector step = select((largest > 0x1p-40F) & (largest < 0x1p40F), by_norm, by_bound);
  const Vector least = at_least(largest * (1 / float{NNP_LARGEST_WORD}), Vector(FLT_MIN));
  return select((squares >= 0.0F) & (largest <= FLT_MAX), at_least(step, least), Vector(NAN));
}

/// So many terms, from the one `at` on, times their row scales.
[[gnu::always_inline]] inline Vector scaled_terms(const float* from, const float* scales,
                                                  int64_t at, int64_t count) {
  return load_terms(from, count) *
         (count >= kLanes ? load(scales + at) : load_terms(scales + at, count));
}

/// Of four rows: the sum of the squares, and the largest magnitude.
void measure(const RowTerms& terms, const float* scales, const int32_t* rows, float* squares,
             float* largest) {
  Sixteen sums[kAbreast];
  Vector most[kAbreast];
  unrolled<kAbreast>([&](int r) { sums[r].fill(most[r] = Vector(0.0F)); });
  terms.for_each<NNP_WORD_LANES>(rows, [&](int r, int64_t at, const float* from, int64_t count) {
    unrolled<kVectors>([&](int v) {
      const Vector x = scaled_terms(from + v * kLanes, scales, at + v * kLanes, count - v * kLanes);
      sums[r][v] += x * x;
      most[r] = larger_magnitude(most[r], x);
    });
  });
  _mm_storeu_ps(squares, reduce_each(sums, std::plus{}));
  unrolled<kAbreast>([&](int r) { sums[r].fill(most[r]); });
  _mm_storeu_ps(largest, reduce_each(sums, at_least));
}

void code(const RowTerms& terms, const float* scales, const int32_t* rows, const float* factors,
          int32_t* to) {
  Vector factor[kAbreast];
  unrolled<kAbreast>([&](int r) { factor[r] = Vector(factors[r]); });
  terms.for_each<NNP_WORD_LANES>(rows, [&](int r, int64_t at, const float* from, int64_t count) {
    Sixteen x;
    unrolled<kVectors>([&](int v) {
      x[v] =
          scaled_terms(from + v * kLanes, scales, at + v * kLanes, count - v * kLanes) * factor[r];
    });
    auto* codes = reinterpret_cast<int16_t*>(to + r * WordRows::kStride);
    _mm256_storeu_si256(reinterpret_cast<__m256i_u*>(codes + at), words_of(x));
  });
}

#if defined(__AVX512F__)
/// The pair sums of four rows of so many twos.
void sum_pairs(const int32_t* rows, int64_t twos, int32_t* to) {
  constexpr uint32_t kEveryThirdLane = 0x49249249;
  Sixteen sums[kAbreast];
  unrolled<kAbreast>([&](int r) { sums[r][0] = Vector(0.0F); });
#pragma GCC unroll 1
  for (int64_t left = twos / 3 * 3, phase = 0; left > 0; left -= kLanes, rows += kLanes) {
    const __mmask16 firsts = kEveryThirdLane >> phase & first_lanes(left);
    unrolled<kAbreast>([&](int r) {
      const int32_t* x = rows + r * WordRows::kStride;
      const __m512i first = _mm512_loadu_si512(x);
      const __m512i second = _mm512_alignr_epi32(_mm512_loadu_si512(x + kLanes), first, 1);
      sums[r][0] =
          from_bits(bits_of(sums[r][0]) + Integers(_mm512_maskz_madd_epi16(firsts, first, second)));
    });
    phase = phase == 2 ? 0 : phase + 1;
  }
  const auto add = [](Vector x, Vector y) { return from_bits(bits_of(x) + bits_of(y)); };
  _mm_storeu_epi32(to, _mm_castps_si128(reduce_each(sums, add)));
}
#endif

}  // namespace

[[gnu::flatten]] WordRows::WordRows(const nnp_product& product, int64_t first, int64_t count,
                                    [[maybe_unused]] bool with_pair_sums)
    : twos_(reinterpret_cast<int32_t*>(product.scratch)) {
  const RowTerms terms(product, first, count);
  if (product.zeros != nullptr && first > 0 && first + count < product.runs * product.run_length) {
    for (int32_t row = 0; row < product.rows; ++row) {
      if (!terms.lie_in(row, product.zeros)) index_[size_++] = row;
    }
  } else {
    size_ = product.rows;
    std::iota(index_.begin(), index_.begin() + size_, 0);
  }
  if (size_ == 0) return;
  std::fill_n(&index_[size_], kAbreast - 1, index_[size_ - 1]);

  std::array<float, NNP_WORD_DEPTH> ones;
  const float* scales = product.narrow->row_scales;
  if (scales == nullptr) std::fill_n(ones.begin(), count, 1.0F);
  scales = scales != nullptr ? scales + first : ones.data();
  const float root = std::sqrt(static_cast<float>(count));
  const int64_t group = group_rows(count, kMostGroup);
  for (int64_t start = 0; start < size_; start += group) {
    const int64_t size = std::min(group, size_ - start);
    int32_t* twos = twos_ + start * kStride;
    const int32_t* rows = &index_[start];
    std::array<float, kMostGroup> squares;
    std::array<float, kMostGroup> largest;
    for (int64_t i = 0; i < size; i += kAbreast) {
      measure(terms, scales, &rows[i], &squares[i], &largest[i]);
    }
    std::array<float, kMostGroup> factors;
    for (int64_t i = 0; i < size; i += kLanes) {
      const Vector steps =
          steps_of(load_terms(&squares[i], size - i), load_terms(&largest[i], size - i), root);
      store(&steps_[start + i], steps);
      store(&factors[i], 1.0F / steps);
    }
    for (int64_t i = 0; i < size; i += kAbreast) {
      code(terms, scales, &rows[i], &factors[i], twos + i * kStride);
    }
    for (int64_t i = 0; count % 2 != 0 && i < size; ++i) {
      std::memset(reinterpret_cast<int16_t*>(twos + i * kStride) + count, 0, sizeof(int16_t));
    }
#if defined(__AVX512F__)
    for (int64_t i = 0; with_pair_sums && i < size; i += kAbreast) {
      sum_pairs(twos + i * kStride, (count + 1) / 2, &pair_sums_[start + i]);
    }
#endif
  }
}

}  // namespace nnplay::NNP_ISA

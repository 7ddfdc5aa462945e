#include "kernels/x86/word_rows.h"

#include <cmath>
#include <cstring>
#include <numeric>

#include "schema/words.h"

namespace nnplay::NNP_ISA {
namespace {

constexpr int kVectors = NNP_WORD_LANES / kLanes;
using Sixteen = std::array<Vector, kVectors>;

#if defined(__AVX512F__)
__m256 low_half(const Sixteen& x) { return _mm512_castps512_ps256(x[0]); }
__m256 high_half(const Sixteen& x) { return _mm512_extractf32x8_ps(x[0], 1); }
__m256i words_of(const Sixteen& x) { return _mm512_cvtepi32_epi16(_mm512_cvtps_epi32(x[0])); }
Vector larger_magnitude(Vector most, Vector x) {
  constexpr int kLargerWithoutSign = 0b1011;
  return _mm512_range_ps(most, x, kLargerWithoutSign);
}
#else
Vector larger_magnitude(Vector most, Vector x) { return at_least(most, xsimd::abs(x)); }
__m256 low_half(const Sixteen& x) { return x[0]; }
__m256 high_half(const Sixteen& x) { return x[1]; }
__m256i words_of(const Sixteen& x) {
  const __m256i words = _mm256_packs_epi32(_mm256_cvtps_epi32(x[0]), _mm256_cvtps_epi32(x[1]));
  return _mm256_permute4x64_epi64(words, _MM_SHUFFLE(3, 1, 2, 0));
}
#endif

/// Lane r is what `combine` makes of all the lanes of x[r], in the order of schema/words.h.
template <class Combine>
__m128 reduce_each(const Sixteen (&x)[kAbreast], const Combine& combine) {
  __m256 eight[kAbreast];
  unrolled<kAbreast>([&](int r) { eight[r] = combine(low_half(x[r]), high_half(x[r])); });
  const auto four_of = [&](__m256 low, __m256 high) {
    return combine(_mm256_permute2f128_ps(low, high, 0x20),
                   _mm256_permute2f128_ps(low, high, 0x31));
  };
  const __m256 even = four_of(eight[0], eight[2]);
  const __m256 odd = four_of(eight[1], eight[3]);
  const __m256 two = combine(_mm256_unpacklo_ps(even, odd), _mm256_unpackhi_ps(even, odd));
  const __m256 one = combine(two, _mm256_permute_ps(two, _MM_SHUFFLE(1, 0, 3, 2)));
  return _mm_movelh_ps(_mm256_castps256_ps128(one), _mm256_extractf128_ps(one, 1));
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
  _mm_storeu_ps(squares, reduce_each(sums, [](__m256 x, __m256 y) { return x + y; }));
  unrolled<kAbreast>([&](int r) { sums[r].fill(most[r]); });
  _mm_storeu_ps(largest, reduce_each(sums, [](__m256 x, __m256 y) { return _mm256_max_ps(x, y); }));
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
  _mm_storeu_epi32(to, _mm_castps_si128(reduce_each(sums, [](__m256 x, __m256 y) {
                     return _mm256_castsi256_ps(
                         _mm256_add_epi32(_mm256_castps_si256(x), _mm256_castps_si256(y)));
                   })));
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
  const int64_t group = group_rows(count);
  for (int64_t start = 0; start < size_; start += group) {
    const int64_t size = std::min(group, size_ - start);
    int32_t* twos = twos_ + start * kStride;
    const int32_t* rows = &index_[start];
    std::array<float, kMostGroupRows> squares{};
    std::array<float, kMostGroupRows> largest{};
    for (int64_t i = 0; i < size; i += kAbreast)
      measure(terms, scales, &rows[i], &squares[i], &largest[i]);
    std::array<float, kMostGroupRows> factors;
#pragma GCC unroll 1
    for (int i = 0; i < kMostGroupRows; ++i) {
      steps_[start + i] = nnp_word_step(squares[i], largest[i], root);
      factors[i] = 1 / steps_[start + i];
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

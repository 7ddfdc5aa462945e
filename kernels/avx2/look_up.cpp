// Looks bytes up in a table, by shuffling its sixteen pieces of 16.
//
// A shuffle gives zero for a negative index. So with the index lowered by 16 for each piece, a
// byte gets an entry from all pieces up to its own, and the pieces hold differences that add up.
#include "kernels/simd/look_up.h"

#include <immintrin.h>

namespace nnplay::avx2 {

void look_up(const uint8_t* table, const uint8_t* x, uint8_t* y, int64_t count) {
  // An index has a sign, so each half of the table is searched on its own.
  constexpr int kHalf = 8;
  constexpr int64_t kWidth = sizeof(__m256i);
  const auto piece = [&](int i) {
    return _mm256_broadcastsi128_si256(
        _mm_loadu_si128(reinterpret_cast<const __m128i*>(table) + i));
  };
  __m256i differences[2 * kHalf];
  for (int i = 0; i < 2 * kHalf; ++i) {
    differences[i] = i % kHalf == 0 ? piece(i) : _mm256_xor_si256(piece(i), piece(i - 1));
  }
  int64_t at = 0;
  for (; at + kWidth <= count; at += kWidth) {
    const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(x + at));
    __m256i index = _mm256_and_si256(bytes, _mm256_set1_epi8(0x7f));
    __m256i low = _mm256_setzero_si256();
    __m256i high = low;
#pragma GCC unroll kHalf
    for (int i = 0; i < kHalf; ++i) {
      low = _mm256_xor_si256(low, _mm256_shuffle_epi8(differences[i], index));
      high = _mm256_xor_si256(high, _mm256_shuffle_epi8(differences[kHalf + i], index));
      index = _mm256_subs_epi8(index, _mm256_set1_epi8(16));
    }
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(y + at), _mm256_blendv_epi8(low, high, bytes));
  }
  for (; at < count; ++at) y[at] = table[x[at]];
}

}  // namespace nnplay::avx2

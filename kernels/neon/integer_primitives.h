// What the way from floats to bytes takes on NEON. Include simd/integer_epilogue.h instead.
#pragma once

#include "kernels/neon/primitives.h"

namespace nnplay::NNP_ISA {

/// One byte for each lane of four Vectors.
using Bytes = uint8x16_t;

inline Vector to_floats(Integers x) { return vcvtq_f32_s32(x); }

/// Computes clamp(round(steps) + zero, low, high), with ties to even. No step may be NaN.
class ByteRounder {
 public:
  ByteRounder(int32_t zero, int32_t low, int32_t high)
      : zero_(vdupq_n_s16(static_cast<int16_t>(zero))),
        low_(vdupq_n_u8(static_cast<uint8_t>(low))),
        high_(vdupq_n_u8(static_cast<uint8_t>(high))) {}

  Bytes operator()(Vector a, Vector b, Vector c, Vector d) const {
    const uint8x16_t bytes = vqmovun_high_s16(vqmovun_s16(words(a, b)), words(c, d));
    return vminq_u8(vmaxq_u8(bytes, low_), high_);
  }

 private:
  int16x8_t words(Vector a, Vector b) const {
    return vqaddq_s16(vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(a)), vcvtnq_s32_f32(b)), zero_);
  }

  int16x8_t zero_;
  uint8x16_t low_;
  uint8x16_t high_;
};

/// Stores the bytes of `kCount` Vectors (1, 2 or 4) from the `first`, which is a multiple of that.
template <int kCount>
[[gnu::always_inline]] inline void store_part(uint8_t* to, Bytes bytes, int first) {
  if constexpr (kCount == 4) {
    vst1q_u8(to, bytes);
  } else if constexpr (kCount == 2) {
    vst1_u8(to, first == 0 ? vget_low_u8(bytes) : vget_high_u8(bytes));
  } else {
    const uint32_t word = vreinterpretq_u32_u8(bytes)[first];
    std::memcpy(to, &word, sizeof word);
  }
}

}  // namespace nnplay::NNP_ISA

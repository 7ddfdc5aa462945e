// Looks bytes up in a table, which fills sixteen registers and is searched a quarter at a time.
#include "kernels/simd/look_up.h"

#include <arm_neon.h>

namespace nnplay::NNP_ISA {

void look_up(const uint8_t* table, const uint8_t* x, uint8_t* y, int64_t count) {
  constexpr int64_t kWidth = sizeof(uint8x16_t);
  const uint8x16x4_t first = vld1q_u8_x4(table);
  const uint8x16x4_t second = vld1q_u8_x4(table + 64);
  const uint8x16x4_t third = vld1q_u8_x4(table + 128);
  const uint8x16x4_t fourth = vld1q_u8_x4(table + 192);
  int64_t at = 0;
  for (; at + kWidth <= count; at += kWidth) {
    // An index beyond a quarter gives zero.
    const uint8x16_t index = vld1q_u8(x + at);
    const uint8x16_t low = vqtbl4q_u8(first, index) | vqtbl4q_u8(second, index ^ vdupq_n_u8(64));
    const uint8x16_t high =
        vqtbl4q_u8(third, index ^ vdupq_n_u8(128)) | vqtbl4q_u8(fourth, index ^ vdupq_n_u8(192));
    vst1q_u8(y + at, low | high);
  }
  for (; at < count; ++at) y[at] = table[x[at]];
}

}  // namespace nnplay::NNP_ISA

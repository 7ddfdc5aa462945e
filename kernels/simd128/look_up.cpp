// Looks bytes up one by one: a swizzle searches only a sixteenth of the table.
#include "kernels/simd/look_up.h"

namespace nnplay::NNP_ISA {

void look_up(const uint8_t* table, const uint8_t* x, uint8_t* y, int64_t count) {
  for (int64_t at = 0; at < count; ++at) y[at] = table[x[at]];
}

}  // namespace nnplay::NNP_ISA

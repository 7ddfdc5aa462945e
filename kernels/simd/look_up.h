// The look-up of bytes in a table, which each set does with shuffles of its own.
#pragma once

#include <cstdint>

namespace nnplay::NNP_ISA {

/// As in nnp_map_kernels.
void look_up(const uint8_t* table, const uint8_t* x, uint8_t* y, int64_t count);

}  // namespace nnplay::NNP_ISA

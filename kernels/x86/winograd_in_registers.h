// Winograd's products for a few tiles, with filters that never leave the registers.
#pragma once

#include "kernels/winograd.h"

namespace nnplay::NNP_ISA {

void transform_and_multiply(const nnp_fused_points* job);

}  // namespace nnplay::NNP_ISA

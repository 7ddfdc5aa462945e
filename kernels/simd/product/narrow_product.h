// The kernels of product.h that read narrow weights.
#pragma once

#include "kernels/product.h"

namespace nnplay::NNP_ISA {

void multiply_narrow(const nnp_product* product);
void multiply_few(const nnp_product* product);
void widen(const nnp_narrow_weights* b, int64_t first, int64_t count, float* rows);

}  // namespace nnplay::NNP_ISA

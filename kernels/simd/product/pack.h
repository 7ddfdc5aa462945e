// The packing of a matrix into panels, for the product's table.
#pragma once

#include <cstdint>

namespace nnplay::NNP_ISA {

/// As in nnp_product_kernels.
void pack(const float* b, int64_t k, int64_t n, int64_t k_stride, int64_t n_stride, float* packed);

}  // namespace nnplay::NNP_ISA

#pragma once

#include "kernels/product.h"

namespace nnplay::NNP_ISA {

/// As `nnp_product_kernels.find_plain`.
nnp_plain_kernel find_plain_product(const nnp_plain_product* product, nnp_element type);

}  // namespace nnplay::NNP_ISA

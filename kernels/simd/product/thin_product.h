// The product with very few columns, for the product's table.
#pragma once

#include "kernels/product.h"

namespace nnplay::NNP_ISA {

void multiply_thin(const nnp_product* product);

}  // namespace nnplay::NNP_ISA

// The integer product on NEON.
#include "kernels/simd/integer_tiles.h"

namespace nnplay::NNP_ISA {

void multiply_integers(const nnp_integer_product* product) {
  nnp_portable_integer.multiply(product);
}

}  // namespace nnplay::NNP_ISA

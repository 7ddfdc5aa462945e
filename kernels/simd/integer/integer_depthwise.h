// The depthwise convolution of bytes, for the table in integer.cpp.
#pragma once

#include "kernels/integer.h"

namespace nnplay::NNP_ISA {

void convolve_integer_depthwise(const nnp_integer_depthwise* job);

}  // namespace nnplay::NNP_ISA

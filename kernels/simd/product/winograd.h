// The Winograd transforms, for the product's table.
#pragma once

#include "kernels/winograd.h"

namespace nnplay::NNP_ISA {

void winograd_input_transform(const nnp_winograd_pass* pass);
void winograd_output_transform(const nnp_winograd_pass* pass);
void winograd_filter_transform(const nnp_filter_pass* pass);

}  // namespace nnplay::NNP_ISA

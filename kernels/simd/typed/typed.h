// What the kernels of this folder add to a set's tables.
#pragma once

#include "kernels/map.h"
#include "kernels/reduce.h"

namespace nnplay::NNP_ISA {

/// As the members of nnp_map_kernels, for whatever simd/map.cpp leaves.
nnp_map_kernel find_typed_map(nnp_function function, nnp_element lane, nnp_element result_type);
void typed_to_lanes(nnp_element type, const void* x, int64_t x_stride, void* lanes, int64_t count);
void typed_from_lanes(nnp_element type, const void* lanes, void* y, int64_t y_stride,
                      int64_t count);

/// As `nnp_reduce_kernels.find_typed`.
nnp_typed_reduction find_typed_reduction(nnp_reduce_op op, nnp_element type);

}  // namespace nnplay::NNP_ISA

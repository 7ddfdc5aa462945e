// The table of the AVX2 kernels: the only symbol that this set exports.
#include "kernels/kernels.h"

namespace nnplay::avx2 {

extern const nnp_product_kernels kProductKernels;
extern const nnp_depthwise_kernels kDepthwiseKernels;
extern const nnp_map_kernels kMapKernels;
extern const nnp_copy_kernels kCopyKernels;
extern const nnp_reduce_kernels kReduceKernels;
extern const nnp_pool_kernels kPoolKernels;
extern const nnp_sequence_kernels kSequenceKernels;
extern const nnp_signal_kernels kSignalKernels;

}  // namespace nnplay::avx2

const nnp_kernels nnp_kernels_avx2 = {
    .name = "avx2",
    .product = &nnplay::avx2::kProductKernels,
    .depthwise = &nnplay::avx2::kDepthwiseKernels,
    .map = &nnplay::avx2::kMapKernels,
    .copy = &nnplay::avx2::kCopyKernels,
    .reduce = &nnplay::avx2::kReduceKernels,
    .pool = &nnplay::avx2::kPoolKernels,
    .sequence = &nnplay::avx2::kSequenceKernels,
    .signal = &nnplay::avx2::kSignalKernels,
};

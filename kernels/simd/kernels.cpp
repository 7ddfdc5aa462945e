// The table of the set being compiled: the only symbol that it exports.
#include "kernels/kernels.h"

namespace nnplay::NNP_ISA {

extern const nnp_product_kernels kProductKernels;
extern const nnp_depthwise_kernels kDepthwiseKernels;
extern const nnp_integer_kernels kIntegerKernels;
extern const nnp_map_kernels kMapKernels;
extern const nnp_copy_kernels kCopyKernels;
extern const nnp_reduce_kernels kReduceKernels;
extern const nnp_pool_kernels kPoolKernels;
extern const nnp_sequence_kernels kSequenceKernels;
extern const nnp_signal_kernels kSignalKernels;

}  // namespace nnplay::NNP_ISA

const nnp_kernels NNP_ISA_TABLE = {
    .name = NNP_ISA_NAME,
    .product = &nnplay::NNP_ISA::kProductKernels,
    .depthwise = &nnplay::NNP_ISA::kDepthwiseKernels,
    .integer = &nnplay::NNP_ISA::kIntegerKernels,
    .map = &nnplay::NNP_ISA::kMapKernels,
    .copy = &nnplay::NNP_ISA::kCopyKernels,
    .reduce = &nnplay::NNP_ISA::kReduceKernels,
    .pool = &nnplay::NNP_ISA::kPoolKernels,
    .sequence = &nnplay::NNP_ISA::kSequenceKernels,
    .signal = &nnplay::NNP_ISA::kSignalKernels,
};

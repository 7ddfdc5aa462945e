// The tables of the set being compiled: the only symbols that it exports.
#include "kernels/kernels.h"

#include "kernels/parts.h"

namespace nnplay::NNP_ISA {

extern const nnp_product_kernels kProductKernels;
extern const nnp_depthwise_kernels kDepthwiseKernels;
extern const nnp_integer_kernels kIntegerKernels;
extern const nnp_integer_kernels kDotIntegerKernels;
extern const nnp_map_kernels kMapKernels;
extern const nnp_copy_kernels kCopyKernels;
extern const nnp_reduce_kernels kReduceKernels;
extern const nnp_pool_kernels kPoolKernels;
extern const nnp_sequence_kernels kSequenceKernels;
extern const nnp_signal_kernels kSignalKernels;

namespace {

constexpr nnp_kernels table_with(const nnp_integer_kernels* integer) {
  return {
      .name = NNP_ISA_NAME,
      .product = &kProductKernels,
      .depthwise = NNP_IF_BUILT(DEPTHWISE, &kDepthwiseKernels),
      .integer = NNP_IF_BUILT(MAP, integer),  // a map converts bytes with them
      .map = NNP_IF_BUILT(MAP, &kMapKernels),
      .copy = &kCopyKernels,
      .reduce = NNP_IF_BUILT(REDUCE, &kReduceKernels),
      .pool = NNP_IF_BUILT(POOL, &kPoolKernels),
      .sequence = NNP_IF_BUILT(SEQUENCE, &kSequenceKernels),
      .signal = NNP_IF_BUILT(SIGNAL, &kSignalKernels),
  };
}

}  // namespace
}  // namespace nnplay::NNP_ISA

using namespace nnplay::NNP_ISA;

constinit const nnp_kernels NNP_ISA_TABLE = table_with(&kIntegerKernels);
#if defined(NNP_ISA_DOT_TABLE)
constinit const nnp_kernels NNP_ISA_DOT_TABLE = table_with(&kDotIntegerKernels);
#endif

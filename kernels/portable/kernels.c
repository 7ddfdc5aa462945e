/* The table of the portable kernels. */
#include "kernels/kernels.h"

#include "kernels/parts.h"

extern const struct nnp_product_kernels nnp_portable_product;
extern const struct nnp_depthwise_kernels nnp_portable_depthwise;
extern const struct nnp_integer_kernels nnp_portable_integer;
extern const struct nnp_map_kernels nnp_portable_map;
extern const struct nnp_copy_kernels nnp_portable_copy;
extern const struct nnp_reduce_kernels nnp_portable_reduce;
extern const struct nnp_pool_kernels nnp_portable_pool;
extern const struct nnp_sequence_kernels nnp_portable_sequence;
extern const struct nnp_signal_kernels nnp_portable_signal;

const nnp_kernels nnp_kernels_portable = {
    .name = "portable",
    .product = &nnp_portable_product,
    .depthwise = NNP_IF_PORTABLE(DEPTHWISE, &nnp_portable_depthwise),
    .integer = NNP_IF_BUILT(MAP, &nnp_portable_integer),
    .map = NNP_IF_BUILT(MAP, &nnp_portable_map),
    .copy = &nnp_portable_copy,
    .reduce = NNP_IF_PORTABLE(REDUCE, &nnp_portable_reduce),
    .pool = NNP_IF_PORTABLE(POOL, &nnp_portable_pool),
    .sequence = NNP_IF_BUILT(SEQUENCE, &nnp_portable_sequence),
    .signal = NNP_IF_PORTABLE(SIGNAL, &nnp_portable_signal),
};

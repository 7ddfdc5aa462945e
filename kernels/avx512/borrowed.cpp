// The kernels that wait for memory or for shuffles, and gain nothing from sixteen lanes: AVX2's
// serve. CMakeLists.txt leaves their sources out of this set.
#include "kernels/copy.h"
#include "kernels/kernels.h"
#include "kernels/map.h"
#include "kernels/pool.h"
#include "kernels/product_kernel.h"
#include "kernels/signal.h"
#include "kernels/simd/look_up.h"
#include "kernels/simd/product/pack.h"
#include "kernels/simd/product/q_product.h"
#include "kernels/simd/product/thin_product.h"
#include "kernels/simd/typed/typed.h"

// A kernel that a table leaves out would be a null pointer, on these CPUs only.
#pragma GCC diagnostic error "-Wmissing-field-initializers"

namespace nnplay::avx512 {
namespace {

/// Becomes whichever function is asked for, and calls AVX2's `kKernel` of `kFamily`.
template <auto kFamily, auto kKernel>
constexpr auto kBorrowed =
    [](auto... arguments) { return (nnp_kernels_avx2.*kFamily->*kKernel)(arguments...); };

}  // namespace

extern constinit const nnp_copy_kernels kCopyKernels = {
    .copy = kBorrowed<&nnp_kernels::copy, &nnp_copy_kernels::copy>};

extern constinit const nnp_pool_kernels kPoolKernels = {
    .max = kBorrowed<&nnp_kernels::pool, &nnp_pool_kernels::max>,
    .average = kBorrowed<&nnp_kernels::pool, &nnp_pool_kernels::average>,
    .max_bytes = kBorrowed<&nnp_kernels::pool, &nnp_pool_kernels::max_bytes>,
    .average_bytes = kBorrowed<&nnp_kernels::pool, &nnp_pool_kernels::average_bytes>};

extern constinit const nnp_signal_kernels kSignalKernels = {
    .blend = kBorrowed<&nnp_kernels::signal, &nnp_signal_kernels::blend>,
    .blend_bytes = kBorrowed<&nnp_kernels::signal, &nnp_signal_kernels::blend_bytes>,
    .fft_pass = kBorrowed<&nnp_kernels::signal, &nnp_signal_kernels::fft_pass>};

void look_up(const uint8_t* table, const uint8_t* x, uint8_t* y, int64_t count) {
  nnp_kernels_avx2.map->look_up(table, x, y, count);
}

nnp_map_kernel find_typed_map(nnp_function function, nnp_element lane, nnp_element result_type) {
  return nnp_kernels_avx2.map->find(function, lane, result_type);
}

void typed_to_lanes(nnp_element type, const void* x, int64_t x_stride, void* lanes, int64_t count) {
  nnp_kernels_avx2.map->to_lanes(type, x, x_stride, lanes, count);
}

void typed_from_lanes(nnp_element type, const void* lanes, void* y, int64_t y_stride,
                      int64_t count) {
  nnp_kernels_avx2.map->from_lanes(type, lanes, y, y_stride, count);
}

nnp_typed_reduction find_typed_reduction(nnp_reduce_op op, nnp_element type) {
  return nnp_kernels_avx2.reduce->find_typed(op, type);
}

void multiply_thin(const nnp_product* product) {
  constexpr nnp_product_shape kThin{
      .rows = 1, .columns = 1, .runs = 1, .run_length = NNP_PRODUCT_PASS_DEPTH, .may_pair = 0};
  nnp_choose_kernel(nnp_kernels_avx2.product->list, NNP_WEIGHTS_FLOAT32, &kThin)->multiply(product);
}

void multiply_q(const nnp_product* product) {
  const nnp_product_shape shape{product->rows, product->columns, 1, product->run_length, 0};
  nnp_choose_kernel(nnp_kernels_avx2.product->list, product->narrow->format.type, &shape)
      ->multiply(product);
}

void pack(const float* b, int64_t k, int64_t n, int64_t k_stride, int64_t n_stride, float* packed) {
  nnp_kernels_avx2.product->pack(b, k, n, k_stride, n_stride, packed);
}

}  // namespace nnplay::avx512

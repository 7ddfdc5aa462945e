// The product with one to four columns. Its vectors run along the sum instead of across the
// columns, so that no lane is wasted, and each element's lanes are added up at the end.
#include "kernels/simd/product/thin_product.h"

#include <algorithm>

#include "kernels/portable/epilogue.h"
#include "kernels/simd/epilogue.h"
#include "kernels/simd/product/product_passes.h"
#include "kernels/simd/reducers.h"

namespace nnplay::NNP_ISA {
namespace {

template <int kRows, int kColumns>
[[gnu::flatten]] void multiply_tiles(const nnp_product& product, const Pass& pass) {
  const int64_t length = pass.length;
  const int64_t depth = product.runs * product.run_length;
  const int64_t a_offset = product.a_offset + pass.offset;
  const nnp_epilogue epilogue = pass.epilogue(product);
  const int64_t pointer_stride = product.run_stride != 0 ? 0 : product.rows;
  for (int64_t first = 0; first < product.rows; first += kRows) {
    const int64_t rows = std::min<int64_t>(kRows, product.rows - first);
    Vector sums[kRows * kColumns];
    unrolled<kRows * kColumns>([&](int i) { sums[i] = Vector(0.0F); });
    for (int64_t run = pass.first_run; run < pass.first_run + pass.runs; ++run) {
      const float* const* pointers = product.a + run * pointer_stride + first;
      const float* b = product.b + run * product.run_length + pass.offset;
      const float* a[kRows];
      // A last tile repeats its last row.
      unrolled<kRows>([&](int r) {
        a[r] = pointers[std::min<int64_t>(r, rows - 1)] + a_offset + run * product.run_stride;
      });
      const auto add_terms = [&](int64_t k, const auto& load_lanes) {
        Vector weights[kColumns];
        unrolled<kColumns>([&](int c) { weights[c] = in_register(load_lanes(b + c * depth + k)); });
        unrolled<kRows>([&](int r) {
          const Vector x = in_register(load_lanes(a[r] + k));
          unrolled<kColumns>(
              [&](int c) { sums[r * kColumns + c] = fma(x, weights[c], sums[r * kColumns + c]); });
        });
      };
      int64_t k = 0;
      for (; k + kLanes <= length; k += kLanes)
        add_terms(k, [](const float* x) { return load(x); });
      if (k < length) add_terms(k, [&](const float* x) { return load_first(x, length - k); });
    }
    float totals[kRows * kColumns];
    unrolled<kRows * kColumns>(
        [&](int i) { totals[i] = first_lane(reduce_lanes(sums[i], SumReducer())); });
#pragma GCC unroll 1
    for (int64_t r = 0; r < rows; ++r) {
      nnp_finish_sums(&epilogue, first + r, 0, totals + r * kColumns, kColumns);
    }
  }
}

}  // namespace

void multiply_thin(const nnp_product* product) {
  const auto multiply = [product](const Pass& pass) {
    // Eight or nine sums keep the multipliers busy and leave registers for the operands.
    switch (product->columns) {
      case 1: return multiply_tiles<8, 1>(*product, pass);
      case 2: return multiply_tiles<4, 2>(*product, pass);
      case 3: return multiply_tiles<3, 3>(*product, pass);
      default: return multiply_tiles<2, NNP_PRODUCT_THIN_COLUMNS>(*product, pass);
    }
  };
  // No lane adds more terms in a row than it does in a wide product, or a long sum would drift.
  for_each_pass(*product, multiply, int64_t{NNP_PRODUCT_PASS_DEPTH} * kLanes);
}

}  // namespace nnplay::NNP_ISA

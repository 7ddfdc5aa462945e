// Products of matrices as they lie: for the types that are never packed, and for a computed b that
// has too few rows of a to repay its packing.
#include "kernels/simd/product/plain_product.h"

#include <functional>

#include "kernels/simd/toolchain.h"
#include "kernels/simd/typed/pack.h"

namespace nnplay::NNP_ISA {
namespace {

template <class P>
P multiply_add(P x, P y, P sum) {
  using T = ElementOf<P>;
  if constexpr (std::is_integral_v<T>) {
    return sum + x * y;
  } else {
    using Batch = xsimd::batch<T, Arch>;
    return std::bit_cast<P>(
        fma(std::bit_cast<Batch>(x), std::bit_cast<Batch>(y), std::bit_cast<Batch>(sum)));
  }
}

/// Rows of b are contiguous. Packs and rows that would hang over the edge step back.
template <class T, int kRows, int kPacks>
[[gnu::noinline, gnu::flatten]] void multiply_tile(const nnp_plain_product& product, int64_t row,
                                                   int64_t column) {
  using P = Pack<T>;
  const auto row_at = [&](int r) { return std::min(row + r, product.rows - 1); };
  int64_t columns[kPacks];
  unrolled<kPacks>([&](int v) {
    columns[v] = std::min(column + v * kCountOf<P>, product.columns - kCountOf<P>);
  });
  const T* a[kRows];
  unrolled<kRows>(
      [&](int r) { a[r] = static_cast<const T*>(product.a) + row_at(r) * product.a_stride; });
  const T* b = static_cast<const T*>(product.b);
  const int64_t b_stride = product.b_row_stride;
  P totals[kRows * kPacks] = {};
  // In passes, so that a long sum does not drift.
  for (int64_t k = 0; k < product.depth;) {
    P sums[kRows * kPacks] = {};
#pragma GCC unroll 1
    for (const int64_t end = std::min(k + NNP_PRODUCT_PASS_DEPTH, product.depth); k < end;
         ++k, b += b_stride) {
      P held[kPacks];
      unrolled<kPacks>([&](int v) { held[v] = load_pack<P>(b + columns[v]); });
      unrolled<kRows * kPacks>([&](int i) {
        sums[i] = multiply_add(a[i / kPacks][k] - P{}, held[i % kPacks], sums[i]);
      });
    }
    unrolled<kRows * kPacks>([&](int i) { totals[i] += sums[i]; });
  }
#pragma GCC unroll 1
  for (int r = 0; r < kRows; ++r) {
    T* y = static_cast<T*>(product.y) + row_at(r) * product.y_stride;
    unrolled<kPacks>([&](int v) { store_pack(y + columns[v], totals[r * kPacks + v]); });
  }
}

template <class T>
void multiply_rows(const nnp_plain_product* product) {
  constexpr int kCount = kCountOf<Pack<T>>;
  constexpr int kRows = 4;
  constexpr int kPacks = kRegisters / 8 > 2 ? 4 : 2;
  constexpr int kFlatPacks = 8;
  if (product->rows == 1 && product->columns > int64_t{kPacks} * kCount) {
    for (int64_t column = 0; column < product->columns; column += kFlatPacks * kCount) {
      multiply_tile<T, 1, kFlatPacks>(*product, 0, column);
    }
    return;
  }
  for (int64_t column = 0; column < product->columns; column += kPacks * kCount) {
    const auto tile = product->rows == 1                        ? multiply_tile<T, 1, kPacks>
                      : product->columns - column <= 2 * kCount ? multiply_tile<T, kRows, 2>
                                                                : multiply_tile<T, kRows, kPacks>;
    for (int64_t row = 0; row < product->rows; row += kRows) tile(*product, row, column);
  }
}

/// Columns of b are contiguous, so the lanes run along the sum.
template <class T>
[[gnu::flatten]] void multiply_columns(const nnp_plain_product* given) {
  using P = Pack<T>;
  constexpr int kCount = kCountOf<P>;
  constexpr int kColumns = 4;
  nnp_plain_product product = *given;
  // One column is taken as the row, so that there are several sums to work on.
  if (product.columns == 1 && product.y_stride == 1) {
    product = {1,        given->rows, given->depth,    given->b, 0,
               given->a, 1,           given->a_stride, given->y, 0};
  }
  const int64_t whole = product.depth / kCount * kCount;
  for (int64_t column = 0; column < product.columns; column += kColumns) {
    const auto column_at = [&](int c) { return std::min(column + c, product.columns - 1); };
    const T* b[kColumns];
    unrolled<kColumns>([&](int c) {
      b[c] = static_cast<const T*>(product.b) + column_at(c) * product.b_column_stride;
    });
    for (int64_t row = 0; row < product.rows; ++row) {
      const T* a = static_cast<const T*>(product.a) + row * product.a_stride;
      P totals[kColumns] = {};
      for (int64_t k = 0; k < whole;) {
        P sums[kColumns] = {};
#pragma GCC unroll 1
        for (const int64_t end = std::min(k + NNP_PRODUCT_PASS_DEPTH * kCount, whole); k < end;
             k += kCount) {
          const P x = load_pack<P>(a + k);
          unrolled<kColumns>(
              [&](int c) { sums[c] = multiply_add(x, load_pack<P>(b[c] + k), sums[c]); });
        }
        unrolled<kColumns>([&](int c) { totals[c] += sums[c]; });
      }
      T* y = static_cast<T*>(product.y) + row * product.y_stride;
      unrolled<kColumns>([&](int c) {
        T total = reduce_pack(totals[c], std::plus{})[0];
#pragma GCC unroll 1
        for (int64_t k = whole; k < product.depth; ++k) total += a[k] * b[c][k];
        y[column_at(c)] = total;
      });
    }
  }
}

template <class T>
nnp_plain_kernel kernel_for(const nnp_plain_product& product) {
  constexpr int kCount = kCountOf<Pack<T>>;
  if (product.b_column_stride == 1 && product.columns >= kCount) return multiply_rows<T>;
  return product.b_row_stride == 1 && product.depth >= kCount ? multiply_columns<T> : nullptr;
}

}  // namespace

nnp_plain_kernel find_plain_product(const nnp_plain_product* product, nnp_element type) {
  nnp_plain_kernel kernel = nullptr;
  if (type == NNP_ElementF32) kernel = kernel_for<float>(*product);
  if (type == NNP_ElementF64) kernel = kernel_for<double>(*product);
  if constexpr (kWideVectors) {
    // Only these vectors multiply 64-bit integers.
    if (type == NNP_ElementI64 && product->b_column_stride == 1 &&
        product->columns >= kCountOf<Pack<uint64_t>>) {
      return multiply_rows<uint64_t>;
    }
    return kernel != nullptr ? kernel : kFallbackSet.product->find_plain(product, type);
  } else {
    return type == NNP_ElementI32 ? kernel_for<uint32_t>(*product) : kernel;
  }
}

}  // namespace nnplay::NNP_ISA

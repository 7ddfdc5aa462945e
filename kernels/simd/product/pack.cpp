// Packs a matrix that is known only in a run into panels.
#include "kernels/simd/product/pack.h"

#include <algorithm>

#include "kernels/simd/vector.h"
#include "schema/panels.h"

namespace nnplay::NNP_ISA {
namespace {

/// Fills one vector's width of a panel from `count` columns of b, and with zeros beyond them.
void pack_lanes(const float* b, int64_t k, int64_t count, int64_t k_stride, int64_t n_stride,
                float* to, int64_t width) {
  int64_t row = 0;
  if (n_stride == 1 && count == kLanes) {
    for (; row < k; ++row) store(to + row * width, load(b + row * k_stride));
  } else if (n_stride == 1) {
    for (; row < k; ++row) store(to + row * width, load_first(b + row * k_stride, count));
  } else if (k_stride == 1 && count == kLanes) {
    for (; row + kLanes <= k; row += kLanes) {
      transpose_square(b + row, n_stride, to + row * width, width);
    }
  }
  for (; row < k; ++row) {
    store(to + row * width, Vector(0.0F));
    for (int64_t j = 0; j < count; ++j) to[row * width + j] = b[row * k_stride + j * n_stride];
  }
}

}  // namespace

void pack(const float* b, int64_t k, int64_t n, int64_t k_stride, int64_t n_stride, float* packed) {
  for (int64_t column = 0; column < nnp_padded_columns(n); column += kLanes) {
    const int64_t lane = column % NNP_PANEL_WIDTH;
    const int64_t panel = column - lane;
    const int64_t count = std::clamp<int64_t>(n - column, 0, kLanes);
    pack_lanes(b + std::min(column, n - 1) * n_stride, k, count, k_stride, n_stride,
               packed + panel * k + lane, nnp_panel_width(n, panel));
  }
}

}  // namespace nnplay::NNP_ISA

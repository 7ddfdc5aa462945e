// Drives the product's micro-kernels: passes along the sum, then strips of panels, then tiles of
// rows.
//
// A strip is read from memory once and then serves every row of the block from the cache, while the
// tiles prefetch the next. So weights that are cold cost no more than warm ones.
#include "kernels/product.h"

#include <algorithm>

#include "kernels/product_kernel.h"
#include "kernels/simd/product/magnitude.h"
#include "kernels/simd/product/narrow_product.h"
#include "kernels/simd/product/pack.h"
#include "kernels/simd/product/product_passes.h"
#include "kernels/simd/product/product_tiles.h"
#include "kernels/simd/product/thin_product.h"
#include "kernels/simd/product/winograd.h"
#include "kernels/simd/vector.h"
#include "schema/panels.h"

#if defined(__AVX512F__)
#include "kernels/avx512/paired_product.h"
#endif

namespace nnplay::NNP_ISA {
namespace {

/// Rows shared out evenly among as few tiles as will hold them. 49 rows become tiles of 6 and 5,
/// where a last tile of 1 would run at a quarter of the speed.
class Tiling {
 public:
  Tiling(std::span<const TileKernel> kernels, int64_t rows) : kernels_(kernels), rows_(rows) {
    const int64_t tallest = std::ssize(kernels);
    const int64_t tiles = (rows + tallest - 1) / tallest;
    height_ = rows / tiles;
    taller_rows_ = rows % tiles * (height_ + 1);
    // Between them the tiles prefetch one strip, at an even pace.
    prefetch_step_ = (kPanelRowBytes + tiles - 1) / tiles;
  }

  void run(Strip& strip) const {
    strip.prefetch_step = prefetch_step_;
    if (taller_rows_ > 0) kernels_[height_](strip, 0, taller_rows_);
    kernels_[height_ - 1](strip, taller_rows_, rows_);
  }

 private:
  static constexpr int64_t kPanelRowBytes = NNP_PANEL_WIDTH * sizeof(float);

  std::span<const TileKernel> kernels_;
  int64_t rows_;
  int64_t height_;
  int64_t taller_rows_;
  int64_t prefetch_step_;
};

/// Shares the next block's operands out among the strips of this one, which take turns at a and at
/// the residual.
class Lookahead {
 public:
  Lookahead(const nnp_product& product, int64_t depth)
      : operands_{product.next_a, product.next_residual} {
    if (product.next_a.floats == 0 && product.next_residual.floats == 0) return;
    if (operands_[0].floats == 0) std::swap(operands_[0], operands_[1]);
    turns_ = operands_[1].floats > 0 ? 2 : 1;
    const int64_t strips = std::max<int64_t>(product.columns / kStripWidth / turns_, 1);
    const int64_t tiles = product.rows / std::ssize(kProductTiles.of_width(kStripWidth));
    const int64_t prefetches = std::max<int64_t>(tiles * (depth / kTermsPerUpcoming), 1);
    for (int i = 0; i < turns_; ++i) {
      shares_[i] = operands_[i].floats / strips;
      steps_[i] = std::min(shares_[i] * int64_t{sizeof(float)} / prefetches + 1, kCacheLine);
    }
  }

  void aim(Strip& strip) {
    // A prefetch of nothing would walk the page tables each time.
    strip.upcoming = reinterpret_cast<const char*>(turns_ > 0 ? operands_[turn_].start : strip.b);
    if (turns_ == 0) return;
    strip.upcoming_step = steps_[turn_];
    operands_[turn_].start += shares_[turn_];
    if (++turn_ == turns_) turn_ = 0;
  }

 private:
  nnp_upcoming operands_[2];
  int64_t shares_[2] = {};
  int64_t steps_[2] = {};
  int turns_ = 0;
  int turn_ = 0;
};

/// The width of the next strip, when so many padded columns are left.
int64_t strip_width(int64_t left) { return left <= kJoinedWidth ? left : kStripWidth; }

}  // namespace

void multiply_pass(const nnp_product& product, const Pass& pass) {
  const int64_t depth = product.runs * product.run_length;
  const int64_t begin = pass.begin(product);
  const int64_t end = begin + pass.terms();
  const nnp_epilogue epilogue = pass.epilogue(product);
  const int64_t pointer_stride = product.run_stride != 0 ? 0 : product.rows;
  Strip strip{.a = product.a + pass.first_run * pointer_stride,
              .a_offset = product.a_offset + pass.first_run * product.run_stride + pass.offset,
              .pointer_stride = pointer_stride,
              .run_stride = product.run_stride,
              .runs = pass.runs,
              .run_length = pass.length,
              .b = product.b,
              .panel_stride = depth * NNP_PANEL_WIDTH,
              .columns = product.columns,
              .epilogue = epilogue,
              .rows_ahead = product.rows_ahead};
  const auto weights_at = [&](int64_t column) {
    return product.b + column * depth + begin * nnp_panel_width(product.columns, column);
  };
  const auto aim = [&](int64_t column, int64_t width) {
    strip.b = weights_at(column);
    strip.columns = std::min(width, product.columns - column);
    strip.epilogue.y = epilogue.y + column;
    if (epilogue.bias != nullptr) strip.epilogue.bias = epilogue.bias + column;
    if (epilogue.residual != nullptr) strip.epilogue.residual = epilogue.residual + column;
    // After the last panel comes the next pass, or most likely the next layer's weights.
    const float* next = product.b + (end < depth ? end * NNP_PANEL_WIDTH
                                                 : depth * nnp_padded_columns(product.columns));
    if (column + width < product.columns) next = weights_at(column + width);
    strip.prefetch = reinterpret_cast<const char*>(next);
  };

  int64_t column = 0;
  if (product.rows <= std::ssize(kProductTiles.flat)) {
    const FlatTile& flat = kProductTiles.flat[product.rows - 1];
    const int64_t width = flat.panels * NNP_PANEL_WIDTH;
    for (; column + width <= product.columns; column += width) {
      aim(column, width);
      flat.kernel(strip, 0, product.rows);
    }
  }
  if (column == product.columns) return;
  Lookahead lookahead(product, depth);
  const int64_t padded = nnp_padded_columns(product.columns);
  if (strip_width(padded - column) == kStripWidth) {
    const Tiling whole(kProductTiles.of_width(kStripWidth), product.rows);
    for (; strip_width(padded - column) == kStripWidth; column += kStripWidth) {
      aim(column, kStripWidth);
      lookahead.aim(strip);
      whole.run(strip);
    }
  }
  if (column == padded) return;
  aim(column, padded - column);
  lookahead.aim(strip);
  if (padded - column == kJoinedWidth) {
    strip.panel_stride = weights_at(column + NNP_PANEL_WIDTH) - strip.b;
  }
  Tiling(kProductTiles.of_width(padded - column), product.rows).run(strip);
}

namespace {

void multiply(const nnp_product* product) {
  for_each_pass(*product, [&](const Pass& pass) { multiply_pass(*product, pass); });
}

void multiply_series(const nnp_product* first, const nnp_product_series* series) {
  const int64_t depth = first->runs * first->run_length;
  const int64_t columns = first->columns;
  if (first->runs != 1 || depth > NNP_PRODUCT_PASS_DEPTH || first->rows == 0) {
    nnp_product product = *first;
    for (int64_t i = 0; i < series->count; ++i, product.b += depth * nnp_padded_columns(columns)) {
      product.a_offset = first->a_offset + i * series->a_step;
      product.epilogue.y = first->epilogue.y + i * series->y_step;
      multiply(&product);
    }
    return;
  }
  // In a single pass, the panels of the whole series are one stream.
  const int64_t padded = nnp_padded_columns(columns);
  const int64_t last_width = padded % kStripWidth;
  const Tiling whole(kProductTiles.of_width(kStripWidth), first->rows);
  const Tiling last(kProductTiles.of_width(last_width > 0 ? last_width : kStripWidth), first->rows);
  const nnp_epilogue& epilogue = first->epilogue;
  Strip strip{.a = first->a,
              .runs = 1,
              .run_length = depth,
              .b = first->b,
              .panel_stride = depth * NNP_PANEL_WIDTH,
              .epilogue = epilogue};
  for (int64_t i = 0; i < series->count; ++i) {
    strip.a_offset = first->a_offset + i * series->a_step;
    for (int64_t column = 0, width = 0; column < padded; column += width) {
      width = std::min<int64_t>(padded - column, kStripWidth);
      const float* next = strip.b + depth * width;
      strip.columns = std::min(width, columns - column);
      strip.epilogue.y = epilogue.y + i * series->y_step + column;
      strip.prefetch = reinterpret_cast<const char*>(next);
      strip.upcoming = strip.prefetch;
      (width == kStripWidth ? whole : last).run(strip);
      strip.b = next;
    }
  }
}

constexpr nnp_product_tiling kTiling = NNP_FLOAT_TILING;
constexpr nnp_product_kernel kList[] = {
#if defined(__AVX512F__)
    kPairedKernel,
#endif
    NNP_FLOAT_KERNELS(&kTiling, multiply_thin, multiply, multiply_few, multiply_narrow),
    {}};

}  // namespace

extern const nnp_product_kernels kProductKernels = {
    kList, multiply, multiply_series, pack, winograd_input_transform, winograd_output_transform,
    widen, magnitude};

}  // namespace nnplay::NNP_ISA

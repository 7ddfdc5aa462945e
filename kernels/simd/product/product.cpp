// Drives the product's micro-kernels: passes along the sum, then strips of panels, then tiles of
// rows.
//
// A strip is read from memory once and then serves every row of the block from the cache, while the
// tiles prefetch the next. So weights that are cold cost no more than warm ones.
#include "kernels/product.h"

#include <algorithm>

#include "kernels/parts.h"
#include "kernels/product_kernel.h"
#include "kernels/simd/product/magnitude.h"
#include "kernels/simd/product/narrow_product.h"
#include "kernels/simd/product/pack.h"
#include "kernels/simd/product/plain_product.h"
#include "kernels/simd/product/product_passes.h"
#include "kernels/simd/product/product_tiles.h"
#include "kernels/simd/product/q_product.h"
#include "kernels/simd/product/thin_product.h"
#include "kernels/simd/product/winograd.h"
#include "kernels/simd/vector.h"
#include "schema/panels.h"

#if defined(__AVX512F__)
#include "kernels/avx512/paired_product.h"
#endif
#if defined(__x86_64__)
#include "kernels/x86/winograd_in_registers.h"
#include "kernels/x86/word_product.h"
#endif

namespace nnplay::NNP_ISA {
namespace {

/// Rows shared out evenly among as few tiles as will hold them. 49 rows become tiles of 6 and 5,
/// where a last tile of 1 would run at a quarter of the speed.
class Tiling {
 public:
  /// The rows from `first` on are some of `all_rows`, whose tiles prefetch one strip between them.
  Tiling(std::span<const TileKernel> kernels, int64_t first, int64_t rows, int64_t all_rows)
      : kernels_(kernels), first_(first), end_(first + rows) {
    const int64_t tallest = std::ssize(kernels);
    const int64_t tiles = (rows + tallest - 1) / tallest;
    const int64_t all_tiles = rows == all_rows ? tiles : (all_rows + tallest - 1) / tallest;
    height_ = rows / tiles;
    taller_end_ = first + rows % tiles * (height_ + 1);
    prefetch_step_ = (kPanelRowBytes + all_tiles - 1) / all_tiles;
  }
  Tiling(std::span<const TileKernel> kernels, int64_t rows) : Tiling(kernels, 0, rows, rows) {}

  void run(Strip& strip) const {
    strip.prefetch_step = prefetch_step_;
    if (taller_end_ > first_) kernels_[height_](strip, first_, taller_end_);
    kernels_[height_ - 1](strip, taller_end_, end_);
  }

 private:
  static constexpr int64_t kPanelRowBytes = NNP_PANEL_WIDTH * sizeof(float);

  std::span<const TileKernel> kernels_;
  int64_t first_;
  int64_t end_;
  int64_t height_;
  int64_t taller_end_;
  int64_t prefetch_step_;
};

/// The stretches of a block's rows in which one run is not the product's `zeros`.
class LiveRows {
 public:
  LiveRows(const nnp_product& product, int64_t run) {
    const float* const* pointers = product.a + run * product.rows;
    for (int64_t row = 0; row < product.rows; ++row) {
      if (pointers[row] == product.zeros) continue;
      if (row == 0 || pointers[row - 1] == product.zeros)
        stretches_[count_++] = {static_cast<int16_t>(row), 0};
      ++stretches_[count_ - 1].rows;
      ++rows_;
    }
  }

  int64_t rows() const { return rows_; }
  void run(std::span<const TileKernel> kernels, Strip& strip) const {
    for (const auto& [first, rows] : std::span(stretches_, count_)) {
      Tiling(kernels, first, rows, rows_).run(strip);
    }
  }

 private:
  struct Stretch {
    int16_t first;
    int16_t rows;
  };
  Stretch stretches_[NNP_PRODUCT_MOST_ROWS / 2];
  size_t count_ = 0;
  int64_t rows_ = 0;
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

/// For all rows if `live` is null.
void multiply_strips(const nnp_product& product, const Pass& pass, const LiveRows* live) {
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
  if (live == nullptr && product.rows <= std::ssize(kProductTiles.flat)) {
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
      live != nullptr ? live->run(kProductTiles.of_width(kStripWidth), strip) : whole.run(strip);
    }
  }
  if (column == padded) return;
  aim(column, padded - column);
  lookahead.aim(strip);
  if (padded - column == kJoinedWidth) {
    strip.panel_stride = weights_at(column + NNP_PANEL_WIDTH) - strip.b;
  }
  const std::span<const TileKernel> kernels = kProductTiles.of_width(padded - column);
  live != nullptr ? live->run(kernels, strip) : Tiling(kernels, product.rows).run(strip);
}

/// Each run is a pass of its own, over the rows in which it is live.
void add_live_runs(const nnp_product& product) {
  const int64_t length = product.run_length;
  const int64_t piece = even_part(length, NNP_PRODUCT_PASS_DEPTH);
  for (int64_t run = 0; run < product.runs; ++run) {
    const LiveRows live(product, run);
    for (int64_t offset = 0; live.rows() > 0 && offset < length; offset += piece) {
      multiply_strips(product, {run, 1, offset, std::min(piece, length - offset)},
                      live.rows() < product.rows ? &live : nullptr);
    }
  }
}

void multiply(const nnp_product* product) {
  if (product->zeros != nullptr) return accumulate_in_y(*product, add_live_runs);
  for_each_pass(*product, [&](const Pass& pass) { multiply_pass(*product, pass); });
}

void multiply_series(const nnp_product* first, const nnp_product_series* series) {
  const int64_t depth = first->runs * first->run_length;
  const int64_t columns = first->columns;
  const int64_t padded = nnp_padded_columns(columns);
  const nnp_epilogue& epilogue = first->epilogue;
  if (depth > NNP_PRODUCT_PASS_DEPTH || first->rows == 0) {
    nnp_product product = *first;
    for (int64_t i = 0; i < series->count; ++i, product.b += series->b_step) {
      product.a_offset = first->a_offset + i * series->a_step;
      product.epilogue.y = epilogue.y + i * series->y_step;
      if (epilogue.residual != nullptr) product.epilogue.residual = product.epilogue.y;
      multiply(&product);
    }
    return;
  }
  // In a single pass, the panels of the whole series are about one stream.
  // Or else so many strips fetch each upcoming piece between them.
  const int64_t pieces = series->upcoming_pieces;
  const int64_t strips = series->count * ((padded + kStripWidth - 1) / kStripWidth);
  const int64_t sharing = pieces > 0 ? std::max<int64_t>(strips / pieces, 1) : 1;
  const Tiling whole(kProductTiles.of_width(std::min<int64_t>(padded, kStripWidth)), 0, first->rows,
                     first->rows * sharing);
  Strip strip{.a = first->a,
              .pointer_stride = first->run_stride != 0 ? 0 : first->rows,
              .run_stride = first->run_stride,
              .runs = first->runs,
              .run_length = first->run_length,
              .b = first->b,
              .panel_stride = depth * NNP_PANEL_WIDTH,
              .epilogue = epilogue};
  int64_t piece = 0;
  int64_t turns = 0;
  for (int64_t i = 0; i < series->count; ++i) {
    strip.a_offset = first->a_offset + i * series->a_step;
    strip.b = first->b + i * series->b_step;
    for (int64_t column = 0, width = 0; column < padded; column += width) {
      width = std::min<int64_t>(padded - column, kStripWidth);
      const float* next = strip.b + depth * width;
      strip.columns = std::min(width, columns - column);
      strip.epilogue.y = epilogue.y + i * series->y_step + column;
      if (epilogue.residual != nullptr) strip.epilogue.residual = strip.epilogue.y;
      strip.upcoming = reinterpret_cast<const char*>(next);
      if (turns-- == 0) {
        turns = sharing - 1;
        const float* upcoming = series->upcoming + piece * series->upcoming_stride;
        strip.prefetch = reinterpret_cast<const char*>(piece++ < pieces ? upcoming : next);
      }
      if (column == 0 || width == kStripWidth) {
        whole.run(strip);
      } else {
        Tiling(kProductTiles.of_width(width), first->rows).run(strip);
      }
      strip.b = next;
    }
  }
}

constexpr nnp_product_tiling kTiling = NNP_FLOAT_TILING;
constexpr nnp_product_kernel kList[] = {
#if defined(__AVX512F__)
    kPairedKernel,
#endif
#if NNP_HAS_PART(NARROW)
#if defined(__AVX512F__)
    word_kernel<WordInstructions::PairedDots>("paired words", pairs_word_dots),
#endif
#if defined(__x86_64__)
    word_kernel<WordInstructions::Dots>("word dots", has_word_dots),
    word_kernel<WordInstructions::Plain>("words", nullptr),
#endif
#if defined(__AVX512F__)
    q_kernel("paired q4 dots", 1 << NNP_WEIGHTS_Q4, pairs_q_dots, multiply_q4_in_pairs),
#endif
    q_kernel("q dots", NNP_Q_FORMATS, suits_q_dots, multiply_q_by_dots),
    q_kernel("q", NNP_Q_FORMATS, suits_q, multiply_q),
    NNP_FLOAT_KERNELS(&kTiling, multiply_thin, multiply, NNP_NARROW_FORMATS, multiply_few,
                      multiply_narrow),
#else
    NNP_FLOAT_KERNELS(&kTiling, multiply_thin, multiply, 0, nullptr, nullptr),
#endif
    {}};

}  // namespace

void multiply_pass(const nnp_product& product, const Pass& pass) {
  multiply_strips(product, pass, nullptr);
}

void accumulate_in_y(const nnp_product& product, void (*add)(const nnp_product&)) {
  if (product.rows == 0) return;
  nnp_product ends = product;
  ends.runs = 0;
  ends.epilogue.activation.function = NNP_Identity;
  multiply_pass(ends, {});
  nnp_product sums = product;
  sums.epilogue = ends.epilogue = nnp_epilogue_of_terms(&ends, 1, 0);
  add(sums);
  ends.epilogue.activation = product.epilogue.activation;
  if (ends.epilogue.activation.function != NNP_Identity) multiply_pass(ends, {});
}

extern const nnp_product_kernels kProductKernels = {
    .list = NNP_IF_BUILT(PRODUCT, kList),
    .multiply = NNP_IF_BUILT(PRODUCT, multiply),
    .multiply_series = NNP_IF_BUILT(WINOGRAD, multiply_series),
    .pack = NNP_IF_BUILT(PRODUCT, pack),
    .input_transform = NNP_IF_BUILT(WINOGRAD, winograd_input_transform),
    .output_transform = NNP_IF_BUILT(WINOGRAD, winograd_output_transform),
    .filter_transform = NNP_IF_BUILT(WINOGRAD, winograd_filter_transform),
#if defined(__x86_64__)
    .transform_and_multiply = NNP_IF_BUILT(WINOGRAD, transform_and_multiply),
#endif
    .widen = NNP_IF_BUILT(NARROW, widen),
    .magnitude = magnitude,
    .lanes = kLanes,
    .find_plain = NNP_IF_BUILT(PLAIN_PRODUCT, find_plain_product)};

}  // namespace nnplay::NNP_ISA

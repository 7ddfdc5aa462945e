// The keys or the values of an attention, as the right side of a product.
#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "kernels/product_kernel.h"
#include "kernels/sequence.h"
#include "schema/panels.h"
#include "schema/words.h"
#include "src/steps/loops.h"
#include "src/steps/sequence/attention_operands.h"

namespace nnplay::player {

/// Enough queries to hide the arrival of keys and values that do not fit L2.
inline constexpr int64_t kMostBlockQueries = int64_t{2} * NNP_PRODUCT_ROW_MULTIPLE;
/// Packing costs about as much as this many queries, so fewer read the keys and values in place.
inline constexpr int64_t kFewestPackedRows = 4;
/// With fewer keys or queries, to measure the one and copy the other costs what pairing saves.
inline constexpr int64_t kFewestPaired = 384;
/// The same for 16-bit integers: the fewest queries, and the least depth and columns.
inline constexpr int64_t kFewestCodedQueries = 64;
inline constexpr int64_t kLeastCodedSide = 32;

/// The right side of a product: the keys, transposed, or the values.
struct Factor {
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t depth_stride = 0;
  int64_t column_stride = 0;
  /// Whether it is float16, and so is widened before it is packed.
  bool halves = false;
  bool packed = false;
  /// The kernel that pairs terms, if a matrix that passes its guard would gain by that.
  const nnp_product_kernel* pairing = nullptr;
  /// The kernel that multiplies it in 16-bit integers, if any does.
  const nnp_product_kernel* words = nullptr;

  void choose_packing(int64_t queries) {
    packed = halves || queries >= kFewestPackedRows || (depth_stride != 1 && column_stride != 1);
  }

  void choose_words(const Binder& binder, int64_t queries) {
    if (queries < kFewestCodedQueries || std::min(depth, columns) < kLeastCodedSide) return;
    const nnp_product_shape shape{queries, columns, 1, depth, 0};
    const nnp_product_kernel* kernel =
        nnp_choose_kernel(binder.kernels().product->list, NNP_WEIGHTS_INT16, &shape);
    if (kernel->code_panel != nullptr) words = kernel;
  }

  void choose_pairing(const Binder& binder, int64_t queries) {
    if (words != nullptr || std::min(queries, columns) < kFewestPaired || depth < 1 ||
        depth > NNP_MOST_MEASURED_TERMS || binder.keeps_denormals()) {
      return;
    }
    const nnp_product_shape shape{queries, whole_panels(columns), 1, depth, 1};
    const nnp_product_kernel* kernel =
        nnp_choose_kernel(binder.kernels().product->list, NNP_WEIGHTS_FLOAT32, &shape);
    if (nnp_pairs(kernel) != 0) pairing = kernel;
  }

  static int64_t whole_panels(int64_t count) { return count / NNP_PANEL_WIDTH * NNP_PANEL_WIDTH; }
  int64_t panel_floats() const {
    return checked_mul(checked_add(depth, 1) / 2 * 2, nnp_padded_columns(columns));
  }

  nnp_packing word_format() const { return {NNP_WEIGHTS_INT16, nnp_word_block(depth)}; }
  int64_t word_panel_floats() const {
    const nnp_packing format = word_format();
    return nnp_narrow_panel_bytes(&format, depth) / int64_t{sizeof(float)};
  }
  int64_t word_floats() const {
    return checked_mul(word_panel_floats(), divide_up(columns, NNP_PANEL_WIDTH));
  }

  /// The floats of scratch that it takes, in whole cache lines.
  int64_t scratch() const { return checked_add(product_scratch(), halves ? panel_floats() : 0); }

  /// Its panels and what their kernel needs, or else a spare row.
  int64_t product_scratch() const {
    constexpr int64_t kLine = 16;
    if (!packed) return depth > NNP_MATRIX_PART_ROWS ? divide_up(columns, kLine) * kLine : 0;
    if (words != nullptr) {
      const int64_t one_panel = checked_mul(depth + 1, NNP_PANEL_WIDTH);
      return checked_add(word_floats(),
                         std::max(one_panel, words->scratch_bytes / int64_t{sizeof(float)}));
    }
    if (pairing == nullptr) return panel_floats();
    return checked_add(panel_floats(),
                       whole_panels(columns) + pairing->scratch_bytes / int64_t{sizeof(float)});
  }
};

/// A factor as one task holds it.
class HeldFactor {
 public:
  HeldFactor(const nnp_kernels& kernels, const Factor& factor, float* scratch)
      : kernels_(kernels), factor_(factor), scratch_(scratch) {}

  /// Heads that share a matrix follow each other, and so pack it once.
  void hold(const void* matrix) {
    if (matrix == held_) return;
    held_ = matrix;
    magnitude_.reset();
    matrix_ = {static_cast<const float*>(matrix), factor_.depth, factor_.columns,
               factor_.depth_stride, factor_.column_stride};
    if (!factor_.packed || factor_.panel_floats() == 0) return;
    if (factor_.halves) widen();
    if (factor_.words != nullptr) return code();
    kernels_.product->pack(matrix_.values, matrix_.rows, matrix_.columns, matrix_.row_stride,
                           matrix_.column_stride, scratch_);
    if (factor_.pairing != nullptr) {
      level_ = factor_.pairing->measure_for_pairing(
          scratch_, factor_.depth, Factor::whole_panels(factor_.columns), pair_sums());
    }
  }

  /// The largest size of an element. NaN if one is, or if the matrix is not in panels of floats.
  float magnitude() {
    if (!factor_.packed || factor_.words != nullptr) return NAN;
    if (!magnitude_) {
      magnitude_ = kernels_.product->magnitude(scratch_, nullptr,
                                               factor_.depth * nnp_padded_columns(factor_.columns));
    }
    return *magnitude_;
  }

  /// y = a times some rows and columns of the matrix, which are also those of a and y. The columns
  /// begin and end with a panel, or with all. Only panels of floats can leave out the first ones.
  void multiply(StridedRows a, StridedRows y, int64_t rows, KeyRange terms,
                KeyRange columns) const {
    if (!factor_.packed) {
      nnp_matrix matrix = matrix_;
      matrix.rows = terms.end;
      matrix.columns = columns.end;
      for (int64_t row = 0; row < rows; ++row) {
        nnp_times_parts(kernels_.sequence->times_matrix, a.first + row * a.stride, &matrix,
                        y.first + row * y.stride, scratch_);
      }
      return;
    }
    std::array<const float*, kMostBlockQueries> table;
    for (int64_t row = 0; row < rows; ++row) table[row] = a.first + row * a.stride + terms.first;
    if (factor_.words != nullptr) return multiply_words(table.data(), y, rows, columns.end);
    const int64_t paired = level_ > 0 ? Factor::whole_panels(columns.end) : columns.first;
    if (paired > columns.first) multiply_paired(table.data(), y, rows, {columns.first, paired});
    // The kernel finds a panel by the depth, so if that is cut short it gets one at a time.
    const int64_t width = terms.count() < factor_.depth ? int64_t{NNP_PANEL_WIDTH} : columns.end;
    for (int64_t column = paired; column < columns.end; column += width) {
      const nnp_product product{.rows = rows,
                                .columns = std::min(width, columns.end - column),
                                .runs = terms.count() > 0 ? 1 : 0,
                                .run_length = terms.count(),
                                .a = table.data(),
                                .b = scratch_ + column * factor_.depth +
                                     terms.first * nnp_panel_width(factor_.columns, column),
                                .epilogue = {.y = y.first + column, .y_stride = y.stride}};
      kernels_.product->multiply(&product);
    }
  }

 private:
  float* pair_sums() const { return scratch_ + factor_.panel_floats(); }

  /// Copies float16 to the end of the scratch, a key or a value at a time.
  void widen() {
    const bool by_rows = matrix_.column_stride == 1;
    int64_t& stride = by_rows ? matrix_.row_stride : matrix_.column_stride;
    const int64_t length = by_rows ? matrix_.columns : matrix_.rows;
    float* floats = scratch_ + factor_.product_scratch();
    for (int64_t i = 0; i < (by_rows ? matrix_.rows : matrix_.columns); ++i) {
      kernels_.map->to_lanes(NNP_ElementF16, static_cast<const uint16_t*>(held_) + i * stride, 1,
                             floats + i * length, length);
    }
    matrix_.values = floats;
    stride = length;
  }

  /// Each panel passes through the kernel's scratch as floats.
  void code() const {
    const nnp_packing format = factor_.word_format();
    const int64_t depth = factor_.depth;
    float* floats = scratch_ + factor_.word_floats();
    float* panel = scratch_;
    for (int64_t column = 0; column < factor_.columns; column += NNP_PANEL_WIDTH) {
      const int64_t count = std::min<int64_t>(factor_.columns - column, NNP_PANEL_WIDTH);
      kernels_.product->pack(matrix_.values + column * matrix_.column_stride, depth, count,
                             matrix_.row_stride, matrix_.column_stride, floats);
      // The rows of half a panel are spread out. What is left between them is never stored.
      for (int64_t row = depth - 1; count <= NNP_HALF_PANEL_WIDTH && row > 0; --row) {
        std::copy_n(floats + row * NNP_HALF_PANEL_WIDTH, count, floats + row * NNP_PANEL_WIDTH);
      }
      std::fill_n(floats + depth * NNP_PANEL_WIDTH, NNP_PANEL_WIDTH, 0.0F);
      factor_.words->code_panel(floats, depth, &format, reinterpret_cast<uint8_t*>(panel));
      panel += factor_.word_panel_floats();
    }
  }

  void multiply_words(const float* const* a, StridedRows y, int64_t rows, int64_t columns) const {
    const nnp_narrow_weights narrow{factor_.word_format(),
                                    reinterpret_cast<const uint8_t*>(scratch_)};
    const nnp_product product{.rows = rows,
                              .columns = columns,
                              .runs = 1,
                              .run_length = factor_.depth,
                              .a = a,
                              .epilogue = {.y = y.first, .y_stride = y.stride},
                              .narrow = &narrow,
                              .scratch = scratch_ + factor_.word_floats()};
    factor_.words->multiply(&product);
  }

  void multiply_paired(const float* const* a, StridedRows y, int64_t rows, KeyRange columns) const {
    const nnp_pairing pairing{.parts = nnp_parts_of(1, factor_.depth),
                              .sums = pair_sums() + columns.first,
                              .weight_level = level_};
    const nnp_product product{.rows = rows,
                              .columns = columns.count(),
                              .runs = 1,
                              .run_length = factor_.depth,
                              .a = a,
                              .b = scratch_ + columns.first * factor_.depth,
                              .epilogue = {.y = y.first + columns.first, .y_stride = y.stride},
                              .scratch = pair_sums() + Factor::whole_panels(factor_.columns),
                              .pairing = &pairing};
    factor_.pairing->multiply(&product);
  }

  const nnp_kernels& kernels_;
  const Factor& factor_;
  float* scratch_;
  const void* held_ = nullptr;
  /// That, or its floats.
  nnp_matrix matrix_{};
  std::optional<float> magnitude_;
  /// 0 unless the matrix may be paired.
  float level_ = 0;
};

}  // namespace nnplay::player

// An attention's operands as they are bound, and the softmax that both its algorithms share.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/map.h"
#include "kernels/sequence.h"
#include "src/steps/loops.h"
#include "src/steps/step.h"

namespace nnplay::player {

/// The keys from `first` up to `end`.
struct KeyRange {
  int64_t first;
  int64_t end;

  int64_t count() const { return end - first; }
};

/// A block of rows of a product's left side, or of its result.
struct StridedRows {
  float* first;
  int64_t stride;
};

struct AttentionOperands {
  enum Operand { kQ, kK, kV, kMask, kKeep, kY, kCount };
  using Heads = Loops<kCount>;
  using Head = Heads::Offsets;

  float scale;
  float fill;
  schema::RowGuard guard;
  /// Whether the keys and values are float16.
  bool halves;

  std::array<Address, kCount> addresses;
  Head row_strides{};
  Heads heads;
  int64_t queries = 0;
  int64_t keys = 0;
  /// The elements of a key, and of a value.
  int64_t key_size = 0;
  int64_t value_size = 0;
  /// Past the last key unless the attention is causal.
  int64_t first_position = 0;
  nnp_map_kernel multiply = nullptr;

  template <class T>
  T* row_of(const Frame& frame, const Head& head, Operand operand, int64_t row) const {
    return frame.at<T>(addresses[operand]) + head[operand] + row * row_strides[operand];
  }

  /// Of the keys or the values.
  const void* cached_row(const Frame& frame, const Head& head, Operand operand, int64_t row) const {
    if (halves) return row_of<uint16_t>(frame, head, operand, row);
    return row_of<float>(frame, head, operand, row);
  }

  /// How many keys a query may see, whatever the masks.
  int64_t visible(int64_t query) const {
    return std::clamp<int64_t>(first_position + query + 1, 0, keys);
  }

  /// Turns a query's scores for some keys into weights that are not yet normalised.
  nnp_weighing weigh(const Frame& frame, const Head& head, int64_t query, KeyRange range,
                     float* scores) const {
    const nnp_scores row{
        .values = scores,
        .length = range.count(),
        .scale = scale,
        .mask = addresses[kMask] ? row_of<float>(frame, head, kMask, query) + range.first : nullptr,
        .keep =
            addresses[kKeep] ? row_of<uint8_t>(frame, head, kKeep, query) + range.first : nullptr,
        .fill = fill};
    return frame.kernels->sequence->weigh(&row);
  }

  void scale_rows(StridedRows y, int64_t rows, int64_t columns, float* factors) const {
    const nnp_map_operand result{y.first, y.stride, 1};
    const nnp_map_block block{.function = NNP_Mul,
                              .lane = NNP_ElementF32,
                              .result_type = NNP_ElementF32,
                              .rows = rows,
                              .columns = columns,
                              .result = result,
                              .operand = {result, {factors, 1, 0}, result}};
    if (columns > 0) multiply(&block);
  }

  /// Whether a query with this largest score gets weights of zero, and not NaN.
  bool is_guarded(float largest) const {
    if (guard == schema::RowGuard::All) return !std::isfinite(largest);
    return guard == schema::RowGuard::Masked && largest == -INFINITY;
  }
};

}  // namespace nnplay::player

#include "converter/backend/lower/pairing.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <utility>

#include "converter/backend/lower/panel_reader.h"
#include "schema/pairing.h"
#include "schema/panels.h"

namespace nnplay::converter {
namespace {

/// A row is scaled to one level for all columns, and a column's error grows with its distance from
/// that. Columns whose norms differ more than this get scales, which cost the kernel a little time.
constexpr double kMostColumnRange = 16;
/// After a Relu no pair of inputs cancels another, which hurts faint columns most. So the level is
/// a little below the middle of the range.
constexpr double kLevelBias = 0.7;
/// Within this factor of 1, no square of a weight or of a scaled input leaves float32's range.
constexpr double kMostLevel = 0x1p20;
/// A scale and its reciprocal are normal numbers. A column that is fainter still is all but zero.
constexpr int kLeastScaleExponent = -120;
constexpr float kAllButZero = 0x1p-100F;
/// With fewer live terms, ordinary rows would often be turned down.
constexpr double kLeastLive = 0.7;
/// The most that a column's running sums may exceed those of the plain product. Normal weights have
/// up to 2.5, and about 40 would break the promise on accuracy.
constexpr double kMostExcess = 8;

/// Sums over one column of the weights.
struct Column {
  double squares = 0;
  double magnitudes = 0;
  double pair_magnitudes = 0;
  double scale = 1;

  bool may_pair(double level, int64_t terms) const {
    if (scale <= std::ldexp(1, kLeastScaleExponent)) return true;
    const double input_pairs = level * level * static_cast<double>(terms) * 2 / 3;
    return pair_magnitudes / (scale * scale) + input_pairs <=
           kMostExcess * level * magnitudes / scale;
  }
};

/// The part that each row of the matrix is in, or -1 if it is not the first of a pair.
std::vector<int64_t> parts_of_pairs(const nnp_pairing_parts& parts) {
  std::vector<int64_t> rows;
  int64_t part = 0;
  for (int64_t segment = 0; segment < parts.segments; ++segment) {
    for (int64_t at = 0; at < parts.segment_rows; at += parts.part_rows, ++part) {
      const int64_t count = std::min(parts.part_rows, parts.segment_rows - at);
      for (int64_t i = 0; i < count; ++i) rows.push_back(i % 3 == 0 && i + 2 < count ? part : -1);
    }
  }
  return rows;
}

/// The kernel takes denormals for zeros. Returns whether there is any of either.
bool flush_denormals(std::span<PanelRow<float>> panel) {
  uint32_t zeros = 0;
  for (PanelRow<float>& row : panel) {
    NNP_ACROSS_COLUMNS
    for (float& weight : row) {
      const bool vanishes = std::abs(weight) < std::numeric_limits<float>::min();
      weight = vanishes ? 0 : weight;
      zeros |= vanishes ? 1 : 0;
    }
  }
  return zeros != 0;
}

/// Under zero weights a huge input must vanish. The kernel turns down a row with one such input,
/// and one with more if their terms are not live. So a column may have one zero at a live term.
void drop_terms_under_zeros(std::span<const PanelRow<float>> panel, std::vector<double>& live) {
  PanelRow<bool> is_used{};
  for (int j = 0; j < NNP_PANEL_WIDTH; ++j) {
    is_used[j] =
        std::ranges::any_of(panel, [j](const auto& row) { return std::abs(row[j]) > kAllButZero; });
  }
  PanelRow<bool> has_zero{};
  for (size_t term = 0; term < panel.size(); ++term) {
    for (int j = 0; j < NNP_PANEL_WIDTH && live[term] > 0; ++j) {
      if (panel[term][j] == 0 && is_used[j] && std::exchange(has_zero[j], true)) live[term] = 0;
    }
  }
}

/// Fills in a panel's columns, and adds to their pair sums, whose parts are `stride` apart.
void sum_columns(std::span<const PanelRow<float>> panel, const std::vector<int64_t>& part_of_pair,
                 Column* columns, double* sums, int64_t stride) {
  PanelRow<double> squares{};
  PanelRow<double> magnitudes{};
  PanelRow<double> pair_magnitudes{};
  for (size_t term = 0; term < panel.size(); ++term) {
    NNP_ACROSS_COLUMNS
    for (int j = 0; j < NNP_PANEL_WIDTH; ++j) {
      const double weight = panel[term][j];
      squares[j] += weight * weight;
      magnitudes[j] += std::abs(weight);
    }
    if (part_of_pair[term] < 0) continue;
    double* part = sums + part_of_pair[term] * stride;
    NNP_ACROSS_COLUMNS
    for (int j = 0; j < NNP_PANEL_WIDTH; ++j) {
      const double pair = double{panel[term][j]} * panel[term + 1][j];
      part[j] += pair;
      pair_magnitudes[j] += std::abs(pair);
    }
  }
  for (int j = 0; j < NNP_PANEL_WIDTH; ++j) {
    columns[j] = {squares[j], magnitudes[j], pair_magnitudes[j]};
  }
}

/// Gives the columns scales if they need any, and returns their root mean square after that.
double even_out(std::vector<Column>& columns, int64_t terms) {
  const double least = std::ranges::min(columns, {}, &Column::squares).squares;
  const double most = std::ranges::max(columns, {}, &Column::squares).squares;
  const bool is_even = most <= least * kMostColumnRange * kMostColumnRange;
  const double middle = is_even ? std::sqrt(least * most) : most;
  for (Column& column : columns) {
    if (is_even) break;
    const double exponent = std::round(std::log2(column.squares / middle) / 2);
    column.scale =
        column.squares > 0 ? std::exp2(std::max<double>(exponent, kLeastScaleExponent)) : 0;
  }
  return std::sqrt(middle / static_cast<double>(terms));
}

/// A constant, unless all its elements would be 1.
View unless_ones(Lowering& lowering, const std::vector<double>& values) {
  if (std::ranges::all_of(values, [](double value) { return value == 1; })) return {};
  return lowering.add_constant(Tensor::of_reals(values));
}

}  // namespace

bool is_worth_pairing(const Node& node, const Shape& weights) {
  const int64_t outputs = weights[0].value();
  return nnp_pairing_pays(element_count(weights).value() / outputs, outputs) != 0 &&
         !at_most(element_count(node.output().shape()), outputs * NNP_PAIRING_LEAST_ROWS - 1);
}

Pairing pairing_for(Lowering& lowering, const View& weights, const TrainedWeights& trained) {
  const int64_t n = weights.shape[0].value();
  const int64_t k = element_count(weights.shape).value() / n;
  const int64_t channels = weights.shape[1].value();
  const nnp_pairing_parts parts = nnp_parts_of(k / channels, channels);
  const std::vector<int64_t> part_of_pair = parts_of_pairs(parts);
  std::vector<double> live(k);
  for (int64_t term = 0; term < k; ++term) {
    live[term] = trained.channel_credits[term % channels] > 0 ? 1 : 0;
  }

  std::vector<Column> columns(n);
  std::vector<double> sums(nnp_part_count(&parts) * n);
  PanelReader reader(*lowering.constant_under(weights),
                     filters_as_columns(transposed(weights, channels_last(weights.rank()))));
  for (int64_t column = 0; column < n; column += NNP_PANEL_WIDTH) {
    const std::span<PanelRow<float>> panel = reader.read(column);
    if (flush_denormals(panel)) drop_terms_under_zeros(panel, live);
    sum_columns(panel, part_of_pair, &columns[column], &sums[column], n);
  }

  const double level = kLevelBias * even_out(columns, k);
  if (static_cast<double>(std::ranges::count(live, 1)) < kLeastLive * static_cast<double>(k) ||
      !(level >= 1 / kMostLevel && level <= kMostLevel) ||
      !std::ranges::all_of(columns, [&](const Column& each) { return each.may_pair(level, k); })) {
    return {};
  }
  std::vector<double> scales(columns.size());
  std::ranges::transform(columns, scales.begin(), &Column::scale);
  for (size_t i = 0; i < sums.size(); ++i) {
    if (const double scale = scales[i % n]; scale > 0) sums[i] /= scale * scale;
  }
  return {static_cast<float>(level), lowering.add_constant(Tensor::of_reals(sums)),
          unless_ones(lowering, scales), unless_ones(lowering, live)};
}

}  // namespace nnplay::converter

#include "converter/backend/lower/pairing.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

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
  /// Whether a live term has a weight of zero.
  bool has_zero = false;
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
  const Tensor& tensor = *lowering.constant_under(weights);
  const std::vector<int64_t> outputs = element_offsets(weights, 0, 1);
  const std::vector<int64_t> terms =
      element_offsets(transposed(weights, channels_last(weights.rank())), 1, weights.rank());
  const int64_t k = std::ssize(terms);
  const int64_t n = std::ssize(outputs);
  const int64_t channels = weights.shape[1].value();
  const nnp_pairing_parts parts = nnp_parts_of(k / channels, channels);
  const std::vector<int64_t> part_of_pair = parts_of_pairs(parts);
  std::vector<double> live(k);
  for (int64_t term = 0; term < k; ++term) {
    live[term] = trained.channel_credits[term % channels] > 0 ? 1 : 0;
  }

  std::vector<Column> columns(n);
  std::vector<double> sums(nnp_part_count(&parts) * n);
  // The kernel takes denormals for zeros.
  const auto weight_at = [&, first = weights.offset.value()](int64_t column, int64_t term) {
    const auto weight = tensor.at<float>(first + outputs[column] + terms[term]);
    return std::abs(weight) >= std::numeric_limits<float>::min() ? weight : 0;
  };
  std::vector<bool> is_used(n);
  for (int64_t j = 0; j < n; ++j) {
    for (int64_t term = 0; term < k && !is_used[j]; ++term)
      is_used[j] = std::abs(weight_at(j, term)) > kAllButZero;
  }
  // A panel at a time, which suits the cache whichever way the weights lie.
  for (int64_t panel = 0; panel < n; panel += NNP_PANEL_WIDTH) {
    for (int64_t term = 0; term < k; ++term) {
      for (int64_t j = panel; j < panel + NNP_PANEL_WIDTH; ++j) {
        const double weight = weight_at(j, term);
        columns[j].squares += weight * weight;
        columns[j].magnitudes += std::abs(weight);
        // Under zero weights a huge input must vanish. The kernel turns down a row with one such
        // input, and one with more if their terms are not live.
        if (weight == 0 && live[term] > 0 && is_used[j] &&
            std::exchange(columns[j].has_zero, true)) {
          live[term] = 0;
        }
        if (part_of_pair[term] < 0) continue;
        const double pair = weight * weight_at(j, term + 1);
        sums[part_of_pair[term] * n + j] += pair;
        columns[j].pair_magnitudes += std::abs(pair);
      }
    }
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

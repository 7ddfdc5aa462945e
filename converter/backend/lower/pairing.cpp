#include "converter/backend/lower/pairing.h"

#include <algorithm>
#include <cmath>

#include "converter/backend/lower/trained_weights.h"
#include "schema/pairing.h"
#include "schema/panels.h"

namespace nnplay::converter {
namespace {

/// With fewer columns or terms, to copy the rows and finish the sums costs what pairing saves.
constexpr int64_t kLeastSide = 128;
/// A row is scaled to one level for all columns, and a column's error grows with its distance from
/// that. This is the most that their norms may differ.
constexpr double kMostColumnRange = 32;
/// After a Relu no pair of inputs cancels another, which hurts faint columns most. So the level is
/// a little below the middle of the range.
constexpr double kLevelBias = 0.7;
/// Within this factor of 1, no square of a weight or of a scaled input leaves float32's range.
constexpr double kMostLevel = 0x1p20;
/// The most that a column's running sums may exceed those of the plain product. Normal weights have
/// up to 3.5, and about 40 would break the promise on accuracy.
constexpr double kMostExcess = 6;

/// Sums over one column of the weights.
struct Column {
  double squares = 0;
  double magnitudes = 0;
  double pair_magnitudes = 0;
  int64_t zeros = 0;

  /// Under zero weights a huge input must vanish. The kernel turns down a row with one, not two.
  bool may_pair(double level, int64_t terms) const {
    const double input_pairs = level * level * static_cast<double>(terms) * 2 / 3;
    return zeros <= 1 && pair_magnitudes + input_pairs <= kMostExcess * level * magnitudes;
  }
};

bool is_worth_pairing(const Node& node, const Shape& weights) {
  if (node.backend != schema::Backend::Native || !is_static(weights)) return false;
  const int64_t outputs = weights[0].value();
  const int64_t channels = weights[1].value();
  return std::min(outputs, channels) >= kLeastSide && outputs % NNP_PANEL_WIDTH == 0 &&
         element_count(weights) == outputs * channels &&
         !at_most(element_count(node.output().shape()), outputs * NNP_PAIRING_LEAST_ROWS - 1);
}

}  // namespace

Pairing pairing_for(Lowering& lowering, const Node& node, const View& weights) {
  if (!lowering.target().may_grow_weights || lowering.is_narrow(weights) ||
      !is_worth_pairing(node, weights.shape))
    return {};
  const Tensor* tensor = lowering.constant_under(weights);
  const auto trained = tensor != nullptr ? as_trained(*tensor, weights) : std::nullopt;
  // A row is scaled as a whole, and the inputs of a faint channel could be as much larger.
  if (!trained || std::ranges::min(trained->channel_credits) == 0) return {};

  const std::vector<int64_t> columns = element_offsets(weights, 0, 1);
  const std::vector<int64_t> terms = element_offsets(weights, 1, 2);
  const int64_t k = std::ssize(terms);
  const int64_t n = std::ssize(columns);
  const int64_t parts = nnp_pairing_parts(k);
  std::vector<Column> totals(n);
  std::vector<double> sums(parts * n);
  // A panel at a time, which suits the cache whichever way the weights lie.
  for (int64_t panel = 0, first = weights.offset.value(); panel < n; panel += NNP_PANEL_WIDTH) {
    for (int64_t term = 0; term < k; ++term) {
      const bool begins_pair = term % 3 == 0 && term + 2 < k;
      double* sum = &sums[panel * parts + term / NNP_PAIRING_DEPTH * NNP_PANEL_WIDTH];
      for (int64_t j = panel; j < panel + NNP_PANEL_WIDTH; ++j, ++sum) {
        const double weight = tensor->at<float>(first + columns[j] + terms[term]);
        const double pair =
            begins_pair ? weight * tensor->at<float>(first + columns[j] + terms[term + 1]) : 0;
        *sum += pair;
        totals[j].squares += weight * weight;
        totals[j].magnitudes += std::abs(weight);
        totals[j].pair_magnitudes += std::abs(pair);
        totals[j].zeros += weight == 0 ? 1 : 0;
      }
    }
  }

  const double least = std::ranges::min(totals, {}, &Column::squares).squares;
  const double most = std::ranges::max(totals, {}, &Column::squares).squares;
  const double level = kLevelBias * std::sqrt(std::sqrt(least * most) / static_cast<double>(k));
  if (most > least * kMostColumnRange * kMostColumnRange || level < 1 / kMostLevel ||
      level > kMostLevel ||
      !std::ranges::all_of(totals, [&](const Column& each) { return each.may_pair(level, k); })) {
    return {};
  }
  const std::vector<float> rounded(sums.begin(), sums.end());
  return {static_cast<float>(level),
          lowering.add_constant({ElementType::F32, {parts * n}, rounded.data()})};
}

}  // namespace nnplay::converter

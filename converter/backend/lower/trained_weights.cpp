#include "converter/backend/lower/trained_weights.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>
#include <utility>

#include "converter/backend/lower/lowering.h"
#include "converter/backend/lower/panel_reader.h"

namespace nnplay::converter {
namespace {

/// The least share of a filter's weights that are not zero, and of a layer's channels that are
/// live.
constexpr double kLeastDensity = 0.75;
/// The least share of a filter's sum of |w| that each sign has. Trained ones have over 1/16.
constexpr double kLeastShareOfASign = 1.0 / 256;
/// The most steps from zero to the largest weight that still make a grid. Bytes have 255.
constexpr int kMostSteps = 1024;
/// How many times smaller than the largest a live channel's norm may be.
constexpr double kLiveRange = 64;
/// The concentration that the run-time guard allows for, and the most that leaves it worth asking.
constexpr double kPlainConcentration = 2;
constexpr double kMostConcentration = 12;
/// With the run-time guard's limit on the inputs, this keeps every transform finite.
constexpr float kLargestWeight = 0x1p32F;

using Panel = std::span<const PanelRow<float>>;

/// Whether `share` of the largest weight is a whole number of steps, if that has `steps` of them.
bool is_whole(double share, int steps) {
  // Each weight, and the largest, may have been rounded a few times, as by a scale folded in.
  constexpr double kRounding = 0x1p-21;
  return std::abs(share * steps - std::rint(share * steps)) <= steps * kRounding;
}

/// The fewest steps for which it is, or 0. At most one fraction of so few is that close, and by
/// Legendre's theorem it is a convergent of the continued fraction.
int fewest_steps(double share) {
  double rest = share;
  for (double steps = 1, before = 0; steps <= kMostSteps;) {
    if (is_whole(share, static_cast<int>(steps))) return static_cast<int>(steps);
    rest = 1 / (rest - std::floor(rest));
    before = std::exchange(steps, std::floor(rest) * steps + before);
  }
  return 0;
}

bool is_on_a_grid(Panel panel, int filter, double largest) {
  int steps = 1;
  const auto joins_grid = [&](const PanelRow<float>& row) {
    const double share = std::abs(row[filter]) / largest;
    if (!is_whole(share, steps)) steps = std::lcm(steps, fewest_steps(share));
    return steps > 0 && steps <= kMostSteps;
  };
  const auto is_integer = [&](const PanelRow<float>& row) {
    return row[filter] == std::rint(row[filter]);
  };
  return std::ranges::all_of(panel, joins_grid) || std::ranges::all_of(panel, is_integer);
}

/// Sums over each filter of a panel.
struct FilterSums {
  PanelRow<double> weights{};
  PanelRow<double> magnitudes{};
  /// The sum of squares at the tap where that is greatest.
  PanelRow<double> most_squares{};
  PanelRow<float> largest{};
  PanelRow<uint32_t> nonzero{};
};

/// Also adds to each channel's sum of squares. The rows are [channels, taps].
FilterSums sum_filters(Panel panel, std::span<double> channel_squares) {
  const size_t taps = panel.size() / channel_squares.size();
  FilterSums sums;
  for (size_t tap = 0; tap < taps; ++tap) {
    PanelRow<double> tap_squares{};
    for (size_t channel = 0; channel < channel_squares.size(); ++channel) {
      const PanelRow<float>& row = panel[channel * taps + tap];
      PanelRow<double> squares;
      NNP_ACROSS_COLUMNS
      for (int j = 0; j < NNP_PANEL_WIDTH; ++j) {
        const double weight = row[j];
        squares[j] = weight * weight;
        tap_squares[j] += squares[j];
        sums.weights[j] += weight;
        sums.magnitudes[j] += std::abs(weight);
        sums.largest[j] = std::max(sums.largest[j], std::abs(row[j]));
        sums.nonzero[j] += row[j] != 0 ? 1 : 0;
      }
      channel_squares[channel] += std::accumulate(squares.begin(), squares.end(), 0.0);
    }
    for (int j = 0; j < NNP_PANEL_WIDTH; ++j) {
      sums.most_squares[j] = std::max(sums.most_squares[j], tap_squares[j]);
    }
  }
  return sums;
}

/// How many times a filter's rounding errors may exceed those of normally distributed weights with
/// the same sum of |w|. They follow the norm, and a transform may favour any one tap.
double concentration_of(const FilterSums& sums, int filter, size_t terms, size_t taps) {
  const double if_normal = std::numbers::pi / 2 / static_cast<double>(terms * taps);
  const double magnitudes = sums.magnitudes[filter];
  return magnitudes > 0 ? std::sqrt(sums.most_squares[filter] / if_normal) / magnitudes : 0;
}

bool looks_trained(Panel panel, const FilterSums& sums, int filter) {
  if (sums.nonzero[filter] == 0) return true;
  const double magnitudes = sums.magnitudes[filter];
  const double lesser_sign = (magnitudes - std::abs(sums.weights[filter])) / 2;
  // A NaN fails the comparison of the signs.
  return sums.largest[filter] <= kLargestWeight && lesser_sign >= kLeastShareOfASign * magnitudes &&
         sums.nonzero[filter] >= kLeastDensity * static_cast<double>(panel.size()) &&
         !is_on_a_grid(panel, filter, sums.largest[filter]);
}

}  // namespace

std::optional<TrainedWeights> as_trained(const Tensor& tensor, const View& weights) {
  const int64_t channels = weights.shape[1].value();
  PanelReader reader(tensor, filters_as_columns(weights));
  std::vector<double> squares(channels);
  double concentration = kPlainConcentration;
  for (int64_t output = 0; output < weights.shape[0].value(); output += NNP_PANEL_WIDTH) {
    // The zeros that fill up the last panel change nothing.
    const Panel panel = reader.read(output);
    const FilterSums sums = sum_filters(panel, squares);
    for (int filter = 0; filter < NNP_PANEL_WIDTH; ++filter) {
      const double own = concentration_of(sums, filter, panel.size(), panel.size() / channels);
      concentration = std::max(concentration, own);
      if (!looks_trained(panel, sums, filter) || concentration > kMostConcentration) return {};
    }
  }

  const double least = std::ranges::max(squares) / (kLiveRange * kLiveRange);
  const auto live = std::ranges::count_if(squares, [&](double each) { return each >= least; });
  if (static_cast<double>(live) < kLeastDensity * static_cast<double>(channels)) return {};
  const auto credit = static_cast<float>(kPlainConcentration / concentration);
  TrainedWeights trained;
  for (const double each : squares) trained.channel_credits.push_back(each >= least ? credit : 0);
  return trained;
}

}  // namespace nnplay::converter

#include "converter/backend/lower/trained_weights.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>

#include "converter/backend/lower/lowering.h"

#include "converter/base/progress.h"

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

bool is_on_a_grid(std::span<const float> filter, double largest) {
  const auto are_multiples = [&](double per_unit, double tolerance) {
    return std::ranges::all_of(filter, [&](float weight) {
      const double steps = std::abs(weight) * per_unit;
      return std::abs(steps - std::rint(steps)) <= tolerance;
    });
  };
  // Each weight, and the largest, may have been rounded a few times, as by a scale folded in.
  constexpr double kRounding = 0x1p-21;
  for (int steps = 1; steps <= kMostSteps; ++steps) {
    if (are_multiples(steps / largest, steps * kRounding)) return true;
  }
  return are_multiples(1, 0);
}

/// How many times a filter's rounding errors may exceed those of normally distributed weights with
/// the same sum of |w|. They follow the norm, and a transform may favour any one tap.
double concentration_of(std::span<const float> filter, size_t taps) {
  double magnitudes = 0;
  double most_squares = 0;
  for (size_t tap = 0; tap < taps; ++tap) {
    double squares = 0;
    for (size_t i = tap; i < filter.size(); i += taps) {
      squares += double{filter[i]} * filter[i];
      magnitudes += std::abs(filter[i]);
    }
    most_squares = std::max(most_squares, squares);
  }
  const double if_normal = std::numbers::pi / 2 / static_cast<double>(filter.size() * taps);
  return magnitudes > 0 ? std::sqrt(most_squares / if_normal) / magnitudes : 0;
}

bool looks_trained(std::span<const float> filter) {
  double sum = 0;
  double magnitudes = 0;
  float largest = 0;
  int64_t nonzero = 0;
  for (const float weight : filter) {
    sum += weight;
    magnitudes += std::abs(weight);
    largest = std::max(largest, std::abs(weight));
    nonzero += weight != 0 ? 1 : 0;
  }
  if (nonzero == 0) return true;
  const double lesser_sign = (magnitudes - std::abs(sum)) / 2;
  // A NaN fails the comparison of the signs.
  return largest <= kLargestWeight && lesser_sign >= kLeastShareOfASign * magnitudes &&
         static_cast<double>(nonzero) >= kLeastDensity * static_cast<double>(filter.size()) &&
         !is_on_a_grid(filter, largest);
}

}  // namespace

std::optional<TrainedWeights> as_trained(const Tensor& tensor, const View& weights) {
  const std::vector<int64_t> channels = element_offsets(weights, 1, 2);
  const std::vector<int64_t> taps = element_offsets(weights, 2, weights.rank());
  const int64_t first = weights.offset.value();
  std::vector<float> filter(channels.size() * taps.size());
  std::vector<double> squares(channels.size());
  double concentration = kPlainConcentration;
  for (const int64_t output : element_offsets(weights, 0, 1)) {
    ProgressInForce::heartbeat();
    float* weight = filter.data();
    for (size_t channel = 0; channel < channels.size(); ++channel) {
      double sum = 0;
      for (const int64_t tap : taps) {
        *weight = tensor.at<float>(first + output + channels[channel] + tap);
        sum += double{*weight} * *weight;
        ++weight;
      }
      squares[channel] += sum;
    }
    concentration = std::max(concentration, concentration_of(filter, taps.size()));
    if (!looks_trained(filter) || concentration > kMostConcentration) return {};
  }

  const double least = std::ranges::max(squares) / (kLiveRange * kLiveRange);
  const auto live = std::ranges::count_if(squares, [&](double each) { return each >= least; });
  if (static_cast<double>(live) < kLeastDensity * static_cast<double>(channels.size())) return {};
  const auto credit = static_cast<float>(kPlainConcentration / concentration);
  TrainedWeights trained;
  for (const double each : squares) trained.channel_credits.push_back(each >= least ? credit : 0);
  return trained;
}

}  // namespace nnplay::converter

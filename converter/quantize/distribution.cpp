#include "converter/quantize/distribution.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace nnplay::converter {
namespace {

/// On each side of zero: four or more to a step of bytes that span the whole range.
constexpr int kBins = 1024;
/// A tensor smaller than this throughout counts as zero, which keeps every scale a normal number.
constexpr float kLeastMagnitude = 0x1p-60F;
/// One sample in so many may be an outlier, if it is more than kOutlierOctaves above the others.
/// Least squares alone would give up all the others for its sake.
constexpr size_t kSamplesPerOutlier = 16;
constexpr int kOutlierOctaves = 2;
/// Ranges are tried in these steps, down to a 64th of the widest.
constexpr double kShrinkage = 0.917;
constexpr int kShrinkings = 48;

QuantParams quant_params_of_range(double lowest, double highest) {
  if (highest == lowest) return {};
  const double scale = (highest - lowest) / UINT8_MAX;
  return {static_cast<float>(scale), static_cast<int>(std::lround(-lowest / scale))};
}

}  // namespace

void Tally::add(std::span<const float> values, size_t sample) {
  float lowest = 0;
  float highest = 0;
  bool has_nan = false;
  const float* const end = values.data() + values.size();
  for (const float* x = values.data(); x != end; ++x) {
    lowest = *x < lowest ? *x : lowest;
    highest = *x > highest ? *x : highest;
    has_nan |= *x != *x;
  }
  const float magnitude = std::max(-lowest, highest);
  finite_ = finite_ && !has_nan && std::isfinite(magnitude);
  if (has_nan || !std::isfinite(magnitude) || magnitude < kLeastMagnitude) return;

  const int exponent = std::ilogb(magnitude) + 1;
  Octave& octave = octaves_[exponent];
  octave.samples.push_back(sample);
  octave.elements += std::ssize(values);
  octave.lowest = std::min(octave.lowest, lowest);
  octave.highest = std::max(octave.highest, highest);
  // The sum below may round up to the end.
  octave.counts.resize(2 * kBins + 1);
  int64_t* const counts = octave.counts.data();
  const float bins_per_unit = std::ldexp(float{kBins}, -exponent);
  for (const float* x = values.data(); x != end; ++x) {
    counts[static_cast<int>(*x * bins_per_unit + kBins)] += *x != 0;
  }
  if (channels_ > 0) add_moments(values, octave);
}

void Tally::add_moments(std::span<const float> values, Octave& octave) const {
  octave.sums.resize(channels_);
  octave.squares.resize(channels_);
  octave.neighbour_products.resize(channels_);
  octave.peak_squares.resize(channels_);
  double* const sums = octave.sums.data();
  double* const squares = octave.squares.data();
  double* const products = octave.neighbour_products.data();
  double* const peaks = octave.peak_squares.data();
  const float* previous = &values[values.size() - channels_];
  for (size_t at = 0; at < values.size(); at += channels_) {
    const float* pixel = &values[at];
    for (int64_t channel = 0; channel < channels_; ++channel) {
      const double x = pixel[channel];
      sums[channel] += x;
      squares[channel] += x * x;
      products[channel] += x * previous[channel];
      peaks[channel] = x * x > peaks[channel] ? x * x : peaks[channel];
    }
    previous = pixel;
  }
}

int Tally::highest_ordinary_octave() const {
  std::vector<int> exponents;
  for (const auto& [exponent, octave] : octaves_) {
    exponents.insert(exponents.end(), octave.samples.size(), exponent);
  }
  // It takes two that agree to call a third an outlier.
  if (exponents.size() < 3) return std::numeric_limits<int>::max();
  const size_t outliers = (exponents.size() + kSamplesPerOutlier - 1) / kSamplesPerOutlier;
  return exponents[exponents.size() - 1 - outliers] + kOutlierOctaves;
}

Distribution Tally::distribution() const {
  Distribution result{.finite = finite_};
  const auto ordinary_end = octaves_.upper_bound(highest_ordinary_octave());
  const std::map<int, Octave> ordinary(octaves_.begin(), ordinary_end);
  for (auto outlier = ordinary_end; outlier != octaves_.end(); ++outlier) {
    const std::vector<size_t>& samples = outlier->second.samples;
    result.outliers.insert(result.outliers.end(), samples.begin(), samples.end());
  }
  double elements = 0;
  for (const auto& [exponent, octave] : ordinary) elements += static_cast<double>(octave.elements);

  for (const auto& [exponent, octave] : ordinary) {
    result.lowest = std::min(result.lowest, octave.lowest);
    result.highest = std::max(result.highest, octave.highest);
    for (int bin = 0; bin < std::ssize(octave.counts); ++bin) {
      if (octave.counts[bin] == 0) continue;
      const double value = std::clamp<double>(std::ldexp((bin + 0.5) / kBins - 1, exponent),
                                              octave.lowest, octave.highest);
      const double share = static_cast<double>(octave.counts[bin]) / elements;
      result.bins.push_back({static_cast<float>(value), static_cast<float>(share)});
      result.mean_square += share * value * value;
    }
  }
  for (int64_t channel = 0; channel < channels_ && elements > 0; ++channel) {
    const auto mean_of = [&](std::vector<double> Octave::* sums) {
      double sum = 0;
      for (const auto& [exponent, octave] : ordinary) sum += (octave.*sums)[channel];
      return sum * static_cast<double>(channels_) / elements;
    };
    const double mean = mean_of(&Octave::sums);
    const double variance = std::max(mean_of(&Octave::squares) - mean * mean, 0.0);
    const double covariance = mean_of(&Octave::neighbour_products) - mean * mean;
    double peak_square = 0;
    for (const auto& [exponent, octave] : ordinary) {
      peak_square = std::max(peak_square, octave.peak_squares[channel]);
    }
    result.channels.push_back(
        {.mean = static_cast<float>(mean),
         .variance = static_cast<float>(variance),
         .correlation = variance > 0 ? static_cast<float>(covariance / variance) : 0,
         .peak = static_cast<float>(std::sqrt(peak_square))});
  }
  return result;
}

double squared_error(const Distribution& distribution, const QuantParams& params) {
  const double step = params.scale;
  const double lowest = -params.zero * step;
  const double highest = (UINT8_MAX - params.zero) * step;
  const double rounding = step * step / 12;
  double sum = 0;
  for (const auto& [value, share] : distribution.bins) {
    const double clipped = value > highest ? value - highest : value < lowest ? lowest - value : 0;
    // What rounds to zero loses no more than itself.
    const double square = double{value} * value;
    sum += share * (clipped * clipped + (square < rounding ? square : rounding));
  }
  return sum;
}

QuantParams choose_quant_params(const std::vector<const Distribution*>& tensors) {
  double lowest = 0;
  double highest = 0;
  for (const Distribution* tensor : tensors) {
    lowest = std::min<double>(lowest, tensor->lowest);
    highest = std::max<double>(highest, tensor->highest);
  }
  const auto error = [&] {
    double sum = 0;
    for (const Distribution* tensor : tensors) {
      if (tensor->mean_square == 0) continue;
      sum += squared_error(*tensor, quant_params_of_range(lowest, highest)) / tensor->mean_square;
    }
    return sum;
  };
  double least_error = error();
  for (double* end : {&highest, &lowest}) {
    double best = *end;
    for (int i = 0; i < kShrinkings && *end != 0; ++i) {
      *end *= kShrinkage;
      const double shrunk_error = error();
      // Clipping only gets worse from here.
      if (shrunk_error > 2 * least_error) break;
      if (shrunk_error >= least_error) continue;
      least_error = shrunk_error;
      best = *end;
    }
    *end = best;
  }
  return quant_params_of_range(lowest, highest);
}

}  // namespace nnplay::converter

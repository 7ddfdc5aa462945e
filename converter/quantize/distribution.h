// What values a tensor takes on the samples, and the quantisation parameters that suit them.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "converter/ir/graph/quantized_primitives.h"

namespace nnplay::converter {

struct Distribution {
  struct Bin {
    float value;
    /// Of all elements, zeros included, though those have no bin.
    float share;
  };
  struct Channel {
    float mean = 0;
    float variance = 1;
    /// With the same channel of the next pixel.
    float correlation = 0;
    /// The largest magnitude.
    float peak = 0;
  };

  /// Whether there was no NaN or infinity. Samples with one are not counted.
  bool finite = true;
  /// They span zero.
  float lowest = 0;
  float highest = 0;
  double mean_square = 0;
  std::vector<Bin> bins;
  std::vector<Channel> channels;
  /// The samples that were left out for being far larger than the rest.
  std::vector<size_t> outliers;
};

/// Gathers a Distribution in one pass. Samples are tallied by the octave of their largest
/// magnitude, so the range need not be known first, and outliers can be left out at the end.
class Tally {
 public:
  /// The channels are the innermost axis. With none, only the histogram is kept.
  explicit Tally(int64_t channels) : channels_(channels) {}

  void add(std::span<const float> values, size_t sample);
  Distribution distribution() const;

 private:
  struct Octave {
    std::vector<size_t> samples;
    int64_t elements = 0;
    float lowest = 0;
    float highest = 0;
    std::vector<int64_t> counts;
    /// For each channel.
    std::vector<double> sums;
    std::vector<double> squares;
    std::vector<double> neighbour_products;
    std::vector<double> peak_squares;
  };

  void add_moments(std::span<const float> values, Octave& octave) const;
  int highest_ordinary_octave() const;

  int64_t channels_;
  bool finite_ = true;
  std::map<int, Octave> octaves_;
};

/// The mean square of what quantising with `params` rounds and clips away.
double squared_error(const Distribution& distribution, const QuantParams& params);

/// The parameters, shared by these tensors, that give the least sum of relative squared errors.
QuantParams choose_quant_params(const std::vector<const Distribution*>& tensors);

}  // namespace nnplay::converter

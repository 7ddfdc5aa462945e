// Rounds a layer's weights to int8, with a scale for each output and with headroom.
#pragma once

#include <cstdint>
#include <vector>

#include "converter/quantize/distribution.h"
#include "schema/integer_panels.h"

namespace nnplay::converter {

struct Filters {
  /// Finite float32 [outputs, taps..., channels of one group]: the order of the packed terms.
  Tensor weights;
  int64_t groups = 1;
  /// Empty for a matrix product.
  Window window;
  /// What is known of x: an entry for each of its channels, or none.
  std::vector<Distribution::Channel> inputs;
  /// For each output, or none.
  std::vector<double> least_scales;
};

struct RoundedFilters {
  /// Shaped like the weights.
  Tensor codes;
  std::vector<double> scales;
  /// How far the rounding moves the mean of each output.
  std::vector<double> shifts;
  /// Over all outputs, as if the channels of x were independent: the variance of the sums, that of
  /// their errors, and what noise of variance 1 in x would add to it.
  double signal = 0;
  double noise = 0;
  double gain = 0;
};

RoundedFilters round_filters(const Filters& filters, nnp_headroom headroom);

}  // namespace nnplay::converter

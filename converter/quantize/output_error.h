// How far a compact program's output is from the float32 program's.
#pragma once

#include <cstdint>
#include <vector>

#include "converter/ir/graph/tensor.h"
#include "converter/quantize/output_parts.h"
#include "nnplay/converter.hpp"

namespace nnplay::converter {

/// Borrows the data, unless it has to widen 16-bit floats.
Tensor readable(const TensorView& view);

/// Adds up one output's error over the samples.
///
/// Integers of 32 bits or more are positions, counts and names, so their error is the share of them
/// that differ. A result of another shape, as from a detector, is wholly wrong.
class ErrorMeter {
 public:
  explicit ErrorMeter(Pieces pieces = {}) : parts_(std::move(pieces)) {}

  void add(const TensorView& actual, const TensorView& expected);
  /// Without its name.
  OutputError result() const;

 private:
  double overall_error() const;

  PartMeter parts_;
  bool counts_mismatches_ = false;
  double difference_ = 0;
  double magnitude_ = 0;
  double peak_ = 0;
  double cosines_ = 0;
  int64_t samples_ = 0;
};

double largest_error(const std::vector<OutputError>& outputs,
                     double OutputError::* measure = &OutputError::error);

}  // namespace nnplay::converter

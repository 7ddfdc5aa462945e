// The parts of an output that differ in scale, as a detector's scores do from its boxes. The error
// of the whole would hide theirs.
#pragma once

#include <string>
#include <vector>

#include "converter/ir/graph/graph.h"

namespace nnplay::converter {

/// Where the inputs of an output's final Concat lie.
struct Pieces {
  int axis = -1;
  std::vector<int64_t> ends;

  static Pieces of(Value output);
};

struct PartError {
  double error = 0;
  /// As in "4 to 83 along axis 1".
  std::string place;
};

/// Adds up the errors at each position along the axes whose extents do not vary.
class PartMeter {
 public:
  explicit PartMeter(Pieces pieces = {}) : pieces_(std::move(pieces)) {}

  /// Floats of one shape. Elements that are not finite are left out.
  void add(const Tensor& actual, const Tensor& expected);
  /// Among the faint pieces, and the positions that a gap in scale sets apart.
  PartError worst() const;

  /// Of the elements at one position.
  struct Slice {
    double difference = 0;
    double magnitude = 0;
    double largest = 0;
    bool is_signed = false;
    int64_t count = 0;
  };

 private:
  Pieces pieces_;
  /// Empty for an axis that is not measured.
  std::vector<std::vector<Slice>> axes_;
};

}  // namespace nnplay::converter

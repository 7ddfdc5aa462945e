// The lengths of sequence that a graph takes whole.
//
// A model may take only some, as one that adds an upsampled branch to its input takes the multiples
// of the stride. A stream passes through the others, but has no whole answer to match there.
#pragma once

#include <optional>
#include <vector>

#include "converter/import/state/time_flow.h"
#include "converter/ir/graph/primitives.h"

namespace nnplay::converter {

class WholeLengths {
 public:
  /// Refuses a graph whose checks fail whenever the axes of `time` are long, and equally so.
  WholeLengths(const Graph& whole, const std::vector<InputAxis>& time);

  /// Whether the length has a part in any of these.
  bool sizes(const Shape& extents) const;
  Dim as_count(const Dim& extent) const;
  /// Whether the first count is above the second at some length that the graph takes.
  bool exceeds(const Dim& x, const Dim& y) const;
  /// What the check asks of the other sizes, if anything.
  std::optional<Check> without_length(Check check) const;

 private:
  std::vector<Dim> symbols_;
  int64_t period_ = 1;
  /// Those within one period.
  std::vector<int64_t> taken_;
};

}  // namespace nnplay::converter

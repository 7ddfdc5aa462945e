// What the rest of a model can tell about each floating-point value.
//
// Most values flow into sums of trained weights, which hide the last bit of a number and everything
// near zero. A few reach a Floor, a comparison or a Log first, and a rewrite that is harmless
// elsewhere would there change the answer outright. Passes ask this analysis which is which.
#pragma once

#include "converter/ir/graph/copy.h"

namespace nnplay::converter {

/// What can be told about a value. They are bits, and combine with `|`.
enum Detail : unsigned {
  /// How it was rounded: it is on its way to Floor, Round, an integer Cast, a comparison or the
  /// like, through nothing that must round in an order of its own.
  kLastBit = 1,
  /// Whether it is 0, -0 or a denormal: it is on its way to Log, a divisor, a sign or the like.
  kNearZero = 2,
  /// Whether it is finite: IsInf, IsNaN or a comparison with a huge number depends on it.
  kOverflow = 4,
  /// It is only moved on its way to the caller, or to a user's layer.
  kReturned = 8,
};

class Sensitivity {
 public:
  /// Follows values into and out of subgraphs, around loops, and through states into the next run.
  explicit Sensitivity(const Graph& outermost);

  /// Whether the model can tell any of `details`. Values that were made since are not known, so a
  /// rule asks about the output of the node that it replaces.
  bool tells(Value value, unsigned details) const {
    const auto found = details_.find(value);
    return found != details_.end() && (found->second & details) != 0;
  }

  /// The same for what a layer has before its activation.
  bool tells_of_sums(const Node& layer, unsigned details) const;

 private:
  ValueMap<unsigned> details_;
};

}  // namespace nnplay::converter

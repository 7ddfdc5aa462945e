// The last moments of a tensor, kept as a state for the next block.
//
// A history is copied in front of the block, and the end of the two is copied back. Under a long
// dilation most of that is not read, and the copies would take longer than the layer. The state is
// then a ring: the block is scattered into it, and only the taps are gathered. The place in the
// ring is a number in a second state, since a size that changed would have each run bound afresh.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "converter/ir/graph/graph.h"
#include "converter/ir/graph/tensor.h"

namespace nnplay::converter {

/// What is to be remembered of a block.
struct Past {
  int axis = 0;
  int64_t moments = 0;
  /// The scalar that stands for the moments before the stream. If absent, zero.
  std::optional<Tensor> fill;
  /// Whether axis 1 holds channels, which the state then has last, as layers read and write them.
  bool is_image = false;

  bool operator==(const Past&) const = default;
};

class Histories {
 public:
  /// `block` with its past in front. Layers that need the same past share one state, which is named
  /// after the first of them: the node at the graph's cursor.
  Value with_past(Value block, const Past& past);

  /// For each moment of `block`, `taps` moments `dilation` apart, of which the first is the whole
  /// past earlier. They follow each other along the axis. Absent unless a ring is worth it.
  Value taps_from_ring(Value block, const Past& past, int64_t taps, int64_t dilation);

 private:
  /// A state that is shaped as `block`, but for so many moments and with an image's channels last.
  Value add_history(Value block, const Past& past, int64_t moments);

  struct Kept {
    Past past;
    /// Of a ring; otherwise 0.
    int64_t taps = 0;
    int64_t dilation = 0;
    Value result;
  };
  Value find(Value block, const Past& past, int64_t taps, int64_t dilation);

  ValueMap<std::vector<Kept>> kept_;
  std::set<std::string> names_;
};

/// A Slice whose positions the caller vouches for, so that it needs no check in each run.
Value moments_of(Value x, int axis, const Dim& start, const Dim& count, const Dim& step = 1);

}  // namespace nnplay::converter

// Winograd convolution in the converter: when it pays, and the weights that it needs.
#pragma once

#include <optional>

#include "converter/backend/lower/lowering.h"
#include "schema/winograd.h"

namespace nnplay::converter {

struct WinogradTile {
  winograd::Form h;
  winograd::Form w;

  int64_t points() const { return int64_t{h.points()} * w.points(); }
};

/// A convolution of one group, at typical sizes.
struct ConvSizes {
  struct Axis {
    int64_t taps;
    int64_t stride;
    /// In y.
    int64_t extent;
  };

  int64_t batch;
  Axis d;
  Axis h;
  Axis w;
  int64_t channels;
  int64_t outputs;
};

/// The fastest tile, unless the direct algorithm is about as fast.
std::optional<WinogradTile> choose_winograd_tile(const ConvSizes& sizes);

/// The estimated time of the algorithm that this chooses.
double conv_ns(const ConvSizes& sizes);

/// Whether the node is a convolution that gains so much by the algorithm, whose filters are
/// float32, that it gives up narrow weights for it.
bool prefers_winograd_to_narrow(const Node& node);

/// Transforms constant weights [outputs, channels, taps...] into the slabs of schema/winograd.h.
View winograd_filters(Lowering& lowering, const View& weights, const WinogradTile& tile);

/// The taps of those weights that the player could not recover from the slabs, as the step reads
/// them.
struct FaintTaps {
  View positions;
  View taps;
};
FaintTaps faint_taps(Lowering& lowering, const View& weights);

}  // namespace nnplay::converter

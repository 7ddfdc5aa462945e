// What the converter expects of Winograd's algorithm, which the player chooses for each shape.
#pragma once

#include <unordered_map>

#include "converter/ir/graph/graph.h"
#include "converter/ir/program/view.h"
#include "schema/conv_cost.h"

namespace nnplay::converter {

class Lowering;

/// Of one group of a Conv whose weights have a static shape, at the typical size of its result.
ConvSizes typical_sizes(const Node& conv);

/// Whether the node is a convolution with a window that some tile fits.
bool fits_winograd(const Node& node);

/// Whether such a one is also likely to be faster so, at its typical size.
bool gains_by_winograd(const Node& node);

/// Whether it gains so much that it gives up narrow weights, which the algorithm does not read.
bool prefers_winograd_to_narrow(const Node& node);

using StoredTiles = std::unordered_map<const Node*, WinogradTile>;
/// The layers, at any depth of the graph, that get transformed filters if their weights allow.
StoredTiles choose_stored_tiles(const Graph& graph, bool sparingly);

/// Transforms constant weights [outputs, channels, taps...] into the slabs of schema/winograd.h.
View winograd_filters(Lowering& lowering, const View& weights, const ConvSizes& sizes,
                      const WinogradTile& tile);

}  // namespace nnplay::converter

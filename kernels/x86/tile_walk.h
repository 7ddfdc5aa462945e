// The order of the tiles of a product whose rows were copied, and what each fetches for later ones.
//
// A strip of panels stays in the cache while all the rows pass it.
#pragma once

#include <algorithm>

#include "kernels/product.h"
#include "kernels/simd/product/tile_frame.h"

namespace nnplay::NNP_ISA {

inline constexpr int kWalkedPanels = kWideVectors ? 3 : 1;
/// The rows of a tile of so many panels, which fills the registers.
constexpr int tallest_tile(int panels) { return panels == kWalkedPanels ? 6 : 8; }

/// Some terms of a sum. Each takes one cache line of a panel.
struct TileWalk {
  int64_t rows;
  int64_t terms;
  int64_t columns;
  const float* b;
  int64_t panel_stride;
  /// Hints: the first of the weights that follow, and those of `nnp_product`.
  const float* next_b;
  nnp_upcoming next_a;
  nnp_upcoming next_residual;
};

struct TilePlace {
  int64_t row;
  int64_t column;
  /// The tile advances each once for every three terms.
  Stream weights;
  Stream upcoming;
};

/// Between them, the tiles of a strip fetch the next one's weights at an even pace, each a part of
/// a panel.
class WeightsAhead {
 public:
  WeightsAhead(const TileWalk& walk, int64_t tiles)
      : walk_(walk),
        step_(std::min<int64_t>(3 * kCacheLine / std::max<int64_t>(tiles / kWalkedPanels, 1) + 1,
                                kCacheLine)),
        share_(walk.terms / 3 * step_) {}

  /// For a tile of the strip that ends at `column`.
  Stream for_tile(int64_t tile, int64_t column) const {
    const float* strip = column < walk_.columns
                             ? walk_.b + column / NNP_PANEL_WIDTH * walk_.panel_stride
                             : walk_.next_b;
    const float* panel = strip + tile % kWalkedPanels * walk_.panel_stride;
    return {reinterpret_cast<const char*>(panel) + tile / kWalkedPanels * share_, step_};
  }

 private:
  const TileWalk& walk_;
  int64_t step_;
  int64_t share_;
};

/// The tallest tiles and those of one row fewer share the rows out evenly. Only a few need a short
/// one. Unless it `looks_ahead`, the place's `upcoming` is free for weights too.
template <int kPanels, class Tiles>
void walk_strip(const TileWalk& walk, bool looks_ahead, TilePlace& place, Tiles& tiles) {
  constexpr int kTallest = tallest_tile(kPanels);
  constexpr int kShortest = 2;
  const int64_t count = (walk.rows + kTallest - 1) / kTallest;
  const int64_t end = place.column + int64_t{kPanels} * NNP_PANEL_WIDTH;
  const WeightsAhead ahead(walk, looks_ahead ? count : 2 * count);
  place.row = 0;
  for (int64_t tile = 0; place.row < walk.rows; ++tile) {
    place.weights = ahead.for_tile(tile, end);
    // A few tiles cannot fetch a whole strip with one stream.
    if (!looks_ahead) place.upcoming = ahead.for_tile(count + tile, end);
    const int64_t left = walk.rows - place.row;
    if (left > (count - tile) * (kTallest - 1)) {
      place.row += tiles.template run<kTallest, kPanels>(place);
    } else if (left > kShortest) {
      place.row += tiles.template run<kTallest - 1, kPanels>(place);
    } else {
      place.row += tiles.template run<kShortest, kPanels>(place);
    }
  }
  place.column = end;
}

/// Calls `tiles.run<kRows, kPanels>(place)`, which returns how many rows it took. The last tile may
/// hang over the rows.
template <class Tiles>
void walk_tiles(const TileWalk& walk, Tiles& tiles) {
  // The next block's a is fetched first, and then its residual, at one even pace.
  constexpr int64_t kMultipliesPerStep = int64_t{3} * 6 * kWalkedPanels * NNP_PANEL_WIDTH;
  const int64_t floats = walk.next_a.floats + walk.next_residual.floats;
  const int64_t steps = walk.rows * walk.terms * walk.columns / kMultipliesPerStep + 1;
  const int64_t step = std::min(floats * int64_t{sizeof(float)} / steps + 1, kCacheLine);
  const auto stream_of = [&](const nnp_upcoming& next) {
    return Stream{reinterpret_cast<const char*>(next.start), step};
  };
  TilePlace place{.upcoming = stream_of(walk.next_a)};
  bool residual_waits = walk.next_residual.floats > 0;
  while (place.column < walk.columns) {
    if (residual_waits && place.column * floats >= walk.columns * walk.next_a.floats) {
      place.upcoming = stream_of(walk.next_residual);
      residual_waits = false;
    }
    // Four panels go as two and two, since one alone waits for its own results.
    const int64_t left = (walk.columns - place.column + NNP_PANEL_WIDTH - 1) / NNP_PANEL_WIDTH;
    if (left == 1) {
      walk_strip<1>(walk, floats > 0, place, tiles);
    } else if (left == 2 || left == 4) {
      walk_strip<std::min(2, kWalkedPanels)>(walk, floats > 0, place, tiles);
    } else {
      walk_strip<kWalkedPanels>(walk, floats > 0, place, tiles);
    }
  }
}

}  // namespace nnplay::NNP_ISA

// The cost model that chooses between the direct algorithm and Winograd's tiles.
//
// A larger tile multiplies less, but wastes more over the edge of a small image, and has more
// filters to transform. The player asks it for each shape that it binds, and the converter where it
// weighs float32 against a compact type. Times are cycles of a Zen core; only their ratios matter.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <optional>

#include "schema/panels.h"
#include "schema/winograd.h"

namespace nnplay {

/// A convolution of one group.
struct ConvSizes {
  struct Axis {
    int64_t taps = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    /// In y.
    int64_t extent = 1;
  };

  int64_t batch = 1;
  Axis d;
  Axis h;
  Axis w;
  int64_t channels = 0;
  int64_t outputs = 0;
};

/// What a kernel set makes of a layer.
struct ConvMachine {
  /// The floats in a vector.
  int lanes = 8;
  /// The direct algorithm's arithmetic, over that of the plain sum of all taps.
  double direct_share = 1;
  /// The same for the weights that it reads.
  double weights_share = 1;
  /// Whether it can make filters in registers.
  bool fuses = false;
};

struct WinogradTile {
  winograd::Form h;
  winograd::Form w;

  bool operator==(const WinogradTile&) const = default;
  int64_t points() const { return int64_t{h.points()} * w.points(); }
};

/// Where a tile's transformed filters come from.
enum class Filters : uint8_t {
  /// The file.
  Stored,
  /// The plain weights, once in each run.
  Kept,
  /// The same, a few at a time for each block of tiles.
  Streamed,
  /// The same, in registers for each four tiles.
  Fused
};

struct WinogradPlan {
  WinogradTile tile;
  Filters filters;
};

namespace winograd {

/// No block has more.
inline constexpr int64_t kMostBlockTiles = 64;

/// A filter that is longer than its form is cut into pieces, which are filled up with zeros. If its
/// stride is longer than the form's too, the pieces are its phases.
struct Pieces {
  constexpr Pieces() = default;
  constexpr Pieces(const Form& form, const ConvSizes::Axis& axis)
      : count(form.stride < axis.stride ? axis.stride : (axis.taps + form.taps - 1) / form.taps),
        piece_step(form.stride < axis.stride ? 1 : form.taps),
        tap_step(axis.stride / form.stride) {}

  /// The window's tap that is tap i of a piece. Past the last, it counts a tile's inputs likewise.
  constexpr int64_t tap(int64_t piece, int64_t i) const {
    return piece * piece_step + i * tap_step;
  }

  int64_t count = 1;
  int64_t piece_step = 0;
  int64_t tap_step = 1;
};

/// Under a dilation, a tile's outputs are as far apart, and the tiles of all phases interleave.
constexpr int64_t tiles_along(const Form& form, const ConvSizes::Axis& axis) {
  const int64_t span = form.outputs * axis.dilation;
  return axis.extent / span * axis.dilation + std::min(axis.extent % span, axis.dilation);
}

constexpr bool fits(const Form& form, const ConvSizes::Axis& axis) {
  if (axis.dilation > 1 && axis.stride > 1) return false;
  if (form.taps == axis.taps && form.stride == axis.stride) return true;
  if (form.stride > 1 || form.outputs < 4 || form.taps >= axis.taps) return false;
  return axis.stride > 1 ? (axis.taps + axis.stride - 1) / axis.stride == form.taps
                         : form.taps >= 3;
}

/// Whether the tile fits, and its window is within the limits of winograd.h.
constexpr bool fits(const WinogradTile& tile, const ConvSizes& sizes) {
  const auto& [h, w] = tile;
  if (!fits(h, sizes.h) || !fits(w, sizes.w) || sizes.d.dilation != 1 ||
      std::max({sizes.d.taps, sizes.h.taps, sizes.w.taps}) > kMostWindowTaps) {
    return false;
  }
  const int64_t pixels = ((h.outputs - 1) * sizes.h.stride + sizes.h.taps) *
                         ((w.outputs - 1) * sizes.w.stride + sizes.w.taps);
  return pixels <= kMostTilePixels &&
         sizes.d.taps * sizes.h.taps * sizes.w.taps <= kMostWindowTaps &&
         sizes.d.taps * Pieces(h, sizes.h).count * Pieces(w, sizes.w).count <= kMostSegments;
}

}  // namespace winograd

class ConvCost {
 public:
  ConvCost(const ConvSizes& sizes, const ConvMachine& machine)
      : sizes_(sizes),
        machine_(machine),
        vectors_(double{NNP_PANEL_WIDTH} / machine.lanes),
        channels_(static_cast<double>(sizes.channels)),
        panels_(static_cast<double>(nnp_padded_columns(sizes.outputs)) / double{NNP_PANEL_WIDTH}),
        taps_(static_cast<double>(sizes.d.taps) * static_cast<double>(sizes.h.taps) *
              static_cast<double>(sizes.w.taps)) {}

  /// The fastest plan, unless the direct algorithm is about as fast.
  std::optional<WinogradPlan> best(const std::optional<WinogradTile>& stored = {}) const {
    Best best{kWorthwhile * direct()};
    if (stored) best.consider(*this, {*stored, Filters::Stored});
    for_each_tile([&](const WinogradTile& tile) {
      best.consider(*this, {tile, should_keep(tile) ? Filters::Kept : Filters::Streamed});
      if (can_fuse(tile)) best.consider(*this, {tile, Filters::Fused});
    });
    return best.plan;
  }

  /// The same, were any tile's filters in the file.
  std::optional<WinogradTile> best_stored_tile() const {
    Best best{kWorthwhile * direct()};
    for_each_tile([&](const WinogradTile& tile) { best.consider(*this, {tile, Filters::Stored}); });
    return best.plan ? std::optional(best.plan->tile) : std::nullopt;
  }

  /// The time of what `best` chooses without stored filters.
  double least() const {
    const std::optional<WinogradPlan> plan = best();
    return plan ? with(plan->tile, plan->filters) : direct();
  }

  double direct() const {
    // So few outputs are not padded, but each costs more.
    constexpr int64_t kThinOutputs = 4;
    constexpr double kThinSlowness = 1.5;
    const double pixels = tiles_of({winograd::kForms[0], winograd::kForms[0]});
    const double thin = sizes_.outputs <= kThinOutputs
                            ? kThinSlowness * static_cast<double>(sizes_.outputs) / 8
                            : 1;
    return beside_reading(machine_.direct_share * thin * product(pixels, taps_ * channels_),
                          machine_.weights_share * taps_ * channels_);
  }

  double with(const WinogradTile& tile, Filters filters) const {
    // To make a row of a panel's filters in a cache, and for a row of four tiles' fused points.
    constexpr double kFilterRow = 4.5;
    constexpr double kFusedRow = 21;
    const auto points = static_cast<double>(tile.points());
    const double tiles = tiles_of(tile);
    const double depth = depth_of(tile);
    const double weights = taps_ * channels_;
    const double around = tiles * transforms(tile);
    const double products = points * product(tiles, depth);
    const double making = kFilterRow * points * depth * panels_;
    switch (filters) {
      case Filters::Stored: return around + beside_reading(products, points * depth);
      case Filters::Kept: return around + products + beside_reading(2 * making, weights);
      case Filters::Streamed:
        return around + beside_reading(products + blocks_of(tile) * making, weights);
      case Filters::Fused: break;
    }
    const double rows = std::ceil(tiles / 4) * tile.h.points() * depth * panels_;
    return around + beside_reading(kFusedRow * (1.3 * vectors_ - 0.3) * rows, weights);
  }

  double tiles_of(const WinogradTile& tile) const {
    return static_cast<double>(sizes_.batch) * static_cast<double>(sizes_.d.extent) *
           static_cast<double>(winograd::tiles_along(tile.h, sizes_.h)) *
           static_cast<double>(winograd::tiles_along(tile.w, sizes_.w));
  }

  double filter_floats(const WinogradTile& tile) const {
    return static_cast<double>(tile.points()) * depth_of(tile) * panels_ * double{NNP_PANEL_WIDTH};
  }

  bool can_fuse(const WinogradTile& tile) const {
    constexpr int64_t kLeastChannels = 64;
    const auto& [h, w] = tile;
    return machine_.fuses && w == winograd::Form{4, 3, 1} && h.stride == 1 &&
           (h.taps == 1 || h.taps == 3) && taps_ == h.taps * w.taps &&
           sizes_.channels >= kLeastChannels && sizes_.outputs % winograd::kSlabColumns == 0;
  }

 private:
  /// Winograd's algorithm costs digits, so it must take no more than this of the direct time.
  static constexpr double kWorthwhile = 0.92;

  struct Best {
    double cycles;
    std::optional<WinogradPlan> plan;

    void consider(const ConvCost& cost, const WinogradPlan& other) {
      const double time = cost.with(other.tile, other.filters);
      if (time < cycles) *this = {time, other};
    }
  };

  template <class Visit>
  void for_each_tile(const Visit& visit) const {
    for (const winograd::Form& h : winograd::kForms) {
      if (!winograd::fits(h, sizes_.h)) continue;
      for (const winograd::Form& w : winograd::kForms) {
        if (winograd::fits({h, w}, sizes_)) visit(WinogradTile{h, w});
      }
    }
  }

  double blocks_of(const WinogradTile& tile) const {
    return std::ceil(tiles_of(tile) / winograd::kMostBlockTiles);
  }

  bool should_keep(const WinogradTile& tile) const {
    // They should stay in L3.
    constexpr double kMostFloats = 1100 * 1024;
    return blocks_of(tile) > 1 && filter_floats(tile) <= kMostFloats;
  }

  double pieces_of(const WinogradTile& tile) const {
    return static_cast<double>(winograd::Pieces(tile.h, sizes_.h).count *
                               winograd::Pieces(tile.w, sizes_.w).count);
  }

  /// Of each point's product.
  double depth_of(const WinogradTile& tile) const {
    return static_cast<double>(sizes_.d.taps) * pieces_of(tile) * channels_;
  }

  /// Of one tile's inputs and outputs.
  double transforms(const WinogradTile& tile) const {
    // For each vector that a pass makes, and for starting a pass.
    constexpr double kResult = 2;
    constexpr double kPass = 60;
    const auto& [h, w] = tile;
    const auto points = static_cast<double>(tile.points());
    const double rounds = h.points() > 1 ? 2 : 1;
    // A plane is transformed once for all the tiles that read it.
    const double inputs =
        pieces_of(tile) * static_cast<double>(std::min(sizes_.d.taps, sizes_.d.stride));
    const double rows = std::ceil(channels_ / double{NNP_PANEL_WIDTH});
    // In the second of two rounds, narrow inputs share vectors.
    const double second = (rounds - 1) * channels_ / double{NNP_PANEL_WIDTH};
    const double results =
        inputs * (rows + second) * points +
        panels_ * (points / 2 + h.outputs * ((rounds - 1) * w.points() + w.outputs));
    const double passes = inputs * (1 + rounds * rows / 4) + panels_ / 2 + 1;
    return kResult * (1 + vectors_) / 2 * results + kPass * passes;
  }

  double product(double rows, double depth) const {
    // Fewer rows wait for their own sums. To start and store a sum costs as much as so many terms.
    constexpr double kFullRows = 4;
    constexpr double kTermsPerSum = 6;
    return vectors_ / 2 * std::max(rows, kFullRows) * (depth + kTermsPerSum) * panels_;
  }

  /// So many rows of weights come from memory in each run, for the most part beside the rest.
  double beside_reading(double cycles, double rows) const {
    constexpr double kLine = 9;
    constexpr double kUnhidden = 0.25;
    const double reading = kLine * rows * panels_;
    return std::max(cycles, reading) + kUnhidden * std::min(cycles, reading);
  }

  ConvSizes sizes_;
  ConvMachine machine_;
  /// In a row of a panel.
  double vectors_;
  double channels_;
  double panels_;
  double taps_;
};

}  // namespace nnplay

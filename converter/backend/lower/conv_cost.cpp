// The cost model that chooses between the direct algorithm and the Winograd tiles.
//
// A larger tile multiplies less, but wastes more over the edge of a small image, and has more
// weights, all of which come from memory in each run. So early layers get large tiles and late ones
// small. Times are those of one AVX2 core; only their ratios matter.
#include <algorithm>
#include <cmath>

#include "converter/backend/lower/winograd.h"
#include "schema/panels.h"

namespace nnplay::converter {
namespace {

constexpr double kMultiplyNs = 0.022;
/// Starting and storing a sum costs as much as this many of its terms.
constexpr double kTermsPerSum = 6;
/// To read a weight from memory.
constexpr double kWeightNs = 0.2;
/// The part of the shorter of arithmetic and reading that the longer fails to hide.
constexpr double kUnhidden = 0.4;
/// For each float that one pass of a transform reads or writes.
constexpr double kTransformNs = 0.035;
/// To set up one line of a pass.
constexpr double kLineNs = 3;
/// The direct algorithm does not pad up to so many outputs, but each costs this much more.
constexpr int64_t kThinOutputs = 4;
constexpr double kThinSlowness = 1.5;
/// Winograd costs memory and digits, so it must take no more than this part of the direct time.
constexpr double kWorthwhile = 0.88;

double product_ns(double rows, double depth, int64_t outputs, double matrices) {
  const double columns = matrices * static_cast<double>(nnp_padded_columns(outputs));
  const double arithmetic = kMultiplyNs * rows * (depth + kTermsPerSum) * columns;
  const double reading = kWeightNs * depth * columns;
  return std::max(arithmetic, reading) + kUnhidden * std::min(arithmetic, reading);
}

double tiles_of(const ConvSizes& sizes, int height, int width) {
  return static_cast<double>(sizes.batch) * static_cast<double>(sizes.d.extent) *
         std::ceil(static_cast<double>(sizes.h.extent) / height) *
         std::ceil(static_cast<double>(sizes.w.extent) / width);
}

double direct_ns(const ConvSizes& sizes) {
  const auto depth =
      static_cast<double>(sizes.d.taps * sizes.h.taps * sizes.w.taps * sizes.channels);
  const double ns = product_ns(tiles_of(sizes, 1, 1), depth, sizes.outputs, 1);
  if (sizes.outputs > kThinOutputs) return ns;
  return ns * kThinSlowness * static_cast<double>(sizes.outputs) / int{NNP_HALF_PANEL_WIDTH};
}

double winograd_ns(const ConvSizes& sizes, const WinogradTile& tile) {
  const auto& [h, w] = tile;
  const auto points = static_cast<double>(tile.points());
  const auto channels = static_cast<double>(nnp_padded_columns(sizes.channels));
  const auto outputs = static_cast<double>(nnp_padded_columns(sizes.outputs));
  const double slabs = std::ceil(outputs / winograd::kSlabColumns);
  // A plane is transformed once for all the tiles that read it.
  const auto planes = static_cast<double>(std::min(sizes.d.taps, sizes.d.stride));
  const double floats = 4 * planes * points * channels +
                        (points + h.outputs * (2 * w.points() + w.outputs)) * outputs;
  const double lines = 2 * planes * (h.points() + w.points()) + slabs * (w.points() + h.outputs);
  const double tiles = tiles_of(sizes, h.outputs, w.outputs);
  return product_ns(tiles, static_cast<double>(sizes.d.taps * sizes.channels), sizes.outputs,
                    points) +
         tiles * (kTransformNs * floats + kLineNs * lines);
}

bool fits(const winograd::Form& form, const ConvSizes::Axis& axis) {
  return form.taps == axis.taps && form.stride == axis.stride;
}

}  // namespace

std::optional<WinogradTile> choose_winograd_tile(const ConvSizes& sizes) {
  std::optional<WinogradTile> best;
  double best_ns = kWorthwhile * direct_ns(sizes);
  for (const winograd::Form& h : winograd::kForms) {
    for (const winograd::Form& w : winograd::kForms) {
      const WinogradTile tile{h, w};
      if (!fits(h, sizes.h) || !fits(w, sizes.w)) continue;
      const double ns = winograd_ns(sizes, tile);
      if (ns >= best_ns) continue;
      best = tile;
      best_ns = ns;
    }
  }
  return best;
}

double conv_ns(const ConvSizes& sizes) {
  const std::optional<WinogradTile> tile = choose_winograd_tile(sizes);
  return tile ? winograd_ns(sizes, *tile) : direct_ns(sizes);
}

}  // namespace nnplay::converter

// Where `--backend auto` falls back to oneDNN. docs/backends.md has the measurements.
//
// A placed step brings in a large library and allocates as it runs, so oneDNN must save a fifth of
// the layer's time. It does so for the first layer of a network on volumes: with one channel, the
// direct algorithm's runs are so short that its table of them costs as much as the arithmetic.
#include <algorithm>

#include "converter/import/expansion/placement.h"
#include "converter/ir/graph/primitives.h"

namespace nnplay::converter {
namespace {

/// About half a millisecond. Of less, too little is saved.
constexpr double kFewestMultiplies = 1 << 24;
/// At stride 1, more outputs hide the table's cost.
constexpr int64_t kMostOutputs = 32;

}  // namespace

bool is_faster_on_onednn(const Node& layer) {
  const auto* conv = layer.as<Conv>();
  if (conv == nullptr || conv->window.size() != 3 || layer.input(kX).extent(1) != 1) return false;
  const Value y = layer.output();
  const bool few_outputs = at_most(y.extent(1), kMostOutputs);
  // Winograd's algorithm is faster for a longer window at stride 1.
  const auto gains = [&](const WindowAxis& axis) {
    return axis.dilation == 1 &&
           (axis.stride == 1 ? axis.taps == 3 && few_outputs : axis.stride == 2 && axis.taps >= 3);
  };
  double multiplies = 1;
  for (const WindowAxis& axis : conv->window) multiplies *= static_cast<double>(axis.taps);
  for (const Dim& extent : y.shape()) multiplies *= static_cast<double>(extent.typical());
  return std::ranges::all_of(conv->window, gains) && multiplies >= kFewestMultiplies;
}

}  // namespace nnplay::converter

// Takes the maximum of a large window in stages, since it does not matter how often a tap is met.
//
//   max_pool(x, 9 x 9)   =>   3 taps, then 3 taps that are 3 apart, down and then across
//
// So the work grows as the logarithm of the window. A long window over few channels that moves by
// more than one would leave most lanes idle, and becomes a reduction along each window instead.
#include <algorithm>
#include <utility>

#include "converter/passes/rewriting/rewrite.h"
#include "schema/panels.h"

namespace nnplay::converter {
namespace {

constexpr int64_t kStageTaps = 3;
constexpr int64_t kMostLastTaps = 5;
/// With fewer taps for each element that it reads, a window is faster as it is.
constexpr int64_t kFewestSplitTaps = 20;
constexpr int64_t kFewestReducedTaps = 16;

/// Along one axis, by the given window's stride and padding. If that rounds up, there may be one
/// window too many.
Value in_stages(Value x, int axis, WindowAxis given) {
  const auto stage = [&](const WindowAxis& along) {
    Window window(x.rank() - 2);
    window[axis] = along;
    x = pool(PoolOp::Max, x, window);
  };
  if (given.taps == 1) {
    if (!given.is_pointwise()) stage(given);
    return x;
  }
  if (given.round_up) given.pad_after += given.stride - 1;
  // A window at a border takes a call of its own, which only many channels repay.
  if (axis == x.rank() - 3 && at_most(x.extent(1), NNP_PANEL_WIDTH)) {
    x = pad(x, -1, given.pad_before, given.pad_after, lowest_like(x));
    given.pad_before = given.pad_after = 0;
  }
  // Each element of x stands for so many taps.
  for (int64_t covered = 1; covered < given.taps;) {
    // The last stage takes the fewest evenly spaced taps that finish the window.
    const int64_t left = given.taps - covered;
    int64_t gaps = (left + covered - 1) / covered;
    while (left % gaps != 0 && gaps < kMostLastTaps) ++gaps;
    const bool finishes = gaps < kMostLastTaps;
    const int64_t taps = finishes ? gaps + 1 : std::min(kStageTaps, given.taps / covered);
    const int64_t step = finishes ? left / gaps : covered;
    covered += (taps - 1) * step;
    stage({.taps = taps,
           .stride = covered == given.taps ? given.stride : 1,
           .dilation = step * given.dilation,
           .pad_before = std::exchange(given.pad_before, 0),
           .pad_after = std::exchange(given.pad_after, 0)});
  }
  return x;
}

Value split(const Node& node) {
  const auto* op = node.as<Pool>();
  if (op == nullptr || op->op != PoolOp::Max || !is_native(node)) return {};
  Value x = node.input(0);
  const Window& window = op->window;
  double taps = 1;
  for (const WindowAxis& axis : window) {
    if (axis.may_be_empty || axis.span() > INT32_MAX || axis.pad_before.min() < 0 ||
        axis.pad_after.min() < 0 || !at_most(max(axis.pad_before, axis.pad_after), axis.span())) {
      return {};
    }
    taps *= static_cast<double>(axis.taps) / static_cast<double>(axis.stride);
  }
  // A window far larger than x is clipped to it, which its padding would undo.
  for (size_t i = 0; i < window.size(); ++i) {
    if (window[i].span() > 4 * x.shape()[2 + i].typical()) return {};
  }
  if (taps >= kFewestSplitTaps) {
    for (int axis = 0; axis < std::ssize(window); ++axis) {
      x = in_stages(x, axis, window[axis]);
      if (window[axis].round_up) x = slice(x, 2 + axis, 0, node.output().extent(2 + axis));
    }
    return x;
  }
  const WindowAxis& last = window.back();
  if (last.taps < kFewestReducedTaps || last.stride == 1 || last.dilation > 1 ||
      !at_most(x.extent(1), 1)) {
    return {};
  }
  const Value windows = unfold(x, window, lowest_like(x));
  return reduce(ReduceOp::Max, windows, axes_from(x.rank(), windows.rank()), false);
}

}  // namespace

int64_t split_pools(Graph& graph) { return rewrite(graph, split); }

}  // namespace nnplay::converter

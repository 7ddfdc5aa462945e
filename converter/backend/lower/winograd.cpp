#include "converter/backend/lower/winograd.h"

#include <algorithm>

#include "converter/ir/graph/primitives.h"

namespace nnplay::converter {
namespace {

/// Narrow weights give way only where each serves so many pixels that the layer has few of a
/// network's weights, and gains most.
constexpr int64_t kPixelsWorthWidening = 400;

}  // namespace

ConvSizes typical_sizes(const Node& conv) {
  const Value y = conv.output();
  const Conv& op = *conv.as<Conv>();
  const auto typical = [&](int axis) { return std::max<int64_t>(y.extent(axis).typical(), 1); };
  ConvSizes sizes{.batch = typical(0),
                  .channels = conv.input(kWeights).extent(1).value(),
                  .outputs = conv.input(kWeights).extent(0).value() / op.groups};
  ConvSizes::Axis* const axes[] = {&sizes.w, &sizes.h, &sizes.d};
  for (int back = 0; back < std::ssize(op.window); ++back) {
    const WindowAxis& axis = op.window[op.window.size() - 1 - back];
    *axes[back] = {axis.taps, axis.stride, axis.dilation, typical(-1 - back)};
  }
  return sizes;
}

bool fits_winograd(const Node& node) {
  const auto* conv = node.as<Conv>();
  if (conv == nullptr || conv->groups != 1 || node.backend != schema::Backend::Native) return false;
  const Shape& weights = node.input(kWeights).shape();
  if (!is_static(weights) || element_count(weights) == 0) return false;
  const ConvSizes sizes = typical_sizes(node);
  return sizes.h.taps * sizes.w.taps > 1 &&
         std::ranges::any_of(winograd::kForms, [&](const winograd::Form& h) {
           return std::ranges::any_of(winograd::kForms, [&](const winograd::Form& w) {
             return winograd::fits({h, w}, sizes);
           });
         });
}

bool gains_by_winograd(const Node& node) {
  return fits_winograd(node) && ConvCost(typical_sizes(node), {}).best();
}

bool prefers_winograd_to_narrow(const Node& node) {
  if (!gains_by_winograd(node)) return false;
  const Value y = node.output();
  return element_count(part_of(y.shape(), 2, y.rank())).typical() >= kPixelsWorthWidening;
}

}  // namespace nnplay::converter

// Lets a convolution do its own padding.
//
//   conv(concat(zeros, x, zeros))   =>   conv(x, with more padding)
//
// The Concat, which is what a Pad comes to, is along a spatial axis. Poolings are left alone: their
// padding is not zeros. The Concat may also be of bytes, which are then dequantised.
#include <utility>

#include "converter/ir/builder/quantized.h"
#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {
namespace {

/// Takes one Concat of zeros off `x` and adds it to `window`, if x is one.
bool take_padding(Value& x, double zero, Window& window) {
  const auto* joint = x.made_by<Concat>();
  if (joint == nullptr || joint->axis < 2 || x.node->inputs().size() > 3) return false;
  WindowAxis axis = window[joint->axis - 2];
  Value inner;
  for (const Value part : x.node->inputs()) {
    if (uniform_value(part) == zero) {
      (inner ? axis.pad_after : axis.pad_before) += part.extent(joint->axis);
    } else if (std::exchange(inner, part)) {
      return false;
    }
  }
  if (!inner) return false;
  for (int other = 0; other < x.rank(); ++other) {
    if (other != joint->axis && inner.extent(other) != x.extent(other)) return false;
  }
  window[joint->axis - 2] = axis;
  x = inner;
  return true;
}

Value merge(Node& node) {
  if (!at_full_precision<Conv>(node)) return {};
  Conv conv = *node.as<Conv>();
  std::vector<Value> inputs = node.inputs();
  const std::optional<Coded> bytes = as_dequantized(inputs[kX]);
  Value x = bytes ? bytes->value : inputs[kX];
  const double zero = bytes ? bytes->params.zero : 0;
  // One for each axis.
  size_t taken = 0;
  while (taken < conv.window.size() && take_padding(x, zero, conv.window)) ++taken;
  if (taken == 0) return {};
  inputs[kX] = bytes ? dequantize(x, bytes->params) : x;
  return add_primitive(conv, inputs, node.output().type());
}

}  // namespace

int64_t merge_padding(Graph& graph) { return rewrite(graph, merge); }

}  // namespace nnplay::converter

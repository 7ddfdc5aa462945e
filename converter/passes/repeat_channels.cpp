// Makes a depthwise convolution of one that has a channel multiplier.
//
//   conv(x, groups = c)   =>   conv(x with each channel m times, groups = c * m)
//
// Each group takes one channel to m, and m is too few to fill the panel of a product.
#include "converter/passes/rewriting/rewrite.h"
#include "schema/panels.h"

namespace nnplay::converter {
namespace {

Value with_channels_repeated(Node& node) {
  const auto* conv = node.as<Conv>();
  if (conv == nullptr || conv->groups == 1) return {};
  const Value x = node.input(kX);
  const Dim& outputs = node.output().extent(1);
  if (x.extent(1) != conv->groups || !outputs.is_constant() || outputs.value() > INT32_MAX)
    return {};
  const int64_t multiplier = outputs.value() / conv->groups;
  if (multiplier < 2 || multiplier >= NNP_PANEL_WIDTH) return {};

  const Value single = unsqueeze(x, {2});
  Shape repeated = single.shape();
  repeated[2] = multiplier;
  std::vector<Value> inputs = node.inputs();
  inputs[kX] = merge_axes(broadcast_to(single, repeated), 1, 3);
  Conv depthwise = *conv;
  depthwise.groups = outputs.value();
  return add_primitive(depthwise, inputs, node.output().type());
}

}  // namespace

int64_t repeat_channels(Graph& graph) { return rewrite(graph, with_channels_repeated); }

}  // namespace nnplay::converter

// Lets a dense layer read an image as it lies in memory, by reordering its weights instead.
//
//   matmul(flatten(image), w)   =>   matmul(flatten(channels_last(image)), w reordered)
//
// The image must come from a convolution or pooling, and the weights be constant and the layer's
// own.
#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {
namespace {

Value reorder(Node& node) {
  if (!at_full_precision<MatMul>(node) || !node.input(kX).made_by<Reshape>()) return {};
  const Value flat = node.input(kX);
  const Value weights = node.input(kWeights);
  const Value image = flat.node->input(0);
  if (!lies_channels_last(image) || image.rank() < 3 || !has_one_use(flat) || weights.rank() != 2 ||
      !is_own_constant(weights)) {
    return {};
  }
  const Dim& channels = image.extent(1);
  const Dim pixels = element_count(part_of(image.shape(), 2, image.rank()));
  if (channels == 1 || pixels == 1 || channels * pixels != weights.extent(0)) return {};

  std::vector<Value> inputs = node.inputs();
  inputs[kX] = reshape(move_axis(image, 1, -1), flat.shape());
  inputs[kWeights] = merge_axes(swap_axes(split_axis(weights, 0, {channels, pixels}), 0, 1), 0, 2);
  return add_primitive(node.op(), inputs, node.output().type());
}

}  // namespace

int64_t flatten_channels_last(Graph& graph) { return rewrite(graph, reorder); }

}  // namespace nnplay::converter

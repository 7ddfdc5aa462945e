// Makes one grouped (or depthwise) convolution of one for each part of the channels.
//
//   concat(conv(x[0:k], w0), conv(x[k:2k], w1), ..)   =>   conv(x, concat(w0, w1, ..), groups)
//
// The slices are adjacent, in order and equally wide, and they and the Concat are on the channel
// axis. The convolutions differ only in the values of their constant weights and biases, and have
// no residual or other consumer.
#include <algorithm>

#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {
namespace {

bool is_branch(Value part) {
  if (!at_full_precision<Conv>(*part.node) || !has_one_use(part)) return false;
  const Node& conv = *part.node;
  const auto* channels = conv.input(kX).made_by<Slice>();
  return channels != nullptr && channels->axis == 1 && channels->step == 1 &&
         is_constant(conv.input(kWeights)) && !conv.input(kResidual) &&
         (!conv.input(kBias) || is_constant(conv.input(kBias)));
}

Value group(Node& node) {
  const std::vector<Value>& parts = node.inputs();
  if (!node.as<Concat>() || node.as<Concat>()->axis != 1 ||
      !std::all_of(parts.begin(), parts.end(), is_branch)) {
    return {};
  }
  const Node& first = *parts[0].node;
  const Value whole = first.input(kX).node->input(0);
  const Dim start = first.input(kX).made_by<Slice>()->start;
  const Dim width = first.input(kX).extent(1);
  std::vector<Value> weights;
  std::vector<Value> biases;
  for (const Value part : parts) {
    const Node& conv = *part.node;
    const Value x = conv.input(kX);
    if (conv.op() != first.op() || conv.backend != first.backend || x.node->input(0) != whole ||
        x.extent(1) != width || x.made_by<Slice>()->start != start + width * std::ssize(weights) ||
        conv.input(kWeights).shape() != first.input(kWeights).shape()) {
      return {};
    }
    weights.push_back(conv.input(kWeights));
    biases.push_back(conv.input(kBias) ? conv.input(kBias)
                                       : broadcast_to(scalar_like(x, 0.0), {part.extent(1)}));
  }
  Conv grouped = *first.as<Conv>();
  grouped.groups *= std::ssize(parts);
  const Value x = slice(whole, 1, start, width * std::ssize(parts));
  return add_primitive(grouped, {x, concat(weights, 0), concat(biases, 0)}, node.output().type());
}

}  // namespace

int64_t group_convolutions(Graph& graph) { return rewrite(graph, group); }

}  // namespace nnplay::converter

// Computes once what the graph computes twice, and stores equal constants once.
//
//   a = f(x), b = f(x)   =>   a = b = f(x)
//
// The op, the back end, the inputs and the outputs' types must all be equal. Nodes with subgraphs
// are left alone.
#include <algorithm>
#include <string_view>
#include <unordered_map>

#include "converter/ir/graph/primitives.h"

namespace nnplay::converter {
namespace {

size_t hash_of(const Node& node) {
  size_t hash = std::hash<std::string_view>()(node.op().name());
  const auto mix = [&](size_t value) { hash = hash * 1'000'003 + value; };
  for (const Value input : node.inputs()) mix(ValueHash()(input));
  for (const Dim& extent : node.output().shape()) mix(extent.hash());
  if (const auto* slice = node.as<Slice>()) mix(slice->start.hash());
  if (const auto* dims = node.as<Dims>()) {
    for (const Dim& value : dims->values) mix(value.hash());
  }
  if (const auto* constant = node.as<Constant>()) mix(constant->tensor.hash());
  return hash;
}

bool are_alike(const Node& x, const Node& y) {
  if (x.inputs() != y.inputs() || x.output_count() != y.output_count()) return false;
  for (int i = 0; i < x.output_count(); ++i) {
    if (x.output(i).type() != y.output(i).type()) return false;
  }
  return x.op() == y.op() && x.backend == y.backend;
}

}  // namespace

int64_t merge_common_nodes(Graph& graph) {
  int64_t merged = 0;
  std::unordered_map<size_t, std::vector<Node*>> seen;
  for (Node* node : graph.nodes()) {
    if (node->output_count() == 0 || !node->subgraphs.empty()) continue;
    std::vector<Node*>& candidates = seen[hash_of(*node)];
    const auto first = std::find_if(candidates.begin(), candidates.end(),
                                    [&](const Node* other) { return are_alike(*node, *other); });
    if (first == candidates.end()) {
      candidates.push_back(node);
      continue;
    }
    for (const Value output : node->outputs()) {
      graph.replace_uses(output, (*first)->output(output.index));
    }
    graph.prune(*node);
    ++merged;
  }
  return merged;
}

}  // namespace nnplay::converter

// Leaves only the CodedWeights that some step reads as narrow panels.
//
//   gather(coded table)   =>   (gather(codes) - gather(zeros)) * gather(scales)
//   any others            =>   the float32 constant that they stand for
//
// The first is for a table that nothing but Gathers read, whose rows are better left in one piece.
// Whatever the second makes constant is folded too.
#include <algorithm>
#include <unordered_set>

#include "converter/ir/builder/narrow_tensor.h"
#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {
namespace {

bool is_scalar(Value parameter) { return !parameter || element_count(parameter.shape()) == 1; }

bool can_gather_codes(const Use& use) {
  if (!use.node->as<Gather>() || use.input != 0) return false;
  const Node& table = *use.node->input(0).node;
  if (table.input(CodedWeights::kRowScales)) return false;
  return (is_scalar(table.input(CodedWeights::kScales)) &&
          is_scalar(table.input(CodedWeights::kZeros))) ||
         (table.as<CodedWeights>()->block == 1 && is_row_lookup(*use.node));
}

Value gather_codes(Node& node) {
  const Value table = node.input(0);
  if (!node.as<Gather>() || !table.made_by<CodedWeights>() ||
      !std::ranges::all_of(table.uses(), can_gather_codes)) {
    return {};
  }
  const Value indices = node.input(1);
  const auto gathered = [&](Value parameter) {
    if (is_scalar(parameter)) return reshape(parameter, {});
    if (parameter.extent(0) == 1) return squeeze(parameter, {0});
    Shape shape = node.output().shape();
    shape.back() = parameter.extent(1);
    return gather(parameter, slice(indices, -2, 0, shape.back()), node.as<Gather>()->indexing,
                  shape);
  };
  const Value codes = table.node->input(CodedWeights::kCodes);
  Value rows =
      cast(add_primitive(node.op(), {codes, indices}, {codes.element(), node.output().shape()}),
           ElementType::F32);
  if (const Value zeros = table.node->input(CodedWeights::kZeros)) rows = rows - gathered(zeros);
  const Value scales = table.node->input(CodedWeights::kScales);
  return scales ? rows * gathered(scales) : rows;
}

bool is_read_narrow(Value weights) {
  std::vector<Use> uses = weights.uses();
  while (!uses.empty()) {
    const Use use = uses.back();
    uses.pop_back();
    if (takes_narrow(use)) return true;
    if (!is_view(*use.node)) continue;
    const std::vector<Use>& further = use.node->output().uses();
    uses.insert(uses.end(), further.begin(), further.end());
  }
  return false;
}

int64_t fold_others(Graph& graph) {
  std::unordered_set<const Node*> folded;
  const auto fold = [&](Node& node) -> Value {
    if (node.as<CodedWeights>()) {
      if (is_read_narrow(node.output())) return {};
      return constant(graph, NarrowTensor::of(node).widened());
    }
    const auto is_known = [](Value input) { return !input || is_constant(input); };
    const auto is_new = [&](Value input) {
      return input && folded.contains(under_views(input).node);
    };
    if (folded.empty() || !node.subgraphs.empty() ||
        !std::ranges::all_of(node.inputs(), is_known) ||
        std::ranges::none_of(node.inputs(), is_new)) {
      return {};
    }
    const Value result = add_primitive(node.op(), node.inputs(), node.output().type());
    return result.made_by<Constant>() ? result : Value{};
  };
  return rewrite(graph, [&](Node& node) {
    const Value result = fold(node);
    if (result) folded.insert(result.node);
    return result;
  });
}

}  // namespace

int64_t decode_weights(Graph& graph) {
  int64_t count = rewrite(graph, gather_codes);
  count += fold_others(graph);
  for (const Node* node : graph.nodes()) {
    for (const auto& subgraph : node->subgraphs) count += decode_weights(*subgraph);
  }
  return count;
}

}  // namespace nnplay::converter

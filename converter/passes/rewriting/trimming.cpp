// Finds the nodes that work position by position along an axis, and copies them for fewer
// positions. Axes are counted from the end here, as broadcasting aligns them.
#include "converter/passes/rewriting/trimming.h"

#include <algorithm>

#include "converter/ir/graph/quantized_primitives.h"

namespace nnplay::converter {
namespace {

constexpr int kRowAxis = -2;

struct Part {
  int axis;
  Dim start;
  Dim count;
  Dim step;
};

bool varies_along(Value x, int axis) { return x && x.rank() >= -axis && x.extent(axis) != 1; }

/// Whether the input is needed only at the positions at which the node's result is.
bool follows(const Node& node, size_t input, int axis) {
  if (node.as<Conv>() || (node.as<MatMul>() && input != kX && input != kResidual)) return false;
  return varies_along(node.input(input), axis);
}

/// The convolution with less padding after, if that is all it takes to give just the part.
std::optional<Conv> shortened(const Node& node, const Part& part) {
  Conv conv = *node.as<Conv>();
  const int spatial = static_cast<int>(conv.window.size()) + part.axis;
  if (spatial < 0 || part.start != 0 || part.step != 1 || !at_most(1, part.count)) return {};
  WindowAxis& axis = conv.window[spatial];
  axis.pad_after = (part.count - 1) * axis.stride + axis.span() - axis.pad_before -
                   node.input(kX).extent(part.axis);
  if (!at_most(0, axis.pad_after)) return {};
  return conv;
}

bool can_trim(const Node& node, const Part& part) {
  // An extent that may or may not be 1 at run time can be neither sliced nor left.
  const auto lines_up = [&](Value x) {
    return !varies_along(x, part.axis) || x.extent(part.axis) == node.output().extent(part.axis);
  };
  if (at_full_precision<Conv>(node)) return !node.input(kResidual) && shortened(node, part);
  if (at_full_precision<MatMul>(node)) {
    const Value weights = node.input(kWeights);
    return part.axis == kRowAxis && lines_up(node.input(kResidual)) &&
           (is_constant(weights) || under_views(weights).made_by<CodedWeights>());
  }
  if (const auto* reduce = node.as<Reduce>()) {
    return std::ranges::count(reduce->axes, node.output().rank() + part.axis) == 0;
  }
  if (!node.as<Elementwise>() && !(node.as<Norm>() && part.axis <= kRowAxis)) return false;
  return std::ranges::all_of(node.inputs(), lines_up);
}

/// The nodes that can be trimmed because all their consumers are. Each comes after its consumers.
std::vector<Node*> nodes_serving(Value x, const Part& part) {
  if (!varies_along(x, part.axis) || !can_trim(*x.node, part)) return {};
  std::vector<Node*> nodes = {x.node};
  ValueMap<size_t> trimmed_uses;
  for (size_t next = 0; next < nodes.size(); ++next) {
    const Node& node = *nodes[next];
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Value input = node.input(i);
      if (follows(node, i, part.axis) && ++trimmed_uses[input] == input.uses().size() &&
          can_trim(*input.node, part)) {
        nodes.push_back(input.node);
      }
    }
  }
  return nodes;
}

}  // namespace

Value Trimming::part_of(Value x, const Slice& part, const Dim& count) {
  const Part wanted{part.axis - x.rank(), part.start, count, part.step};
  const std::vector<Node*> nodes = nodes_serving(x, wanted);
  const auto is_layer = [](const Node* node) { return as_layer(*node) != nullptr; };
  if (std::ranges::none_of(nodes, is_layer)) return {};

  ValueMap<Value> parts;
  for (auto each = nodes.rbegin(); each != nodes.rend(); ++each) {
    const Node& node = **each;
    std::vector<Value> inputs = node.inputs();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!follows(node, i, wanted.axis)) continue;
      Value& known = parts[inputs[i]];
      if (!known) known = slice(inputs[i], wanted.axis, part.start, count, part.step);
      inputs[i] = known;
    }
    TensorType type = node.output().type();
    type.shape.end()[wanted.axis] = count;
    const std::optional<Conv> conv = node.as<Conv>() ? shortened(node, wanted) : std::nullopt;
    parts[node.output()] = copy(node, conv ? Op(*conv) : node.op(), inputs, type);
  }
  return parts[x];
}

Value Trimming::copy(const Node& original, const Op& op, const std::vector<Value>& inputs,
                     const TensorType& type) {
  const Value made = add_primitive(op, inputs, type);
  const auto earlier = originals_.find(original.output().node);
  originals_[made.node] =
      earlier != originals_.end() ? earlier->second : Original{original.origins, original.backend};
  return made;
}

void Trimming::restore_origins() {
  for (auto& [node, original] : originals_) {
    node->origins = std::move(original.origins);
    node->backend = original.backend;
  }
  originals_.clear();
}

}  // namespace nnplay::converter

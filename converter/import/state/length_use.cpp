#include "converter/import/state/length_use.h"

#include <algorithm>

#include "converter/import/state/axes.h"
#include "converter/ir/builder/builder.h"
#include "converter/ir/graph/control_primitives.h"
#include "converter/ir/graph/sequence_primitives.h"
#include "converter/ir/graph/state_primitives.h"

namespace nnplay::converter {
namespace {

/// The Dims, other than its shapes, that decide a node's results. A Check decides none.
std::vector<Dim> parameters_of(const Node& node) {
  if (const auto* op = node.as<Dims>()) return op->values;
  if (const auto* op = node.as<Slice>()) return {op->start, op->step};
  if (const auto* op = node.as<Windows>()) return {op->step, op->dilation};
  if (const auto* op = node.as<If>()) return {op->condition};
  if (const auto* op = node.as<Loop>()) return {op->enters, op->repeats};
  if (const auto* op = node.as<Attention>()) return {op->first_position.value_or(0)};
  std::vector<Dim> pads;
  if (const Window* window = window_of(node)) {
    for (const WindowAxis& axis : *window)
      pads.insert(pads.end(), {axis.pad_before, axis.pad_after});
  }
  return pads;
}

bool any_mentions(const std::vector<Dim>& dims, const std::vector<Dim>& sizes) {
  return std::ranges::any_of(dims, [&](const Dim& dim) { return mentions(dim, sizes); });
}

/// As `mentions`, but for the shapes of the node's own outputs.
bool computes_with(const Node& node, const std::vector<Dim>& sizes) {
  const auto is_inside = [&](const std::shared_ptr<Graph>& graph) {
    return std::ranges::any_of(graph->nodes(), [&](const Node* x) { return mentions(*x, sizes); });
  };
  return any_mentions(parameters_of(node), sizes) || std::ranges::any_of(node.subgraphs, is_inside);
}

class Search {
 public:
  Search(const Graph& graph, const std::vector<InputAxis>& time, Memories memories)
      : graph_(graph), memories_(memories), flow_(follow_time(graph, time, memories)) {
    for (const InputAxis& axis : time) lengths_.push_back(axis.extent());
  }

  const Node* run() {
    bool is_past_culprit = false;
    for (const Node* node : graph_.nodes()) {
      if (node->as<WriteState>()) continue;
      if (!is_left_to_histories(*node) &&
          (computes_with(*node, lengths_) || works_along_length(*node))) {
        return node;
      }
      is_past_culprit |= node == flow_.culprit;
      if (is_past_culprit && is_reached(*node)) {
        for (const Value y : node->outputs()) lost_.insert(y);
      }
    }
    for (const Value output : graph_.sink().inputs()) {
      if (!adds_up(output)) return output.node;
    }
    return nullptr;
  }

 private:
  bool is_reached(const Node& node) const {
    return std::ranges::any_of(
        node.inputs(), [&](Value x) { return flow_.places.contains(x) || lost_.contains(x); });
  }

  bool is_left_to_histories(const Node& node) const {
    if (memories_ != Memories::Histories || !is_reached(node)) return false;
    for (const Value x : node.inputs()) {
      const std::optional<TimeAxis> time = flow_.place_in(x);
      for (int axis = 0; x && axis < x.rank(); ++axis) {
        const bool may_be_time =
            lost_.contains(x) ? mentions(x.extent(axis), lengths_) : time && time->axis == axis;
        if (may_be_time && (x == node.input(0) || node.as<Concat>()) && moves_along(node, axis)) {
          return true;
        }
      }
    }
    return false;
  }

  /// The axes of x whose extents depend on the length, though the sequence does not lie along them.
  std::vector<int> stretched_axes(Value x) const {
    if (!x || lost_.contains(x)) return {};
    const std::optional<TimeAxis> time = flow_.place_in(x);
    std::vector<int> axes;
    for (int axis = 0; axis < x.rank(); ++axis) {
      Dim extent = x.extent(axis);
      if (time && time->axis == axis) extent = exact_div(extent, time->length).value_or(1);
      if (mentions(extent, lengths_)) axes.push_back(axis);
    }
    return axes;
  }

  /// Whether the node sums, picks or otherwise mixes along such an axis.
  bool works_along_length(const Node& node) const {
    if (node.output_count() == 0 || node.as<Reshape>()) return false;
    if (is_view(node) && uniform_value(node.output())) return false;
    for (int input = 0; input < std::ssize(node.inputs()); ++input) {
      for (const int axis : stretched_axes(node.input(input))) {
        if (!axis_after(node, input, axis)) return true;
      }
    }
    return false;
  }

  /// Whether the pieces of an output, laid end to end, are the whole as far as the length goes.
  bool adds_up(Value output) const {
    const std::vector<int> axes = stretched_axes(output);
    if (axes.empty()) return true;
    if (axes.size() > 1 || flow_.place_in(output)) return false;
    return is_same_along(output, axes[0]) && std::ranges::any_of(lengths_, [&](const Dim& length) {
             const std::optional<Dim> each = exact_div(output.extent(axes[0]), length);
             return each && !mentions(*each, lengths_);
           });
  }

  const Graph& graph_;
  Memories memories_;
  TimeFlow flow_;
  std::vector<Dim> lengths_;
  /// What is made from the sequence after a node that time cannot be followed through.
  ValueSet lost_;
};

}  // namespace

const Node* find_use_of_length(const Graph& graph, const std::vector<InputAxis>& time,
                               Memories memories) {
  return Search(graph, time, memories).run();
}

bool mentions(const Dim& dim, const std::vector<Dim>& sizes) {
  const std::vector<const Symbol*> symbols = dim.symbols();
  return std::ranges::any_of(sizes, [&](const Dim& size) {
    return std::ranges::find_first_of(symbols, size.symbols(), {}, &Symbol::id, &Symbol::id) !=
           symbols.end();
  });
}

bool mentions(const Node& node, const std::vector<Dim>& sizes) {
  return computes_with(node, sizes) || std::ranges::any_of(node.outputs(), [&](Value y) {
           return any_mentions(y.shape(), sizes);
         });
}

}  // namespace nnplay::converter

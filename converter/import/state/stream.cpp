#include "converter/import/state/stream.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "converter/import/state/length_use.h"
#include "converter/import/state/pairs.h"
#include "converter/import/state/time_flow.h"
#include "converter/ir/builder/builder.h"
#include "converter/ir/graph/sequence_primitives.h"

namespace nnplay::converter {
namespace {

const Dim& steps_of(const Node* layer) { return layer->output().extent(1); }

std::vector<Node*> recurrent_layers(const Graph& graph) {
  std::vector<Node*> layers = graph.nodes();
  std::erase_if(layers, [](const Node* node) { return node->as<Recurrent>() == nullptr; });
  return layers;
}

[[noreturn]] void refuse_node(const Node& node, std::string_view fault) {
  refuse(
      "--stream: node \"{}\" would give another answer in pieces, as {}; cut the graph before it "
      "with --outputs, or export the model with its memory as inputs and outputs, for --state",
      node.first_origin(), fault);
}

std::string name_of(const InputAxis& at) {
  return fmt::format("axis {} of \"{}\"", at.axis, at.input.node->output_name(at.input.index));
}

// ---- Which axis is time ----

std::vector<InputAxis> long_axes(const Graph& graph) {
  std::vector<InputAxis> axes;
  for (const Value input : graph.source().outputs()) {
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (input.extent(axis) != 1) axes.push_back({input, axis});
    }
  }
  return axes;
}

/// Axes of the inputs that turn out to be one, as those of a signal and its mask do.
struct Candidate {
  std::vector<InputAxis> axes;
  TimeFlow flow;
  bool drives_a_layer = false;

  bool is_dynamic() const {
    return std::ranges::any_of(axes,
                               [](const InputAxis& at) { return !at.extent().is_constant(); });
  }

  bool meets(const Candidate& other) const {
    // Past a fault, the axes of one input can seem to meet.
    const auto same_input = [](const InputAxis& x, const InputAxis& y) {
      return x.input == y.input;
    };
    if (std::ranges::find_first_of(axes, other.axes, same_input) != axes.end()) {
      return false;
    }
    return std::ranges::any_of(flow.places, [&](const auto& entry) {
      const std::optional<TimeAxis> place = other.flow.place_in(entry.first);
      return place && place->axis == entry.second.axis && place->inner == entry.second.inner;
    });
  }
};

/// Those along which a layer steps.
std::vector<Candidate> candidates_for_time(const Graph& graph, const std::vector<Node*>& layers) {
  std::vector<Candidate> candidates;
  for (const InputAxis& axis : long_axes(graph)) {
    Candidate added{{axis}, follow_time(graph, {axis})};
    added.drives_a_layer = std::ranges::any_of(layers, [&](const Node* layer) {
      return added.flow.drives(*layer) || depends_on(steps_of(layer), axis);
    });
    std::erase_if(candidates, [&](const Candidate& other) {
      if (!added.meets(other)) return false;
      added.axes.insert(added.axes.begin(), other.axes.begin(), other.axes.end());
      added.flow.places.insert(other.flow.places.begin(), other.flow.places.end());
      added.drives_a_layer |= other.drives_a_layer;
      return true;
    });
    candidates.push_back(std::move(added));
  }
  std::erase_if(candidates, [](const Candidate& each) { return !each.drives_a_layer; });
  return candidates;
}

/// For a model whose layers all take a fixed number of steps. A dynamic axis that is no batch is
/// then likely to be the real time, which the layers would not remember.
void refuse_unused_length(const Graph& graph) {
  for (const InputAxis& axis : long_axes(graph)) {
    if (axis.extent().is_constant() || axis.extent().typical() == 1) continue;
    refuse(
        "--stream: {} is dynamic, but no recurrent layer steps along it; if it is not time, fix it "
        "with --shape or --dim",
        name_of(axis));
  }
}

/// Whether the input of some layer has nothing of this axis.
bool is_lost_to(const std::vector<Node*>& layers, const InputAxis& axis) {
  return std::ranges::any_of(layers, [&](const Node* layer) {
    return !depends_on(element_count(layer->input(Recurrent::kX).shape()), axis);
  });
}

/// A layer may take one step because a dynamic time axis was sliced or summed away before it. A
/// batch axis, by contrast, reaches every layer.
void refuse_lost_length(const Graph& graph, const std::vector<Node*>& layers) {
  for (const InputAxis& axis : long_axes(graph)) {
    if (axis.extent().is_constant()) continue;
    const TimeFlow flow = follow_time(graph, {axis});
    if (flow.culprit != nullptr && is_lost_to(layers, axis)) refuse_node(*flow.culprit, flow.fault);
  }
}

/// What a fixed axis of the inputs turns out to be when it is made dynamic.
struct Probe {
  bool is_time = false;
  /// Null if it may be fed in pieces. The graph keeps it alive.
  const Node* culprit = nullptr;
  std::string fault;
  std::shared_ptr<Graph> graph;
};

Probe probe_axis(const InputAxis& fixed, const std::vector<Node*>& layers,
                 const FreeAxis& free_axis) {
  const auto [graph, by_option] =
      free_axis(fixed.input.node->output_name(fixed.input.index), fixed.axis);
  if (graph == nullptr) return {};
  remove_dead_nodes(*graph);
  const std::vector<Node*> freed_layers = recurrent_layers(*graph);
  if (freed_layers.size() != layers.size()) return {};
  const InputAxis axis{graph->source().output(fixed.input.index), fixed.axis};
  const TimeFlow flow = follow_time(*graph, {axis});

  bool is_time = false;
  bool becomes_the_step = false;
  for (size_t i = 0; i < layers.size(); ++i) {
    if (steps_of(layers[i]) != 1) continue;
    is_time |= depends_on(steps_of(freed_layers[i]), axis);
    becomes_the_step |= flow.drives(*freed_layers[i]);
  }
  // The samples or features that a model itself declares for one frame are meant to be mixed.
  const bool may_be_a_frame = !by_option && fixed.extent() != 1;
  if (flow.culprit == nullptr) return {is_time && !may_be_a_frame};
  const Node& culprit = *flow.culprit;
  if (is_time && may_be_a_frame) return {};
  const bool is_wrong = is_time ? by_option || mixes_moments(culprit)
                                : averages(culprit) && is_lost_to(freed_layers, axis) &&
                                      (becomes_the_step || !may_be_a_frame);
  return {is_time, is_wrong ? &culprit : nullptr, flow.fault, graph};
}

/// For a model whose layers take one step, where a node that looks across a fixed time axis may
/// have been folded away. Each fixed axis is made dynamic in turn. It is time if the layers would
/// then take more steps; if no axis does that, one that is averaged away before the layers is time.
void refuse_hidden_length(const Graph& graph, const std::vector<Node*>& layers,
                          const FreeAxis& free_axis) {
  bool has_time = false;
  Probe averaged;
  for (const Value input : graph.source().outputs()) {
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (!input.extent(axis).is_constant()) continue;
      Probe probe = probe_axis({input, axis}, layers, free_axis);
      if (probe.is_time && probe.culprit != nullptr) refuse_node(*probe.culprit, probe.fault);
      has_time |= probe.is_time;
      if (averaged.culprit == nullptr) averaged = std::move(probe);
    }
  }
  if (!has_time && averaged.culprit != nullptr) refuse_node(*averaged.culprit, averaged.fault);
}

/// Adds the axes of other inputs that have the name of one of these, though they may never meet it.
std::vector<InputAxis> with_namesakes(std::vector<InputAxis> time, const Graph& graph,
                                      const Interface& interface) {
  const auto label_of = [&](const InputAxis& at) {
    const std::vector<std::string>& names = interface.inputs[at.input.index].axis_names;
    return at.axis < std::ssize(names) ? names[at.axis] : "";
  };
  for (const InputAxis& axis : long_axes(graph)) {
    const std::string label = label_of(axis);
    if (!label.empty() && std::ranges::count(time, label, label_of) > 0 &&
        std::ranges::count(time, axis.input, &InputAxis::input) == 0) {
      time.push_back(axis);
    }
  }
  return time;
}

/// `time` is of any expansion of the same model.
void refuse_use_of_length(const Graph& graph, std::vector<InputAxis> time) {
  for (InputAxis& at : time) at.input = graph.source().output(at.input.index);
  if (const Node* node = find_use_of_length(graph, time)) {
    refuse_node(*node, "it depends on the sequence's length");
  }
}

/// A fixed length is folded into constants, so its uses show only where it is dynamic: as the model
/// declares it, or else in a copy that frees it.
void refuse_use_of_fixed_length(const Graph& declared, const std::vector<InputAxis>& time,
                                const FreeAxis& free_axis) {
  refuse_use_of_length(declared, time);
  for (const InputAxis& at : time) {
    if (!declared.source().output(at.input.index).extent(at.axis).is_constant()) continue;
    const FreedAxis freed = free_axis(at.input.node->output_name(at.input.index), at.axis);
    if (freed.graph == nullptr) continue;
    remove_dead_nodes(*freed.graph);
    refuse_use_of_length(*freed.graph, time);
  }
}

/// For each recurrent layer of `whole`, whether it steps through time.
std::vector<bool> find_layers_in_time(const Graph& graph, const Interface& interface,
                                      const Graph& whole, const Graph& declared,
                                      const FreeAxis& free_axis) {
  const std::vector<Node*> layers = recurrent_layers(whole);
  const auto marked = [&](const auto& test) {
    std::vector<bool> marks;
    std::ranges::transform(layers, std::back_inserter(marks), test);
    return marks;
  };
  const auto is_fixed = [](const Node* layer) { return steps_of(layer).is_constant(); };
  const auto takes_one_step = [](const Node* layer) { return steps_of(layer) == 1; };
  const bool fixed = std::ranges::all_of(layers, is_fixed);
  if (fixed) refuse_unused_length(graph);

  // A model that takes one frame has no time to follow, and its longer layers run within it.
  if (fixed && std::ranges::any_of(layers, takes_one_step)) {
    refuse_lost_length(whole, layers);
    for (const Node* node : whole.nodes()) {
      if (pads_for_the_past(*node)) refuse_node(*node, "it reads padding for the earlier frames");
    }
    refuse_hidden_length(whole, layers, free_axis);
    return marked(takes_one_step);
  }

  std::vector<Candidate> candidates = candidates_for_time(whole, layers);
  if (!fixed) std::erase_if(candidates, [](const Candidate& each) { return !each.is_dynamic(); });
  if (candidates.empty()) refuse_node(*layers[0], "its steps are not an axis of an input");
  if (candidates.size() > 1) {
    refuse(
        "--stream: recurrent layers step along both {} and {}; say which is time by leaving only "
        "that one dynamic, with --shape",
        name_of(candidates[0].axes[0]), name_of(candidates[1].axes[0]));
  }
  const std::vector<InputAxis> time = with_namesakes(candidates[0].axes, whole, interface);
  const TimeFlow flow = follow_time(whole, time);
  if (flow.culprit != nullptr) refuse_node(*flow.culprit, flow.fault);
  refuse_use_of_length(whole, time);
  refuse_use_of_fixed_length(declared, time, free_axis);
  return marked([&](const Node* layer) { return flow.drives(*layer); });
}

// ---- Giving a layer its states ----

Shape with_dynamic_axes_at_one(Shape shape) {
  std::ranges::replace_if(shape, [](const Dim& extent) { return !extent.is_constant(); }, 1);
  return shape;
}

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

/// If `x` is a constant that is repeated along its dynamic axes, that constant.
Value constant_part(Value x, int depth = 0) {
  constexpr int kMostViews = 32;
  if (is_constant(x)) return x;
  if (depth == kMostViews) return {};
  const Node& node = *x.node;
  const Value part = is_view(node) ? constant_part(node.input(0), depth + 1) : Value{};
  if (!part) return {};
  const Shape shape = with_dynamic_axes_at_one(x.shape());
  if (node.as<Broadcast>()) return broadcast_to(part, shape);
  if (const auto* op = node.as<Transpose>()) {
    return transpose(part, {op->permutation.begin(), op->permutation.end()});
  }
  if (const auto* op = node.as<Slice>()) {
    if (!is_static({op->start, op->step, node.input(0).extent(op->axis), x.extent(op->axis)})) {
      return {};
    }
    return slice(part, op->axis, op->start, shape[op->axis], op->step);
  }
  const bool keeps_axes = without_ones(x.shape()) == without_ones(node.input(0).shape());
  return node.as<Reshape>() && keeps_axes ? reshape(part, shape) : Value{};
}

std::optional<Tensor> first_state(Value x) {
  if (const std::optional<double> number = uniform_value(x)) {
    return Tensor::of_reals({*number}).reshaped({});
  }
  const Value part = constant_part(x);
  return part ? tensor_of(part) : std::nullopt;
}

/// Whether `x` depends on one of the graph's first `count` states.
bool comes_from_state(Value x, int count) {
  std::vector<const Node*> pending = {x.node};
  std::set<const Node*> seen;
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (!seen.insert(node).second) continue;
    if (const auto* state = node->as<ReadState>(); state && state->index < count) return true;
    for (const Value input : node->inputs()) {
      if (input) pending.push_back(input.node);
    }
  }
  return false;
}

void check_layer(const Node& layer) {
  if (std::ranges::any_of(layer.as<Recurrent>()->directions, &Recurrent::Direction::backwards)) {
    refuse_node(layer, "it runs backwards through time");
  }
  if (layer.input(Recurrent::kLengths)) refuse_node(layer, "it takes the sequences' lengths");
  if (layer.output(1).extent(1).from_data()) refuse_node(layer, "its batch depends on the data");
}

[[noreturn]] void refuse_first_state(const Node& layer) {
  refuse_node(layer, layer.output(1).extent(1).is_constant()
                         ? "its first state is neither a constant nor kept by --state"
                         : "its first state is neither kept by --state nor a constant that suits "
                           "any batch (--dim fixes the batch)");
}

/// `output` is 1 for h and 2 for c. `paired` is how many states --state has made.
void keep_state(Graph& graph, Node& layer, int output, int paired) {
  const int input = Recurrent::kFirstH + output - 1;
  const Value given = layer.input(input);
  const Value next = layer.output(output);
  graph.cursor = {&layer, layer.origins};
  ReadState op{static_cast<int>(state_nodes<ReadState>(graph).size()),
               layer.origins[0] + (output == 1 ? ".h" : ".c"),
               {"", "batch", ""},
               next.shape()};
  if (given) {
    op.first = first_state(given);
    if (!op.first && comes_from_state(given, paired)) return;
    if (!op.first) refuse_first_state(layer);
    if (uniform_value(given) == 0.0) op.first.reset();
  }
  for (Dim& extent : op.stored) {
    if (!extent.is_constant()) extent = graph.add_symbol({.name = op.name + "'s size", .min = 0});
  }
  const Value old = add_state(graph, op, given ? given.type() : next.type());
  graph.update_edge({&layer, input}, old);
  graph.cursor.before = &graph.sink();
  write_state(old, next);
}

}  // namespace

void keep_recurrent_states(Graph& graph, const Interface& interface, const Variants& variants,
                           std::vector<std::string>& notices) {
  const auto& [whole, declared, free_axis] = variants;
  for (Graph* each : {&graph, &whole, &declared}) remove_dead_nodes(*each);
  const std::vector<Node*> layers = recurrent_layers(graph);
  std::vector<bool> in_time;
  if (!layers.empty()) {
    const bool alike = recurrent_layers(whole).size() == layers.size();
    in_time = find_layers_in_time(graph, interface, alike ? whole : graph, declared, free_axis);
  }
  if (std::ranges::count(in_time, true) == 0) {
    refuse(
        "--stream: no RNN, GRU or LSTM of the model steps through time, outside of branches and "
        "loops; if the model passes its own memory in and out, use --state");
  }
  const int paired = static_cast<int>(state_nodes<ReadState>(graph).size());
  for (size_t i = 0; i < layers.size(); ++i) {
    if (!in_time[i]) {
      notices.push_back(fmt::format(
          "--stream: node \"{}\" keeps no state, as its steps are taken to lie within a frame; if "
          "they are time, leave only that axis dynamic, with --shape",
          layers[i]->origins[0]));
      continue;
    }
    check_layer(*layers[i]);
    for (int output = 1; output < layers[i]->output_count(); ++output) {
      keep_state(graph, *layers[i], output, paired);
    }
  }
  graph.cursor = {&graph.sink(), {}};
}

}  // namespace nnplay::converter

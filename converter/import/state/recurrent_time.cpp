#include "converter/import/state/recurrent_time.h"

#include <algorithm>
#include <iterator>

#include "converter/import/state/time_candidates.h"
#include "converter/ir/builder/builder.h"
#include "converter/ir/graph/sequence_primitives.h"

namespace nnplay::converter {
namespace {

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

}  // namespace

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
  std::erase_if(candidates, [&](const Candidate& each) {
    return !each.drives_a_layer || (!fixed && !each.is_dynamic());
  });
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

}  // namespace nnplay::converter

#include "converter/import/state/stream.h"

#include <algorithm>
#include <iterator>

#include "converter/import/state/axes.h"
#include "converter/import/state/causal.h"
#include "converter/import/state/length_use.h"
#include "converter/import/state/recurrent_states.h"
#include "converter/import/state/time_flow.h"
#include "converter/ir/builder/builder.h"
#include "converter/ir/graph/sequence_primitives.h"
#include "converter/ir/graph/state_primitives.h"
#include "nnplay/converter.hpp"

namespace nnplay::converter {
namespace {

const Dim& steps_of(const Node* layer) { return layer->output().extent(1); }
bool takes_one_step(const Node* layer) { return steps_of(layer) == 1; }

std::vector<Node*> recurrent_layers(const Graph& graph) {
  std::vector<Node*> layers = graph.nodes();
  std::erase_if(layers, [](const Node* node) { return node->as<Recurrent>() == nullptr; });
  return layers;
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
std::vector<InputAxis> same_axes_of(const Graph& graph, std::vector<InputAxis> time) {
  for (InputAxis& at : time) at.input = graph.source().output(at.input.index);
  return time;
}

void refuse_use_of_length(const Graph& graph, const std::vector<InputAxis>& time,
                          Memories memories = Memories::RecurrentStates) {
  if (const Node* node = find_use_of_length(graph, same_axes_of(graph, time), memories)) {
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

// ---- Models with windows along time ----

/// Whether a node of this kind slides, slices or pads along the candidate.
template <class Test>
bool moves_along_it(const Graph& graph, const Candidate& candidate, const Test& is_of_kind) {
  return std::ranges::any_of(graph.nodes(), [&](const Node* node) {
    return is_of_kind(*node) && std::ranges::any_of(node->inputs(), [&](Value x) {
             const std::optional<TimeAxis> place = candidate.flow.place_in(x);
             return place && (x == node->input(0) || node->as<Concat>()) &&
                    moves_along(*node, place->axis);
           });
  });
}

/// The axes of `declared` that are time, if layers need their past along them. Of those that
/// windows slide along, it is the one that is still dynamic, or else that the model declares so.
std::vector<InputAxis> find_time_of_windows(const Graph& graph, const Graph& declared) {
  const std::vector<Node*> layers = recurrent_layers(declared);
  std::vector<Candidate> candidates = candidates_for_time(declared, layers);
  std::erase_if(candidates, [&](const Candidate& each) {
    return !moves_along_it(declared, each, [&](const Node& node) {
      return each.drives_a_layer || window_of(node) || node.as<Windows>();
    });
  });
  const auto prefer = [&](const auto& test) {
    if (std::ranges::none_of(candidates, test)) return false;
    std::erase_if(candidates, [&](const Candidate& each) { return !test(each); });
    return true;
  };
  const auto is_dynamic_in_graph = [&](const InputAxis& at) {
    return !graph.source().output(at.input.index).extent(at.axis).is_constant();
  };
  prefer(
      [&](const Candidate& each) { return std::ranges::any_of(each.axes, is_dynamic_in_graph); });
  const bool dynamic = prefer([](const Candidate& each) { return each.is_dynamic(); });
  const bool drives = prefer([](const Candidate& each) { return each.drives_a_layer; });
  // A fixed axis is more likely to lie within a frame, if anything else could be time.
  const auto may_be_time = [](const InputAxis& at) {
    return !at.extent().is_constant() && at.extent().typical() != 1;
  };
  const bool has_rival = layers.empty() ? std::ranges::any_of(long_axes(declared), may_be_time)
                                        : !drives || std::ranges::any_of(layers, takes_one_step);
  if (candidates.empty() || (!dynamic && has_rival)) return {};
  if (candidates.size() > 1) {
    refuse(
        "--stream: layers slide along both {} and {}; say which is time by leaving only that one "
        "dynamic, with --shape or in the export",
        name_of(candidates[0].axes[0]), name_of(candidates[1].axes[0]));
  }
  return candidates[0].axes;
}

std::shared_ptr<Graph> lengthened(const Lengthen& lengthen, const std::vector<InputAxis>& time,
                                  int64_t least) {
  try {
    std::shared_ptr<Graph> graph = lengthen(time, least);
    remove_dead_nodes(*graph);
    return graph;
  } catch (const ConvertError& error) {
    refuse(
        "--stream: the model does not take long sequences along {}; export it with a dynamic "
        "length, and with nothing that is fixed to one. It fails so: {}",
        name_of(time[0]), error.what());
  }
}

BlockGraph with_histories(const Graph& graph, const std::vector<InputAxis>& time,
                          const Lengthen& lengthen) {
  const std::shared_ptr<Graph> whole = lengthened(lengthen, time, kLongSequence);
  const std::vector<InputAxis> long_time = same_axes_of(*whole, time);
  const TimeFlow flow = follow_time(*whole, long_time, Memories::Histories);
  if (flow.culprit != nullptr) refuse_node(*flow.culprit, flow.fault);
  refuse_use_of_length(*whole, time, Memories::Histories);
  // A branch on the length, or a table that is sliced to it, is folded away in a long sequence.
  refuse_use_of_length(*lengthened(lengthen, time, 1), time, Memories::Histories);

  std::vector<Dim> blocks;
  for (const InputAxis& at : same_axes_of(graph, time)) blocks.push_back(at.extent());
  return in_blocks(*whole, long_time, flow, blocks);
}

/// Marks the layers that keep a state. It needs no histories, and refuses a model that would.
BlockGraph without_histories(const std::shared_ptr<Graph>& graph, const Interface& interface,
                             const Variants& variants) {
  BlockGraph result{graph};
  const std::vector<Node*> layers = recurrent_layers(*graph);
  if (!layers.empty()) {
    const bool alike = recurrent_layers(variants.whole).size() == layers.size();
    const std::vector<bool> in_time = find_layers_in_time(
        *graph, interface, alike ? variants.whole : *graph, variants.declared, variants.free_axis);
    for (size_t i = 0; i < layers.size(); ++i) {
      if (in_time[i]) result.layers_in_time.push_back(layers[i]);
    }
  }
  if (result.layers_in_time.empty()) {
    refuse(
        "--stream: no RNN, GRU or LSTM of the model steps through time, and no convolution or "
        "pooling slides along it, outside of branches and loops; if the model passes its own "
        "memory "
        "in and out, use --state");
  }
  return result;
}

int state_count(const Graph& graph) {
  return static_cast<int>(state_nodes<ReadState>(graph).size());
}

std::shared_ptr<Graph> with_recurrent_states(const BlockGraph& result, int paired,
                                             std::vector<std::string>& notices) {
  for (const Node* layer : recurrent_layers(*result.graph)) {
    if (std::ranges::count(result.layers_in_time, layer) > 0) continue;
    notices.push_back(fmt::format(
        "--stream: node \"{}\" keeps no state, as its steps are taken to lie within a frame; if "
        "they are time, leave only that axis dynamic, with --shape",
        layer->origins[0]));
  }
  keep_recurrent_states(*result.graph, result.layers_in_time, paired);
  return result.graph;
}

}  // namespace

std::shared_ptr<Graph> as_stream(const std::shared_ptr<Graph>& graph, const Interface& interface,
                                 const Variants& variants, std::vector<std::string>& notices) {
  for (Graph* each : {graph.get(), &variants.whole, &variants.declared}) remove_dead_nodes(*each);
  BlockGraph result;
  // The windows of a recurrent model may lie within its frames, so that reading is tried first.
  try {
    result = without_histories(graph, interface, variants);
  } catch (const ConvertError&) {
    auto rebuilt =
        as_stream_of_windows(*graph, variants.declared, interface, variants.lengthen, notices);
    if (rebuilt == nullptr) throw;
    return rebuilt;
  }
  return with_recurrent_states(result, state_count(*graph), notices);
}

std::shared_ptr<Graph> as_stream_of_windows(const Graph& blocks, Graph& declared,
                                            const Interface& interface, const Lengthen& lengthen,
                                            std::vector<std::string>& notices) {
  remove_dead_nodes(declared);
  const std::vector<InputAxis> time = find_time_of_windows(blocks, declared);
  if (time.empty()) return nullptr;
  const BlockGraph result =
      with_histories(blocks, with_namesakes(time, declared, interface), lengthen);
  if (time[0].extent().is_constant()) {
    notices.push_back(fmt::format(
        "--stream: time is taken to be {}, so each run is the next part of one sequence",
        name_of(time[0])));
  }
  return with_recurrent_states(result, state_count(blocks), notices);
}

}  // namespace nnplay::converter

#include "converter/import/state/time_candidates.h"

#include <algorithm>

#include "converter/import/state/length_use.h"
#include "converter/ir/builder/builder.h"
#include "converter/ir/graph/sequence_primitives.h"

namespace nnplay::converter {
namespace {

bool meet(const Candidate& one, const Candidate& other) {
  // Past a fault, the axes of one input can seem to meet.
  const auto same_input = [](const InputAxis& x, const InputAxis& y) { return x.input == y.input; };
  if (std::ranges::find_first_of(one.axes, other.axes, same_input) != one.axes.end()) {
    return false;
  }
  return std::ranges::any_of(one.flow.places, [&](const auto& entry) {
    const std::optional<TimeAxis> place = other.flow.place_in(entry.first);
    return place && place->axis == entry.second.axis && place->inner == entry.second.inner;
  });
}

}  // namespace

bool Candidate::is_dynamic() const {
  return std::ranges::any_of(axes, [](const InputAxis& at) { return !at.extent().is_constant(); });
}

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

std::vector<InputAxis> long_axes(const Graph& graph) {
  std::vector<InputAxis> axes;
  for (const Value input : graph.source().outputs()) {
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (input.extent(axis) != 1) axes.push_back({input, axis});
    }
  }
  return axes;
}

std::vector<Candidate> candidates_for_time(const Graph& graph, const std::vector<Node*>& layers) {
  std::vector<Candidate> candidates;
  for (const InputAxis& axis : long_axes(graph)) {
    Candidate added{{axis}, follow_time(graph, {axis})};
    added.drives_a_layer = std::ranges::any_of(layers, [&](const Node* layer) {
      return added.flow.drives(*layer) || depends_on(steps_of(layer), axis);
    });
    std::erase_if(candidates, [&](const Candidate& other) {
      if (!meet(added, other)) return false;
      added.axes.insert(added.axes.begin(), other.axes.begin(), other.axes.end());
      added.flow.places.insert(other.flow.places.begin(), other.flow.places.end());
      added.drives_a_layer |= other.drives_a_layer;
      return true;
    });
    candidates.push_back(std::move(added));
  }
  return candidates;
}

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

std::vector<InputAxis> same_axes_of(const Graph& graph, std::vector<InputAxis> time) {
  for (InputAxis& at : time) at.input = graph.source().output(at.input.index);
  return time;
}

void refuse_use_of_length(const Graph& graph, const std::vector<InputAxis>& time,
                          Memories memories) {
  if (const Node* node = find_use_of_length(graph, same_axes_of(graph, time), memories)) {
    refuse_node(*node, "it depends on the sequence's length");
  }
}

}  // namespace nnplay::converter

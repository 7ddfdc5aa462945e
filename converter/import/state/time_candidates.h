// The axes of the inputs that might be time, for the searches that choose among them.
#pragma once

#include <string>
#include <vector>

#include "converter/import/state/time_flow.h"
#include "converter/ir/program/interface.h"

namespace nnplay::converter {

/// Axes of the inputs that turn out to be one, as those of a signal and its mask do.
struct Candidate {
  std::vector<InputAxis> axes;
  TimeFlow flow;
  bool drives_a_layer = false;

  bool is_dynamic() const;
};

std::vector<Node*> recurrent_layers(const Graph& graph);
const Dim& steps_of(const Node* layer);
bool takes_one_step(const Node* layer);

/// As messages say it.
std::string name_of(const InputAxis& at);
/// The axes of the inputs that are not fixed at 1.
std::vector<InputAxis> long_axes(const Graph& graph);
/// `layers` are the graph's recurrent ones.
std::vector<Candidate> candidates_for_time(const Graph& graph, const std::vector<Node*>& layers);

/// Adds the axes of other inputs that have the name of one of these, though they may never meet it.
std::vector<InputAxis> with_namesakes(std::vector<InputAxis> time, const Graph& graph,
                                      const Interface& interface);

/// In these two, `time` is of any expansion of the same model.
std::vector<InputAxis> same_axes_of(const Graph& graph, std::vector<InputAxis> time);
void refuse_use_of_length(const Graph& graph, const std::vector<InputAxis>& time,
                          Memories memories = Memories::RecurrentStates);

}  // namespace nnplay::converter

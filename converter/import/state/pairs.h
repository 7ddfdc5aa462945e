// --state: an input and an output of the ONNX model that become one state.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "converter/import/onnx/model.h"
#include "converter/ir/graph/state_primitives.h"
#include "converter/ir/program/interface.h"
#include "nnplay/converter.hpp"

namespace nnplay::converter {

/// The dynamic axes of states that are tied to the inputs' sizes, as a batch is: from the id of the
/// axis's symbol to that size.
using Ties = std::map<int, Dim>;

bool is_state(const ConvertOptions& options, const std::string& input);

/// Adds the ReadState at the cursor.
Value add_state(Graph& graph, ReadState op, const TensorType& type);
/// Keeps `next` as the new value of the state `old`, and checks that it fits.
void write_state(Value old, Value next);

/// Adds the state for an input of the model, all of whose dynamic axes are symbols.
Value add_state_input(Graph& graph, const Port& port, TensorType type,
                      const ConvertOptions& options, const Ties& ties);
/// Writes `value` to the states that follow this output, and says whether there are any.
bool add_state_output(Value value, const std::string& output, const ConvertOptions& options);

/// Decides the states' dynamic axes in a graph that was expanded with no ties. Those that grow are
/// left out. Refuses an axis that neither grows nor follows the inputs.
Ties find_ties(const Graph& graph, const Interface& interface, const ConvertOptions& options);

/// The inputs and outputs that look like a state's two ends, by their names and shapes.
std::vector<StatePair> likely_states(const OnnxModel& model);

}  // namespace nnplay::converter

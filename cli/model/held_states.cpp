#include "cli/model/held_states.h"

#include <algorithm>

#include "converter/user_input/elements.h"

namespace nnplay::cli {

HeldStates::HeldStates(const Model& model, const std::vector<TensorView>& inputs,
                       std::map<std::string, int64_t> dims) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (size_t axis = 0; axis < inputs[i].rank(); ++axis) {
      const std::string name = model.input(i).axis_names[axis];
      if (!name.empty()) dims.emplace(name, inputs[i].shape()[axis]);
    }
  }
  for (size_t i = 0; i < model.state_count(); ++i) {
    const nnp_port& port = model.state(i);
    if (std::count(port.shape, port.shape + port.rank, -1) == 0) continue;
    SavedState zeros{port.type, {port.min_shape, port.min_shape + port.rank}, {}};
    for (uint32_t axis = 0; axis < port.rank; ++axis) {
      const auto dim = dims.find(port.axis_names[axis]);
      if (port.shape[axis] < 0 && dim != dims.end()) zeros.shape[axis] = dim->second;
    }
    zeros.data.resize(dense_bytes(zeros.type, zeros.shape));
    states_.emplace_back(i, std::move(zeros));
  }
}

void HeldStates::restore(Player& player) const {
  for (const auto& [index, zeros] : states_) player.restore_state(index, zeros.view());
}

}  // namespace nnplay::cli

// Keeping a model's growing states at one size while it is timed.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "nnplay/nnplay.hpp"

namespace nnplay::cli {

/// Zeros for each state that has a dynamic axis.
class HeldStates {
 public:
  /// An axis has the size that `dims` gives its name, or else that of an input's axis of that name,
  /// or else its least.
  HeldStates(const Model& model, const std::vector<TensorView>& inputs,
             std::map<std::string, int64_t> dims);

  void restore(Player& player) const;

 private:
  std::vector<std::pair<size_t, SavedState>> states_;
};

}  // namespace nnplay::cli

// One run of a player for Python: it lets go of the GIL, and writes into the arrays that it
// returns.
#pragma once

#include <span>

#include "python/core/output_arrays.h"

namespace nnplay::python {

struct Cancellation {
  int32_t flag = 0;
};

/// What is kept with a player between runs. It then holds no Python object.
class Playing {
 public:
  Playing(Player& player, size_t output_count) : player_(player), arrays_(player, output_count) {}

  /// Returns the outputs of these numbers. `into` is None, or has an array or None for each.
  nb::list run(std::span<const TensorView> inputs, std::span<const size_t> outputs, nb::handle into,
               const Cancellation* cancellation, nnp_run_options options = {});

  void trim() { arrays_.trim(); }

 private:
  void play(std::span<const TensorView> inputs, nnp_run_options options);

  Player& player_;
  OutputArrays arrays_;
  bool last_was_brief_ = false;
  size_t last_elements_ = 0;
};

/// The numbers of the outputs in `names`, which is None or empty for all `count`. `known` has them
/// by name, and `find` refuses any other.
void choose_outputs(nb::handle names, const nb::dict& known, size_t count, const auto& find,
                    std::vector<size_t>& chosen) {
  chosen.clear();
  if (nb::isinstance<nb::str>(names)) throw nb::type_error("expected a list of outputs' names");
  if (!names.is_none()) {
    for (const nb::handle name : names) {
      PyObject* index = PyDict_GetItem(known.ptr(), name.ptr());
      chosen.push_back(index != nullptr ? PyLong_AsSize_t(index) : find(name));
    }
  }
  if (!chosen.empty()) return;
  for (size_t i = 0; i < count; ++i) chosen.push_back(i);
}

}  // namespace nnplay::python

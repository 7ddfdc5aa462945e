#include "python/core/playing.h"

#include "python/core/gil.h"

namespace nnplay::python {

nb::list Playing::run(std::span<const TensorView> inputs, std::span<const size_t> outputs,
                      nb::handle into, const Cancellation* cancellation, nnp_run_options options) {
  const auto forget = [](OutputArrays* arrays) { arrays->forget(); };
  const std::unique_ptr<OutputArrays, decltype(forget)> forgotten_afterwards(&arrays_);
  for (size_t i = 0; i < outputs.size(); ++i) {
    arrays_.want(outputs[i], into.is_none() ? nb::object(nb::none()) : nb::object(into[i]));
  }
  options.cancel = cancellation != nullptr ? &cancellation->flag : nullptr;
  play(inputs, options);
  nb::list results;
  for (const size_t index : outputs) results.append(arrays_.take(index));
  return results;
}

void Playing::play(std::span<const TensorView> inputs, nnp_run_options options) {
  size_t elements = 0;
  for (const TensorView& view : inputs) elements += view.elements();

  Gil gil;
  // Keeps the GIL if the last run was brief and this one is no larger. If that guess is wrong,
  // `attend` releases it after the first step.
  if (!last_was_brief_ || elements > last_elements_) gil.release();
  options.stop_context = &gil;
  options.should_stop = [](void* context) -> int32_t {
    return static_cast<Gil*>(context)->attend();
  };
  options.place_context = &arrays_;
  options.place_output = [](void* context, uint32_t index) {
    return static_cast<OutputArrays*>(context)->place(index);
  };
  try {
    player_.run(inputs, options);
  } catch (const Error&) {
    gil.rethrow_interruption();
    throw;
  }
  gil.rethrow_interruption();
  last_was_brief_ = gil.elapsed() < Gil::kBrief;
  last_elements_ = elements;
}

}  // namespace nnplay::python

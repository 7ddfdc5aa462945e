// Run, in its three forms.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cstring>
#include <memory_resource>
#include <thread>

#include "ort_api/memory.h"
#include "ort_api/options.h"
#include "ort_api/session.h"
#include "ort_api/value.h"

struct OrtIoBinding {
  struct Bound {
    std::string name;
    /// An output without one gets a new tensor in each run.
    std::optional<OrtValue> value;
  };

  const OrtSession* session;
  /// In the order in which they were first bound.
  std::vector<Bound> inputs;
  std::vector<Bound> outputs;
  /// Of the last run, which a run that takes the binding as const must leave here too.
  mutable std::vector<OrtValue> results;
};

namespace nnplay::ort {
namespace {

using Names = std::span<const char* const>;

/// Fewer bytes are copied sooner than the player is given room for them.
constexpr size_t kFewestPlacedBytes = 16 << 10;

bool is_alike(const TensorView& a, const TensorView& b) {
  return a.type() == b.type() && std::ranges::equal(a.shape(), b.shape());
}

std::string described(const TensorView& tensor) {
  return fmt::format("{}[{}]", nnp_type_name(tensor.type()), fmt::join(tensor.shape(), ", "));
}

/// Brings a run's outputs into the client's tensors, or into new ones where it has given none.
class Delivery {
 public:
  Delivery(const session::Run& run, std::span<const session::Port> ports,
           std::span<const size_t> wanted, OrtValue** outputs, std::pmr::memory_resource* memory)
      : run_(run),
        ports_(ports),
        wanted_(wanted),
        outputs_(outputs),
        made_(wanted.size(), memory) {}

  /// For nnp_run_options.place_output.
  static void* place(void* context, uint32_t index) noexcept {
    Delivery& self = *static_cast<Delivery*>(context);
    if (nnp_player_output(self.run_.seat().player.get(), index)->byte_size < kFewestPlacedBytes) {
      return nullptr;
    }
    try {
      for (size_t i = 0; i < self.wanted_.size(); ++i) {
        if (self.run_.output(self.wanted_[i]) != index) continue;
        const OrtValue& target = self.target(i);
        // Positions in a list are checked before a client may read by them.
        return !target.labels && is_alike(target.tensor, self.result(i)) ? target.data() : nullptr;
      }
    } catch (const std::exception&) {
      // NOLINT(bugprone-empty-catch): `finish` fails the same way, and can say so
    }
    return nullptr;
  }

  /// The client gets all its new tensors, or none.
  void finish() {
    for (size_t i = 0; i < wanted_.size(); ++i) check_target(i);
    for (size_t i = 0; i < wanted_.size(); ++i) {
      const std::span<const std::byte> bytes = result(i).bytes();
      void* data = target(i).data();
      if (data != bytes.data() && !bytes.empty()) std::memmove(data, bytes.data(), bytes.size());
      if (made_[i]) outputs_[i] = made_[i].release();
    }
  }

 private:
  TensorView result(size_t i) const { return run_.seat().player.output(run_.output(wanted_[i])); }

  void check_target(size_t i) {
    const session::Port& port = ports_[wanted_[i]];
    if (target(i).labels != port.labels) {
      reject(
          fmt::format(R"(output "{}" is given a value of another kind; leave it null)", port.name));
    }
    if (port.labels) check_labels(*port.labels, result(i), port.name);
    if (!is_alike(target(i).tensor, result(i))) {
      reject(fmt::format(R"(output "{}" is {}, but is given a tensor of {})", port.name,
                         described(result(i)), described(target(i).tensor)));
    }
  }

  const OrtValue& target(size_t i) {
    if (outputs_[i] != nullptr) return *outputs_[i];
    if (!made_[i]) {
      const TensorView tensor = result(i);
      made_[i] = std::make_unique<OrtValue>(make_tensor(tensor.type(), tensor.shape()));
      made_[i]->labels = ports_[wanted_[i]].labels;
    }
    return *made_[i];
  }

  const session::Run& run_;
  std::span<const session::Port> ports_;
  std::span<const size_t> wanted_;
  OrtValue** outputs_;
  std::pmr::vector<std::unique_ptr<OrtValue>> made_;
};

const char* checked_name(const char* name) {
  if (name == nullptr) reject("the name of an input or output is null");
  return name;
}

void run_session(OrtSession& session, const OrtRunOptions* options, Names input_names,
                 const OrtValue* const* inputs, Names output_names, OrtValue** outputs) {
  if (output_names.empty()) reject("a run must ask for an output");
  // Allocating these few lists would show beside a tiny model.
  std::array<std::byte, 4096> stack;
  std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());

  std::pmr::vector<TensorView> feeds(session.description().feed_count(), &memory);
  for (size_t i = 0; i < input_names.size(); ++i) {
    const size_t index = session.feed_index(checked_name(input_names[i]));
    if (inputs[i] != nullptr) feeds[index] = numbers_in(inputs[i]).tensor;
  }
  std::pmr::vector<size_t> wanted(output_names.size(), &memory);
  for (size_t i = 0; i < wanted.size(); ++i) {
    wanted[i] = session.output_index(checked_name(output_names[i]));
  }

  const session::Run run(session, feeds, wanted);
  Delivery delivery(run, session.description().outputs, wanted, outputs, &memory);
  run.seat().player.run(run.seat().inputs,
                        {.cancel = options != nullptr ? &options->terminates : nullptr,
                         .place_output = Delivery::place,
                         .place_context = &delivery});
  delivery.finish();
}

/// The client keeps all that it passes until the callback.
void run_async(OrtSession* session, const OrtRunOptions* options, const char* const* input_names,
               const OrtValue* const* inputs, size_t input_count, const char* const* output_names,
               size_t output_count, OrtValue** outputs, RunAsyncCallbackFn done, void* context) {
  std::thread([=] {
    OrtStatus* status = nullptr;
    try {
      run_session(*session, options, {input_names, input_count}, inputs,
                  {output_names, output_count}, outputs);
    } catch (...) {
      status = status_of_current_exception();
    }
    done(context, outputs, status == nullptr ? output_count : 0, status);
  }).detach();
}

// ---- Bindings ----

void set_bound(std::vector<OrtIoBinding::Bound>& list, const char* name,
               std::optional<OrtValue> value) {
  auto known = std::ranges::find(list, name, &OrtIoBinding::Bound::name);
  (known != list.end() ? *known : list.emplace_back()) = {name, std::move(value)};
}

void bind_output(OrtIoBinding& binding, const char* name, std::optional<OrtValue> value) {
  binding.session->output_index(checked_name(name));
  set_bound(binding.outputs, name, std::move(value));
}

/// The names, and the values or null.
auto unzip(const std::vector<OrtIoBinding::Bound>& list) {
  std::pair<std::vector<const char*>, std::vector<OrtValue*>> lists;
  for (const auto& [name, value] : list) {
    lists.first.push_back(name.c_str());
    lists.second.push_back(value ? const_cast<OrtValue*>(&*value) : nullptr);
  }
  return lists;
}

void run_bound(OrtSession& session, const OrtRunOptions* options, const OrtIoBinding& binding) {
  const auto [input_names, inputs] = unzip(binding.inputs);
  auto [output_names, outputs] = unzip(binding.outputs);
  binding.results.clear();
  binding.results.reserve(outputs.size());
  run_session(session, options, input_names, inputs.data(), output_names, outputs.data());
  for (size_t i = 0; i < outputs.size(); ++i) {
    binding.results.push_back(*outputs[i]);
    if (!binding.outputs[i].value) delete outputs[i];
  }
}

void add_bindings(OrtApi& api) {
  using Binding = OrtIoBinding;
  implement(api.CreateIoBinding,
            [](OrtSession* session, Binding** out) { *out = new Binding{session}; });
  release_by_delete(api.ReleaseIoBinding);
  implement(api.BindInput, [](Binding* binding, const char* name, const OrtValue* value) {
    binding->session->feed_index(checked_name(name));
    set_bound(binding->inputs, name, *value);
  });
  implement(api.BindOutput, [](Binding* binding, const char* name, const OrtValue* value) {
    bind_output(*binding, name, *value);
  });
  implement(api.BindOutputToDevice, [](Binding* binding, const char* name, const OrtMemoryInfo*) {
    bind_output(*binding, name, std::nullopt);
  });
  implement(api.ClearBoundInputs, [](Binding* binding) { binding->inputs.clear(); });
  implement(api.ClearBoundOutputs, [](Binding* binding) {
    binding->outputs.clear();
    binding->results.clear();
  });
  accept(api.SynchronizeBoundInputs, api.SynchronizeBoundOutputs);
  implement(api.RunWithBinding,
            [](OrtSession* session, const OrtRunOptions* options, const Binding* binding) {
              run_bound(*session, options, *binding);
            });

  implement(api.GetBoundOutputNames, [](const Binding* binding, OrtAllocator* allocator,
                                        char** text, size_t** lengths, size_t* count) {
    std::string joined;
    std::vector<size_t> sizes;
    for (const Binding::Bound& output : binding->outputs) {
      joined += output.name;
      sizes.push_back(output.name.size());
    }
    *text = allocate_copy<char>(allocator, joined);
    *lengths = allocate_copy<size_t>(allocator, sizes);
    *count = sizes.size();
  });
  implement(api.GetBoundOutputValues,
            [](const Binding* binding, OrtAllocator* allocator, OrtValue*** out, size_t* count) {
              if (binding->results.size() != binding->outputs.size()) {
                reject("there are no outputs yet; call RunWithBinding first");
              }
              std::vector<OrtValue*> values;
              for (const OrtValue& result : binding->results)
                values.push_back(new OrtValue(result));
              *out = allocate_copy<OrtValue*>(allocator, values);
              *count = values.size();
            });
}

}  // namespace

void add_runs(OrtApi& api) {
  implement(api.Run,
            [](OrtSession* session, const OrtRunOptions* options, const char* const* input_names,
               const OrtValue* const* inputs, size_t input_count, const char* const* output_names,
               size_t output_count, OrtValue** outputs) {
              run_session(*session, options, {input_names, input_count}, inputs,
                          {output_names, output_count}, outputs);
            });
  implement(api.RunAsync, [](auto... arguments) { run_async(arguments...); });
  add_bindings(api);
}

}  // namespace nnplay::ort

// _core.Player: one run from Python objects to Python objects. The package's classes see to it that
// it has one caller at a time.
#include <atomic>
#include <memory>
#include <tuple>

#include "converter/session/process.h"
#include "python/core/arrays.h"
#include "python/core/bindings.h"
#include "python/core/gil.h"
#include "python/core/playing.h"
#include "python/core/text.h"

namespace nnplay::python {
namespace {

class ArrayPlayer {
 public:
  ArrayPlayer(const Model& model, uint32_t threads, const std::optional<std::string>& isa,
              uint64_t memory_limit, std::optional<uint64_t> seed, uint32_t seed_stream)
      : model_(model),
        pool_(session::shared_pool(threads)),
        player_(std::make_unique<Player>(model,
                                         nnp_player_options{.pool = pool_ ? pool_->get() : nullptr,
                                                            .isa = isa ? isa->c_str() : nullptr,
                                                            .memory_limit = memory_limit,
                                                            .seed = seed.value_or(0),
                                                            .has_seed = seed.has_value(),
                                                            .seed_stream = seed_stream})),
        playing_(*player_, model.output_count()) {
    for (size_t i = 0; i < model.input_count(); ++i) {
      input_names_.push_back(to_str(model.input(i).name));
    }
    for (size_t i = model.output_count(); i-- > 0;) {
      output_indices_[to_str(model.output(i).name)] = i;
    }
  }

  ~ArrayPlayer() {
    // Only in a forked child, whose parent was running it. Its memory may be half changed.
    if (busy_) std::ignore = player_.release();
  }

  nb::list run(nb::handle inputs, nb::handle output_names, uint64_t timeout_us,
               const Cancellation* cancellation, uint64_t max_loop_trips, bool profile) {
    const Call call(*this);
    choose_outputs(
        output_names, output_indices_, model_.output_count(),
        [&](nb::handle name) { return model_.output_index(from_str(nb::str(name))); },
        chosen_outputs_);
    borrow_inputs(inputs);
    return playing_.run(
        views_, chosen_outputs_, nb::none(), cancellation,
        {.timeout_us = timeout_us, .profile = profile, .max_loop_trips = max_loop_trips});
  }

  /// Returns the outputs' shapes, with None for one that depends on data.
  nb::list prepare(const std::vector<std::vector<int64_t>>& shapes) {
    const Call call(*this);
    for (size_t i = 0; i < shapes.size(); ++i) {
      views_.emplace_back(model_.input(i).type, nullptr, 0, shapes[i]);
    }
    without_gil([&] { player_->prepare(views_); });
    nb::list results;
    for (uint32_t i = 0; i < model_.output_count(); ++i) {
      const nnp_tensor* output = nnp_player_output(player_->get(), i);
      results.append(output == nullptr
                         ? nb::none()
                         : nb::cast(std::vector(output->shape, output->shape + output->rank)));
    }
    return results;
  }

  nb::object read_state(size_t index) {
    const Call call(*this);
    return to_numpy(player_->read_state(index).view());
  }

  void restore_state(size_t index, nb::handle value) {
    const Call call(*this);
    const nnp_port& port = model_.state(index);
    player_->restore_state(index, BorrowedTensor(value, port.type, port.name).view());
  }

  nb::list profile() {
    const Call call(*this);
    nb::list steps;
    for (size_t i = 0; i < model_.step_count(); ++i) {
      const nnp_step_profile step = player_->step_profile(i);
      steps.append(nb::make_tuple(step.backend, to_str(step.description), step.flops, step.calls,
                                  step.total_ns, step.min_ns));
    }
    return steps;
  }

  void trim() {
    const Call call(*this);
    player_->trim();
    playing_.trim();
  }

  /// For the methods that need nothing of Python.
  template <auto kMethod>
  auto forward() {
    const Call call(*this);
    return std::invoke(kMethod, *player_);
  }

  bool busy() const { return busy_; }

 private:
  /// Has the player to itself, and lets go of the caller's arrays afterwards.
  class Call {
   public:
    explicit Call(ArrayPlayer& owner) : owner_(owner) {
      if (owner.busy_) {
        throw Error(NNP_INTERNAL_ERROR,
                    "the player is in the middle of a run; a signal handler cannot use it");
      }
      owner.busy_ = true;
    }
    Call(const Call&) = delete;
    ~Call() {
      owner_.views_.clear();
      owner_.borrowed_.clear();
      owner_.busy_ = false;
    }

   private:
    ArrayPlayer& owner_;
  };

  /// From a mapping by name, or from a tuple with one for each.
  void borrow_inputs(nb::handle inputs) {
    if (nb::isinstance<nb::tuple>(inputs)) {
      for (const nb::handle value : nb::borrow<nb::tuple>(inputs)) borrow_next(value);
      return;
    }
    const nb::dict named = PyDict_Check(inputs.ptr()) ? nb::borrow<nb::dict>(inputs)
                                                      : nb::cast<nb::dict>(dict_type()(inputs));
    if (named.size() != input_names_.size()) refuse_names(named);
    for (const nb::str& name : input_names_) {
      const nb::object value = nb::borrow(PyDict_GetItem(named.ptr(), name.ptr()));
      if (!value.is_valid()) refuse_names(named);
      borrow_next(value);
    }
  }

  static nb::handle dict_type() { return reinterpret_cast<PyObject*>(&PyDict_Type); }

  void borrow_next(nb::handle value) {
    const nnp_port& port = model_.input(views_.size());
    views_.push_back(borrowed_.emplace_back(value, port.type, port.name).view());
  }

  [[noreturn]] void refuse_names(const nb::dict& named) const {
    for (const auto& [name, value] : named) model_.input_index(from_str(nb::str(name)));
    std::string missing;
    for (const nb::str& name : input_names_) {
      if (named.contains(name)) continue;
      missing.append(missing.empty() ? "\"" : ", \"").append(from_str(name)).append("\"");
    }
    throw Error(NNP_INVALID_INPUT, "these inputs are missing: " + missing);
  }

  const Model& model_;
  std::shared_ptr<const Pool> pool_;
  std::unique_ptr<Player> player_;
  Playing playing_;
  std::vector<nb::str> input_names_;
  nb::dict output_indices_;

  // These are members so that their memory is reused from call to call.
  std::vector<BorrowedTensor> borrowed_;
  std::vector<TensorView> views_;
  std::vector<size_t> chosen_outputs_;

  bool busy_ = false;
};

}  // namespace

void bind_player(nb::module_& module) {
  nb::class_<Cancellation>(module, "Cancellation")
      .def(nb::init<>())
      .def("get", [](const Cancellation& self) { return self.flag != 0; })
      .def("set", [](Cancellation& self, bool value) {
        std::atomic_ref(self.flag).store(value, std::memory_order_relaxed);
      });

  const auto optional = nb::arg().none();
  nb::class_<ArrayPlayer>(module, "Player")
      .def(nb::init<const Model&, uint32_t, const std::optional<std::string>&, uint64_t,
                    std::optional<uint64_t>, uint32_t>(),
           nb::arg(), nb::arg(), optional, nb::arg(), optional, nb::arg(), nb::keep_alive<1, 2>())
      .def("run", &ArrayPlayer::run, nb::arg(), optional, nb::arg(), optional, nb::arg(), nb::arg())
      .def("prepare", &ArrayPlayer::prepare)
      .def("read_state", &ArrayPlayer::read_state)
      .def("restore_state", &ArrayPlayer::restore_state)
      .def("reset_states", &ArrayPlayer::forward<&Player::reset_states>)
      .def("profile", &ArrayPlayer::profile)
      .def("trim", &ArrayPlayer::trim)
      .def("isa", &ArrayPlayer::forward<&Player::isa>)
      .def("arena_bytes", &ArrayPlayer::forward<&Player::arena_bytes>)
      .def("memory_bytes", &ArrayPlayer::forward<&Player::memory_bytes>)
      .def("busy", &ArrayPlayer::busy);
}

}  // namespace nnplay::python

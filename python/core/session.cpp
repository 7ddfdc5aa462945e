// _core.Session: Python's door to the session.
#include "converter/session/session.h"

#include "python/core/conversion.h"
#include "python/core/gil.h"
#include "python/core/playing.h"
#include "python/core/text.h"

namespace nnplay::python {
namespace {

session::Settings read_settings(const nb::dict& given) {
  session::Settings settings{.optimized_path = from_str(given["optimized_path"]),
                             .threads = nb::cast<uint32_t>(given["threads"]),
                             .seed = nb::cast<std::optional<uint64_t>>(given["seed"])};
  for (const auto& [name, size] : nb::cast<nb::dict>(given["free_dimensions"])) {
    settings.free_dimensions[from_str(name)] = nb::cast<int64_t>(size);
  }
  for (const auto& [key, value] : nb::cast<nb::dict>(given["initializers"])) {
    const std::string name = from_str(key);
    settings.initializers[name] = to_array(value, 0, name);
  }
  return settings;
}

/// None, or a list and the column of each key in it. Strings that are no keys have None for that.
nb::object describe_labels(const session::Labels* labels) {
  if (labels == nullptr) return nb::none();
  nb::list list;
  for (const std::string& text : labels->strings) list.append(to_str(text));
  for (const int64_t number : labels->integers) list.append(number);
  return nb::make_tuple(list, labels->are_keys ? nb::cast(labels->columns) : nb::none());
}

/// Each is its name, its type's, its axes (a size, a name or None) and its labels.
nb::list describe_session_ports(const std::vector<session::Port>& ports) {
  nb::list described;
  for (const auto& [name, type, shape, labels] : ports) {
    nb::list axes;
    for (const session::Axis& axis : shape.value_or(std::vector<session::Axis>{})) {
      if (axis.extent >= 0) {
        axes.append(axis.extent);
      } else {
        axes.append(axis.name.empty() ? nb::none() : nb::object(to_str(axis.name)));
      }
    }
    described.append(
        nb::make_tuple(to_str(name), nnp_type_name(type), axes, describe_labels(labels.get())));
  }
  return described;
}

class ArraySession {
 public:
  explicit ArraySession(std::unique_ptr<session::Session> opened) : session_(std::move(opened)) {
    const session::Description& description = session_->description();
    for (size_t i = 0; i < description.feed_count(); ++i) {
      feed_indices_[to_str(description.feed(i).name)] = i;
    }
    for (size_t i = description.outputs.size(); i-- > 0;) {
      output_indices_[to_str(description.outputs[i].name)] = i;
    }
  }

  nb::list run(const nb::dict& given, nb::handle output_names, const Cancellation* cancellation,
               nb::handle into) {
    const session::Description& description = session_->description();
    std::vector<size_t> outputs;
    choose_outputs(
        output_names, output_indices_, description.outputs.size(),
        [&](nb::handle name) { return session_->output_index(from_str(nb::str(name))); }, outputs);

    std::vector<BorrowedTensor> borrowed;
    borrowed.reserve(given.size());
    std::vector<TensorView> feeds(description.feed_count());
    for (const auto& [name, value] : given) {
      PyObject* known = PyDict_GetItem(feed_indices_.ptr(), name.ptr());
      const size_t index =
          known != nullptr ? PyLong_AsSize_t(known) : session_->feed_index(from_str(nb::str(name)));
      const session::Port& port = description.feed(index);
      feeds[index] = borrowed.emplace_back(nb::borrow(value), port.type, port.name).view();
    }

    std::optional<session::Run> run;
    begin(run, feeds, outputs);
    session::Seat& seat = run->seat();
    if (!seat.attachment) {
      seat.attachment = std::make_shared<Playing>(seat.player, run->model().output_count());
    }
    for (size_t& index : outputs) index = run->output(index);
    return static_cast<Playing*>(seat.attachment.get())
        ->run(seat.inputs, outputs, into, cancellation);
  }

  nb::dict describe() const {
    const auto& [inputs, initializers, outputs, metadata] = session_->description();
    nb::dict custom;
    for (const auto& [key, value] : metadata.custom) custom[to_str(key)] = to_str(value);
    nb::dict fields;
    fields["inputs"] = describe_session_ports(inputs);
    fields["initializers"] = describe_session_ports(initializers);
    fields["outputs"] = describe_session_ports(outputs);
    fields["metadata"] = nb::make_tuple(
        custom, to_str(metadata.producer), to_str(metadata.graph_name), to_str(metadata.domain),
        to_str(metadata.description), to_str(metadata.graph_description), metadata.version);
    return fields;
  }

  std::shared_ptr<const Model> model() const { return session_->model(); }

  nb::object warning() const {
    const std::optional<std::string>& text = session_->warning();
    return text ? nb::object(to_str(*text)) : nb::none();
  }

  /// The path or the bytes of the ONNX model, if it is kept.
  nb::object source() const {
    if (!session_->source()) return nb::none();
    const OnnxSource onnx = session_->source()->get();
    if (const auto& bytes = onnx.bytes()) return nb::bytes(bytes->data(), bytes->size());
    return to_str(onnx.name());
  }

 private:
  /// It keeps the GIL unless it has to convert.
  void begin(std::optional<session::Run>& run, session::Feeds feeds,
             std::span<const size_t> outputs) {
    std::optional<Gil> gil;
    try {
      run.emplace(*session_, feeds, outputs, [&](std::string_view, double) {
        if ((gil ? *gil : gil.emplace()).attend()) throw Abandoned();
      });
    } catch (const Abandoned&) {
      gil.value().rethrow_interruption();
    }
  }

  std::unique_ptr<session::Session> session_;
  nb::dict feed_indices_;
  nb::dict output_indices_;
};

nb::tuple open_onnx(nb::handle path_or_bytes, const nb::dict& settings, const nb::dict& options) {
  const OnnxSource onnx = onnx_source(path_or_bytes);
  session::Settings read = read_settings(settings);
  std::unique_ptr<session::Session> opened;
  const nb::dict summary = convert_with(options, [&](const ConvertOptions& conversion) {
    read.conversion = conversion;
    opened = std::make_unique<session::Session>(onnx, std::move(read));
    return opened->summary();
  });
  return nb::make_tuple(ArraySession(std::move(opened)), summary);
}

ArraySession open_compiled(std::shared_ptr<const Model> model, const nb::dict& settings) {
  return ArraySession(
      std::make_unique<session::Session>(std::move(model), read_settings(settings)));
}

}  // namespace

void bind_session(nb::module_& module) {
  const auto optional = nb::arg().none();
  nb::class_<ArraySession>(module, "Session")
      .def("run", &ArraySession::run, nb::arg(), optional, optional, optional)
      .def("describe", &ArraySession::describe)
      .def("model", &ArraySession::model)
      .def("warning", &ArraySession::warning)
      .def("source", &ArraySession::source);
  module.def("open_onnx", open_onnx);
  module.def("open_compiled", open_compiled);
  module.def("is_compiled",
             [](nb::handle source) { return session::is_compiled(onnx_source(source)); });
}

}  // namespace nnplay::python

#include "python/core/conversion.h"

#include <algorithm>
#include <exception>

#include "converter/user_input/calibration.h"
#include "python/core/arrays.h"
#include "python/core/gil.h"
#include "python/core/options.h"
#include "python/core/text.h"

namespace nnplay::python {
namespace {

/// The converter's calls back into Python.
class Callbacks {
 public:
  Callbacks(const nb::dict& given, ConvertOptions& options)
      : progress_(given["progress"]), samples_(given["calibration"]) {
    options.progress = [this](std::string_view stage, double fraction) { report(stage, fraction); };
    if (nb::isinstance<nb::str>(samples_)) {
      folder_ =
          samples_in_folder(from_str(samples_), [this](auto text) { notices_.emplace_back(text); });
    }
    if (!samples_.is_none()) {
      options.calibration = [this](const Model& model, size_t index) {
        attend();
        return folder_ ? folder_(model, index) : with_gil([&] { return sample(model, index); });
      };
    }
  }

  /// About the files in a folder of samples.
  const std::vector<std::string>& notices() const { return notices_; }

  /// Does `work` without the GIL, and throws what Python raised meanwhile.
  template <class Work>
  auto around(const Work& work) {
    gil_.release();
    try {
      auto result = work();
      gil_.acquire();
      rethrow_raised();
      return result;
    } catch (...) {
      gil_.acquire();
      rethrow_raised();
      throw;
    }
  }

 private:
  void rethrow_raised() const {
    gil_.rethrow_interruption();
    if (raised_) std::rethrow_exception(raised_);
  }

  void attend() {
    if (raised_ || gil_.attend()) throw Abandoned();
  }

  template <class Call>
  std::invoke_result_t<Call> with_gil(const Call& call) {
    gil_.acquire();
    try {
      auto result = call();
      gil_.release();
      return result;
    } catch (...) {
      raised_ = std::current_exception();
      gil_.release();
      throw Abandoned();
    }
  }

  void report(std::string_view stage, double fraction) {
    attend();
    if (progress_.is_none()) return;
    with_gil([&] { return progress_(to_str(stage), fraction).is_none(); });
  }

  /// `samples_` gives a tuple of inputs, or None past the last.
  std::optional<Sample> sample(const Model& model, size_t index) const {
    nb::list names;
    for (size_t i = 0; i < model.input_count(); ++i) names.append(to_str(model.input(i).name));
    const nb::object inputs = samples_(index, names);
    if (inputs.is_none()) return std::nullopt;
    Sample read{"calibration[" + std::to_string(index) + "]", {}};
    for (size_t i = 0; i < model.input_count(); ++i) {
      read.inputs.push_back(to_array(inputs[i], model.input(i).type, model.input(i).name));
    }
    return read;
  }

  nb::object progress_;
  nb::object samples_;
  Samples folder_;
  std::vector<std::string> notices_;
  std::exception_ptr raised_;
  Gil gil_;
};

nb::dict describe_compact(const CompactReport& report) {
  nb::list outputs;
  nb::dict worst_parts;
  for (const OutputError& output : report.outputs) {
    outputs.append(nb::make_tuple(to_str(output.name), output.error, output.cosine));
    if (!output.worst_part.empty()) worst_parts[to_str(output.name)] = output.worst_part;
  }
  nb::list layers;
  for (const LayerReport& layer : report.layers) {
    layers.append(
        nb::make_tuple(to_str(layer.node), layer.type, to_str(layer.reason), layer.error));
  }
  nb::dict fields;
  fields["float_file_bytes"] = report.float_file_bytes;
  fields["samples"] = report.samples;
  fields["seeded"] = report.seeded;
  fields["outputs"] = outputs;
  fields["layers"] = layers;
  fields["worst_parts"] = worst_parts;
  return fields;
}

nb::dict describe_summary(const ConvertSummary& summary) {
  nb::dict fields;
  fields["onnx_nodes"] = summary.onnx_nodes;
  fields["steps"] = summary.steps;
  fields["file_bytes"] = summary.file_bytes;
  fields["weight_bytes"] = summary.weight_bytes;
  fields["arena_bytes"] = summary.arena_bytes;
  fields["live_bytes"] = summary.live_bytes;
  fields["rewrites"] = summary.rewrites;
  fields["compact"] = summary.compact ? nb::object(describe_compact(*summary.compact)) : nb::none();
  fields["notices"] = nb::tuple(to_strs(summary.notices));
  return fields;
}

nb::tuple convert_source(nb::handle path_or_bytes,
                         const std::optional<std::filesystem::path>& output,
                         const nb::dict& options) {
  const OnnxSource onnx = onnx_source(path_or_bytes);
  return compile({[&](const std::string& path, const ConvertOptions& read) {
                    return convert(onnx, path, read);
                  },
                  [&](const ConvertOptions& read, ConvertSummary* summary) {
                    return convert_to_memory(onnx, read, summary);
                  }},
                 output, options);
}

}  // namespace

OnnxSource onnx_source(nb::handle path_or_bytes) {
  if (!nb::isinstance<nb::bytes>(path_or_bytes)) {
    return nb::cast<std::filesystem::path>(path_or_bytes).string();
  }
  const auto bytes = nb::borrow<nb::bytes>(path_or_bytes);
  return std::span(static_cast<const std::byte*>(bytes.data()), bytes.size());
}

nb::dict convert_with(const nb::dict& options,
                      const std::function<ConvertSummary(const ConvertOptions&)>& work) {
  ConvertOptions read = read_options(options);
  Callbacks callbacks(options, read);
  ConvertSummary summary = callbacks.around([&] { return work(read); });
  std::ranges::copy(callbacks.notices(), std::back_inserter(summary.notices));
  return describe_summary(summary);
}

nb::tuple compile(const Compiler& compiler, const std::optional<std::filesystem::path>& output,
                  const nb::dict& options) {
  std::shared_ptr<Model> model;
  const nb::dict fields = convert_with(options, [&](const ConvertOptions& read) {
    ConvertSummary summary;
    if (output) summary = compiler.to_file(output->string(), read);
    model = output ? std::make_shared<Model>(output->string(), 0, read.layers)
                   : std::make_shared<Model>(compiler.to_memory(read, &summary), 0, read.layers);
    return summary;
  });
  return nb::make_tuple(model, fields);
}

void bind_conversion(nb::module_& module) {
  module.def("convert", convert_source, nb::arg(), nb::arg().none(), nb::arg());
}

}  // namespace nnplay::python

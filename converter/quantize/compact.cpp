#include "converter/quantize/compact.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "converter/base/error.h"
#include "converter/quantize/output_error.h"

namespace nnplay::converter {
namespace {

/// With a larger error, an output says little of what the model computes.
constexpr double kUselessError = 0.5;

void collect_layer_names(const Graph& onnx_graph, std::unordered_set<std::string>& names) {
  constexpr std::string_view kLayers[] = {"Conv",   "ConvTranspose", "Gemm", "MatMul",
                                          "Einsum", "LSTM",          "GRU",  "RNN"};
  for (const Node* node : onnx_graph.nodes()) {
    for (const auto& subgraph : node->subgraphs) collect_layer_names(*subgraph, names);
    const auto* op = node->as<OnnxOp>();
    if (op != nullptr && std::ranges::count(kLayers, op->type) > 0) names.insert(node->origins[0]);
  }
}

void put_names_first(Graph& graph, const std::unordered_set<std::string>& names) {
  for (Node* node : graph.nodes()) {
    for (const auto& subgraph : node->subgraphs) put_names_first(*subgraph, names);
    std::vector<std::string>& origins = node->origins;
    const auto name =
        std::ranges::find_if(origins, [&](const auto& x) { return names.contains(x); });
    if (name != origins.end()) std::rotate(origins.begin(), name, name + 1);
  }
}

/// A layer that the quantiser left in float32 is reported again if its weights are then narrowed.
void merge_twice_reported(std::vector<LayerReport>& layers) {
  std::vector<LayerReport> merged;
  for (const LayerReport& layer : layers) {
    const auto first = std::ranges::find_if(merged, [&](const LayerReport& each) {
      return each.node == layer.node && each.type == "f32" && !each.reason.empty();
    });
    if (first == merged.end() || !(layer.type.ends_with("weights") || layer.type == "int16")) {
      merged.push_back(layer);
    } else {
      first->type = layer.type;
      first->error = layer.error;
    }
  }
  layers = std::move(merged);
}

/// Ties keep their order.
std::vector<LayerReport> worst_first(const std::vector<LayerReport>& layers) {
  std::vector<size_t> order(layers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(-layers[i].error, i); });
  std::vector<LayerReport> sorted(order.size());
  std::ranges::transform(order, sorted.begin(), [&](size_t i) { return layers[i]; });
  return sorted;
}

void check_error_limit(double error, const ConvertOptions& options) {
  if (error <= *options.max_error) return;
  refuse("--max-error {} cannot be met: the least error that was reached is {:.3g}{}",
         *options.max_error, error,
         options.weights == Weights::Float32
             ? ", from float32's own rounding; allow at least that"
             : "; choose a wider type for --weights, or allow at least that");
}

/// Made-up inputs may lie far from those that the model is meant for, so they only earn a notice.
/// So does a part, which may hold nothing that matters on these samples.
void check_useful(const CompactReport& report, const ConvertOptions& options,
                  std::vector<std::string>& notices) {
  const auto worst = std::ranges::max_element(report.outputs, {}, [](const OutputError& output) {
    return std::pair(output.overall_error > kUselessError, output.error);
  });
  // Nobody expects --precision fast alone to cost much.
  const bool is_fine = options.precision == Precision::Fast &&
                       options.quantization == Quantization::None &&
                       (options.weights == Weights::Float32 || options.weights == Weights::Float16);
  const double notable = is_fine ? CompactTypes::of(options).tolerance() : kUselessError;
  if (worst == report.outputs.end() || worst->error <= notable) return;
  const std::string finding =
      fmt::format("with {}, output \"{}\" has an error of {:.3g} ({})",
                  CompactTypes::of(options).flags(), worst->name, worst->error,
                  worst->worst_part.empty() ? fmt::format("cosine {:.3g}", worst->cosine)
                                            : "at " + worst->worst_part);
  if (worst->error <= kUselessError) {
    notices.push_back(finding + ", which is more than usual; --max-error limits it");
    return;
  }
  if (report.seeded) {
    notices.push_back(finding +
                      " on made-up inputs, so the result may be useless; measure it on your own "
                      "with --calibration");
    return;
  }
  if (worst->overall_error <= kUselessError) {
    notices.push_back(finding + ", so that part may be useless; --max-error limits it");
    return;
  }
  refuse("{} on the samples, which is above {} and so useless; {}", finding, kUselessError,
         options.quantization == Quantization::None && options.precision == Precision::Float32
             ? "choose a wider type for --weights, or allow that error with --max-error"
             : "give --max-error, which keeps sensitive layers in float32, or allows that error");
}

}  // namespace

ConvertOptions in_float32(ConvertOptions options) {
  options.weights = Weights::Float32;
  options.quantization = Quantization::None;
  options.precision = Precision::Float32;
  options.calibration = nullptr;
  options.max_error.reset();
  return options;
}

void name_layers(Graph& graph, const OnnxModel& model) {
  std::unordered_set<std::string> names;
  collect_layer_names(*model.graph, names);
  put_names_first(graph, names);
}

void complete_report(const Program& program, const Trials& trials, const ConvertOptions& options,
                     ConvertSummary& summary) {
  CompactReport& report = *summary.compact;
  std::string failure = trials.seeded_failure();
  report.float_file_bytes = trials.reference_file_bytes();
  report.samples = std::ssize(trials.sample_names());
  report.seeded = trials.is_seeded();
  try {
    if (report.samples > 0) report.outputs = trials.errors_of(program);
  } catch (const ConvertError& error) {
    // That the program refuses a made-up input is no reason not to write it.
    if (!report.seeded) throw;
    report.samples = 0;
    failure = error.what();
  }
  if (!failure.empty()) summary.notices.push_back("the error was not measured: " + failure);
  if (options.max_error) {
    check_error_limit(largest_error(report.outputs), options);
  } else {
    check_useful(report, options, summary.notices);
  }
  merge_twice_reported(report.layers);
  report.layers = worst_first(report.layers);
}

}  // namespace nnplay::converter

#include "converter/quantize/compact.h"

#include <algorithm>
#include <numeric>

#include "converter/graph/error.h"

namespace nnplay::converter {

std::string compact_flags(const ConvertOptions& options) {
  constexpr const char* kQuantizations[] = {"", " --quantize int8", " --quantize dynamic"};
  constexpr const char* kWeights[] = {"", " --weights f16", " --weights bf16", " --weights int8",
                                      " --weights int4"};
  std::string flags = kQuantizations[static_cast<int>(options.quantization)];
  flags += kWeights[static_cast<int>(options.weights)];
  return flags.erase(0, 1);
}

void check_compact_options(const ConvertOptions& options) {
  const bool quantizes = options.quantization != Quantization::None;
  if (options.quantization == Quantization::Int8 && !options.calibration) {
    refuse("--quantize int8 needs --calibration; --quantize dynamic needs no samples");
  }
  if (options.max_error && !(quantizes && options.calibration && *options.max_error >= 0)) {
    refuse("--max-error needs a number from 0 up, --quantize and --calibration");
  }
  if (quantizes && options.optimize == Optimize::None) {
    refuse("--quantize works on fused layers; leave out --optimize none");
  }
}

ConvertOptions in_float32(ConvertOptions options) {
  options.weights = Weights::Float32;
  options.quantization = Quantization::None;
  options.calibration = nullptr;
  options.max_error.reset();
  return options;
}

void complete_report(const Program& program, const Trials& trials, ConvertSummary& summary) {
  CompactReport& report = *summary.compact;
  report.float_file_bytes = trials.reference_file_bytes();
  report.samples = std::ssize(trials.sample_names());
  report.seeded = trials.is_seeded();
  if (report.samples > 0) report.outputs = trials.errors_of(program);

  // Ties keep the order of the graph.
  std::vector<size_t> order(report.layers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(-report.layers[i].error, i); });
  std::vector<LayerReport> layers(order.size());
  std::ranges::transform(order, layers.begin(), [&](size_t i) { return report.layers[i]; });
  report.layers = std::move(layers);
}

}  // namespace nnplay::converter

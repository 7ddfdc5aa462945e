// What compact types have saved and cost, for people and as JSON.
#include "cli/model/compact_report.h"

#include <fmt/core.h>

#include <map>

#include "cli/console/text.h"

namespace nnplay::cli {
namespace {

/// The JSON has them all.
constexpr size_t kWorstLayers = 5;

void print_outputs(const CompactReport& report) {
  if (report.samples == 0) {
    fmt::print("The outputs' error is not measured; for that, give --calibration DIR.\n");
    return;
  }
  if (report.seeded) {
    fmt::print(
        "Against float32 on made-up inputs, a rough guide (--calibration DIR uses yours):\n");
  } else {
    fmt::print("Against float32 on {} sample{}:\n", report.samples, report.samples == 1 ? "" : "s");
  }
  Table rows;
  for (const OutputError& output : report.outputs) {
    rows.push_back({output.name, fmt::format("error {:.3g}", output.error),
                    fmt::format("cosine {:.6f}", output.cosine)});
    if (output.worst_part.empty()) continue;
    rows.back().back() += fmt::format("  (the error is at {}; overall, {:.3g})", output.worst_part,
                                      output.overall_error);
  }
  print_table(rows, "lll");
}

void print_layers(const CompactReport& report) {
  std::map<std::pair<std::string, std::string>, int> kinds;
  Table worst;
  for (const LayerReport& layer : report.layers) {
    ++kinds[{layer.type, layer.reason}];
    if (layer.error > 0 && worst.size() < kWorstLayers) {
      worst.push_back({layer.node, layer.type, fmt::format("error {:.3g}", layer.error)});
    }
  }
  Table counts;
  for (const auto& [kind, count] : kinds) {
    const auto& [type, reason] = kind;
    counts.push_back(
        {std::to_string(count), reason.empty() ? type : fmt::format("{}: {}", type, reason)});
  }
  if (!counts.empty()) fmt::print("Layers:\n");
  print_table(counts, "rl");
  if (!worst.empty()) fmt::print("Worst layers, by what each adds to its own result:\n");
  print_table(worst, "lll");
}

}  // namespace

void print_compact_report(const ConvertSummary& summary) {
  if (!summary.compact) return;
  const CompactReport& report = *summary.compact;
  fmt::print("Size: {:.3g} times the {} of float32\n",
             static_cast<double>(summary.file_bytes) / static_cast<double>(report.float_file_bytes),
             format_bytes(report.float_file_bytes));
  print_outputs(report);
  print_layers(report);
}

Json compact_report_to_json(const ConvertSummary& summary) {
  if (!summary.compact) return {};
  const CompactReport& report = *summary.compact;
  Json::array_t outputs;
  for (const auto& [name, error, cosine, worst_part, overall_error, peak_error] : report.outputs) {
    outputs.push_back({{"name", name},
                       {"error", error},
                       {"cosine", cosine},
                       {"worst_part", worst_part},
                       {"overall_error", overall_error},
                       {"peak_error", peak_error}});
  }
  Json::array_t layers;
  for (const auto& [node, type, reason, error] : report.layers) {
    layers.push_back({{"node", node}, {"type", type}, {"reason", reason}, {"error", error}});
  }
  return {{"float_file_bytes", report.float_file_bytes},
          {"samples", report.samples},
          {"seeded", report.seeded},
          {"outputs", outputs},
          {"layers", layers}};
}

}  // namespace nnplay::cli

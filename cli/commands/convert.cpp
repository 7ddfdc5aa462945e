// nnplay convert: compiles an ONNX model into a .nnp file, and sums up the result.
#include <fmt/core.h>

#include "cli/commands/commands.h"
#include "cli/console/text.h"
#include "cli/data/output_files.h"
#include "cli/model/compact_report.h"
#include "cli/model/ports.h"
#include "cli/model/timing.h"
#include "cli/options/conversion.h"
#include "cli/options/converting.h"

namespace nnplay::cli {
namespace {

/// Only to be described, so its weights are left unread, it needs no layers and it meets no limits.
Model written_model(const std::string& path) {
  return Model(path, {.flags = NNP_LOAD_MAP | NNP_LOAD_WITHOUT_LAYERS,
                      .max_steps = UINT64_MAX,
                      .max_registers = UINT64_MAX});
}

void print_json(const std::string& path, const ConvertSummary& summary, double elapsed_us) {
  Json report = ports_to_json(written_model(path));
  report.update({{"path", path},
                 {"onnx_nodes", summary.onnx_nodes},
                 {"steps", summary.steps},
                 {"file_bytes", summary.file_bytes},
                 {"weight_bytes", summary.weight_bytes},
                 {"arena_bytes", summary.arena_bytes},
                 {"live_bytes", summary.live_bytes},
                 {"rewrites", summary.rewrites},
                 {"compact", compact_report_to_json(summary)},
                 {"notices", summary.notices},
                 {"convert_us", elapsed_us}});
  print_report(report);
}

void print_text(const std::string& path, const ConvertSummary& summary, double elapsed_us) {
  fmt::print("Wrote {} ({}) in {}\n", printable(path), format_bytes(summary.file_bytes),
             format_duration(elapsed_us));
  print_ports(written_model(path), true);
  fmt::print("  nodes {} -> steps {}, weights {}, arena {}\n", summary.onnx_nodes, summary.steps,
             format_bytes(summary.weight_bytes), format_bytes(summary.arena_bytes));
  print_compact_report(summary);
  if (summary.gains_by_fast_precision) {
    fmt::print("--precision fast makes it smaller, and often faster, with errors near 1e-3.\n");
  }
}

void convert_model(const Arguments& arguments) {
  const std::string path = arguments.text("--output");
  check_not_an_input(path, arguments, "-o");
  const Stopwatch watch;
  const ConvertSummary summary = convert_to_file(arguments, path);
  arguments.has("--json") ? print_json(path, summary, watch.microseconds())
                          : print_text(path, summary, watch.microseconds());
}

}  // namespace

Command convert_command() {
  return {.name = "convert",
          .summary = "Compile an ONNX model into a .nnp file",
          .example =
              "nnplay convert resnet18.onnx -o resnet18.nnp --meta labels=@labels.txt \\\n"
              "      --image input --mean 123.675,116.28,103.53 --std 58.395,57.12,57.375",
          .options = with_conversion_options(
              {{"model", "MODEL.onnx", "The .onnx file", Occurs::Required},
               {"-o,--output", "MODEL.nnp", "The file to write (required)", Occurs::Required},
               json_option()}),
          .run = convert_model};
}

}  // namespace nnplay::cli

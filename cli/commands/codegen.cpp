// nnplay codegen: compiles an ONNX model into standalone C, and says what that needs to run.
#include "nnplay/codegen.hpp"

#include <fmt/core.h>

#include "cli/commands/commands.h"
#include "cli/console/json.h"
#include "cli/console/progress.h"
#include "cli/console/text.h"
#include "cli/options/conversion.h"
#include "converter/user_input/calibration.h"

namespace nnplay::cli {
namespace {

void print_json(const CodegenSummary& summary) {
  print_report({{"files", summary.files},
                {"signature", summary.signature},
                {"flash_bytes", summary.weight_bytes + summary.code_bytes},
                {"weight_bytes", summary.weight_bytes},
                {"code_bytes", summary.code_bytes},
                {"ram_bytes", summary.ram_bytes},
                {"stack_bytes", summary.stack_bytes},
                {"steps", summary.conversion.steps},
                {"notices", summary.conversion.notices}});
}

void print_text(const CodegenSummary& summary) {
  fmt::print("Wrote {}\n  {};\n", printable(join(summary.files, ", ")), summary.signature);
  fmt::print("  flash  {}: {} of weights, and about {} of code\n",
             format_bytes(summary.weight_bytes + summary.code_bytes),
             format_bytes(summary.weight_bytes), format_bytes(summary.code_bytes));
  fmt::print("  RAM    {}, the context\n", format_bytes(summary.ram_bytes));
  fmt::print("  stack  under {}\n", format_bytes(summary.stack_bytes));
  for (const OutputError& output : summary.conversion.compact.value_or(CompactReport{}).outputs) {
    fmt::print("  error of {} against float32: {:.2g}\n", quote(output.name), output.error);
  }
}

CodegenOptions parse_options(const Arguments& arguments) {
  CodegenOptions options{.name = arguments.text("--name", "net"),
                         .self_test = arguments.has("--main")};
  if (const std::string problem = objection_to_name(options.name); !problem.empty()) {
    throw OptionError(fmt::format("--name {}: {}", quote(options.name), problem));
  }
  if (arguments.has("--samples") && !options.self_test) throw OptionError("--samples needs --main");
  if (arguments.has("--samples"))
    options.samples = samples_in_folder(arguments.text("--samples"), print_notice);
  options.conversion = parse_conversion_options(arguments);
  if (!arguments.has("--optimize")) options.conversion.optimize = Optimize::Size;
  if (options.conversion.backend == Backend::OneDnn || arguments.has("--place")) {
    throw OptionError("generated C has only its own kernels; leave out --backend and --place");
  }
  return options;
}

void generate(const Arguments& arguments) {
  CodegenOptions options = parse_options(arguments);
  Progress progress;
  options.conversion.progress = std::ref(progress);
  const CodegenSummary summary =
      generate_c(arguments.text("model"), arguments.text("--output"), options);
  progress.erase();
  for (const std::string& notice : summary.conversion.notices) print_notice(notice);
  arguments.has("--json") ? print_json(summary) : print_text(summary);
}

}  // namespace

Command codegen_command() {
  std::vector<Option> options = with_conversion_options(
      {{"model", "MODEL.onnx", "The .onnx file", Occurs::Required},
       {"-o,--output", "DIR", "The folder to write NAME.h and NAME.c into (required)",
        Occurs::Required},
       {"--name", "NAME", "Names the files, and begins every symbol (net)"},
       {"--main", "", "Add NAME_main.c, a self-test with inputs and answers built in"},
       {"--samples", "DIR", "The self-test's inputs, laid out as for --calibration"},
       json_option()});
  for (Option& option : options) {
    if (option.names == "--optimize") option.help = "How to compile the graph (size)";
    // Taken, so that their refusal can say why, but not offered.
    if (option.names == "--backend" || option.names == "--place") option.heading.clear();
  }
  return {.name = "codegen",
          .summary = "Compile an ONNX model into standalone C",
          .example = "nnplay codegen mnist.onnx -o generated --name digits --main",
          .options = options,
          .run = generate};
}

}  // namespace nnplay::cli

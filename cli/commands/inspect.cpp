// nnplay inspect: shows a model's interface, memory, metadata and steps.
#include <fmt/core.h>

#include <filesystem>

#include "cli/commands/commands.h"
#include "cli/console/text.h"
#include "cli/diagram/draw.h"
#include "cli/model/ports.h"
#include "cli/model/steps.h"
#include "cli/options/conversion.h"
#include "cli/options/converting.h"
#include "cli/options/limits.h"
#include "cli/options/plugins.h"
#include "converter/user_input/files.h"
#include "nnplay/formula.hpp"

namespace nnplay::cli {
namespace {

// A longer value of metadata, such as a list of labels, is shown by its size.
constexpr size_t kMaxShownValue = 72;

Model open_model(const Arguments& arguments) {
  const std::string path = arguments.text("model");
  if (has_extension(path, ".onnx")) return convert_to_model(arguments);
  for (const Option& option : with_conversion_options({})) {
    if (!arguments.has(option.names) || option.names == plugin_option().names) continue;
    const bool is_size = option.names == "--dim" || option.names == "--shape";
    if (is_size && wants_diagram(arguments)) continue;
    throw OptionError(fmt::format("{} applies to an .onnx file, not to {}{}", option.names,
                                  quote(path),
                                  is_size ? " unless it is drawn with --html or --dot" : ""));
  }
  // Mapped, so that a file larger than the free memory can be looked at too.
  constexpr uint32_t kFlags = NNP_LOAD_MAP | NNP_LOAD_VERIFY_WEIGHTS | NNP_LOAD_WITHOUT_LAYERS;
  return Model(path, parse_load_limits(arguments, kFlags, plugin_layers(arguments)));
}

/// Binds the player to the typical shapes, and returns its arena's size. A model that cannot take
/// them is still worth inspecting.
std::optional<uint64_t> prepare_typical(const Model& model, Player& player) {
  std::vector<TensorView> inputs;
  for (size_t i = 0; i < model.input_count(); ++i) {
    const nnp_port& port = model.input(i);
    inputs.emplace_back(port.type, nullptr, 0, std::span(port.typical_shape, port.rank));
  }
  try {
    player.prepare(inputs);
    return player.arena_bytes();
  } catch (const Error& error) {
    print_notice(
        fmt::format("the arena's size is unknown, as the typical shapes fail: {}", error.what()));
    return std::nullopt;
  }
}

void print_json(const Model& model, Player& player, std::optional<uint64_t> arena) {
  Json metadata = Json::object();
  for (const std::string& key : model.metadata_keys()) {
    metadata[key] = model.metadata(key).value_or("");
  }
  Json::array_t steps(model.step_count());
  for (size_t i = 0; i < steps.size(); ++i)
    steps[i] = step_to_json(model.step(i), player.step_profile(i));
  Json report = ports_to_json(model);
  report.update({{"producer", model.producer()},
                 {"format_version", model.format_version()},
                 {"weight_bytes", model.weight_bytes()},
                 {"arena_bytes", or_null(arena)},
                 {"metadata", metadata},
                 {"steps", steps}});
  print_report(report);
}

/// " at x [1, 3, 224, 224]" for the inputs that have dynamic axes.
std::string format_typical_shapes(const Model& model) {
  std::vector<std::string> shapes;
  for (size_t i = 0; i < model.input_count(); ++i) {
    const nnp_port& port = model.input(i);
    if (std::count(port.shape, port.shape + port.rank, -1) == 0) continue;
    shapes.push_back(printable(port.name) + " " + format_shape({port.typical_shape, port.rank}));
  }
  return shapes.empty() ? "" : " at " + join(shapes, ", ");
}

void print_metadata(const Model& model) {
  Table rows;
  for (const std::string& key : model.metadata_keys()) {
    const std::string value(model.metadata(key).value_or(""));
    const bool shown = value.size() <= kMaxShownValue && value.find('\n') == value.npos;
    rows.push_back({key, shown ? value : '(' + format_bytes(value.size()) + ')'});
  }
  if (!rows.empty()) fmt::print("\nMetadata\n");
  print_table(rows, "ll");
}

void print_text(const Model& model, Player& player, std::optional<uint64_t> arena) {
  fmt::print("Format {}, made by {}\n", model.format_version(), printable(model.producer()));
  print_ports(model);
  fmt::print("  weights {}, arena {}{}\n", format_bytes(model.weight_bytes()),
             arena ? format_bytes(*arena) : "unknown", format_typical_shapes(model));
  print_metadata(model);

  fmt::print("\nSteps\n");
  Table rows;
  for (size_t i = 0; i < model.step_count(); ++i) {
    const nnp_step& step = model.step(i);
    const nnp_step_profile profile = player.step_profile(i);
    rows.push_back({std::to_string(i), step.kind, format_backend(step, profile),
                    profile.description, format_nodes(step)});
  }
  print_table(rows, "rllll");
}

/// Spares a large model its conversion, unless the options may leave only a small part of it.
void decline_large_file(const Arguments& arguments) {
  constexpr uint64_t kLargestFile = uint64_t{16} << 20;
  if (arguments.has("--outputs") || arguments.has("--const")) return;
  std::error_code unreadable;
  const uint64_t bytes = std::filesystem::file_size(arguments.text("model"), unreadable);
  if (unreadable || bytes <= kLargestFile) return;
  throw std::runtime_error(fmt::format(
      "a model of {} is too large to read as equations; take a part of the ONNX model with "
      "--outputs, or list its steps with plain `nnplay inspect`",
      format_bytes(bytes)));
}

std::string derive_formula(Arguments arguments, Notation notation) {
  decline_large_file(arguments);
  const std::string path = arguments.text("model");
  if (has_extension(path, ".onnx")) {
    // The layouts that are chosen for speed can hide the weights.
    arguments.given.try_emplace("--optimize", std::vector<std::string>{"size"});
    return formula(convert_to_bytes(arguments), notation);
  }
  open_model(arguments);  // for its messages, which name the file
  const std::string bytes = read_file(path);
  return formula(std::as_bytes(std::span(bytes)), notation);
}

void print_formula(const Arguments& arguments) {
  if (arguments.has("--json")) throw OptionError("a formula is text or LaTeX; leave out --json");
  // A switch that is given no value has "true".
  const std::string value = arguments.text("--formula", "true");
  if (value != "true" && value != "text" && value != "latex") {
    throw OptionError("--formula: expected text or latex, got " + quote(value));
  }
  const bool latex = value == "latex" || arguments.has("--latex");
  const std::string page = derive_formula(arguments, latex ? Notation::Latex : Notation::Text);
  fmt::print("{}", printable_lines(page));
}

void inspect_model(const Arguments& arguments) {
  check_diagram_options(arguments);
  if (arguments.has("--formula") || arguments.has("--latex")) return print_formula(arguments);
  const Model model = open_model(arguments);
  if (wants_diagram(arguments)) return draw_model(arguments, model);
  Player player(model, {.memory_limit = parse_memory_limit(arguments)});
  const std::optional<uint64_t> arena = prepare_typical(model, player);
  arguments.has("--json") ? print_json(model, player, arena) : print_text(model, player, arena);
}

}  // namespace

Command inspect_command() {
  return {.name = "inspect",
          .summary = "Show a model's inputs, outputs, memory and steps",
          .example = "nnplay inspect resnet18.nnp --json",
          .options = with_memory_limit(with_load_limits(with_conversion_options(
              {{"model", "MODEL",
                "A .nnp file, or an .onnx file to convert in memory with the options below",
                Occurs::Required},
               json_option(),
               {"--html", "FILE", "Write a page that draws the graph, the steps and the arena"},
               {"--dot", "", "Print the graph and the steps for Graphviz"},
               {"--profile", "FILE", "Draw the times that nnplay-bench --profile --json printed"},
               {"--formula", "", "Print a small network as simplified equations"},
               {"--latex", "", "The same in LaTeX; also --formula=latex"}}))),
          .run = inspect_model};
}

}  // namespace nnplay::cli

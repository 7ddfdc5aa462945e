#include "cli/diagram/draw.h"

#include <fmt/core.h>

#include <filesystem>
#include <fstream>

#include "cli/console/text.h"
#include "cli/data/output_files.h"
#include "cli/diagram/diagram.h"
#include "cli/model/held_states.h"
#include "cli/options/conversion.h"
#include "cli/options/limits.h"
#include "cli/options/playing.h"
#include "converter/user_input/files.h"

namespace nnplay::cli {
namespace {

/// Binds the player to the sizes, and tells the shapes that they give. If it cannot be bound, the
/// model is still worth drawing, unless the user chose the sizes.
OutlineOptions bind_sizes(const Model& model, const InputSizes& sizes, Player& player) {
  OutlineOptions shapes{.input_shapes = seeded_shapes(model, sizes)};
  std::vector<TensorView> inputs;
  inputs.reserve(model.input_count());
  for (size_t i = 0; i < model.input_count(); ++i) {
    inputs.emplace_back(model.input(i).type, nullptr, 0, shapes.input_shapes[i]);
  }
  try {
    HeldStates(model, inputs, sizes.dims).restore(player);
    player.prepare(inputs);
  } catch (const Error& error) {
    if (!sizes.shapes.empty() || !sizes.dims.empty()) throw;
    print_notice(fmt::format("the typical shapes fail, so give others with --shape or --dim: {}",
                             error.what()));
  }
  for (size_t i = 0; i < model.state_count(); ++i) {
    shapes.state_shapes.push_back(player.read_state(i).shape);
  }
  return shapes;
}

/// Whether the path is that of a file which is neither named as a page nor begins as one.
bool holds_other_data(const std::string& path) {
  std::error_code missing;
  if (!std::filesystem::is_regular_file(path, missing)) return false;
  if (has_extension(path, ".html") || has_extension(path, ".htm")) return false;
  std::string start(2, '\0');
  std::ifstream file(path, std::ios::binary);
  return file.read(start.data(), std::ssize(start)) && start != "<!";
}

}  // namespace

bool wants_diagram(const Arguments& arguments) {
  return arguments.has("--html") || arguments.has("--dot");
}

void check_diagram_options(const Arguments& arguments) {
  if (!wants_diagram(arguments)) {
    if (arguments.has("--profile")) throw OptionError("--profile needs --html FILE or --dot");
    return;
  }
  std::vector<std::string> forms;
  for (const char* flag : {"--html", "--dot", "--json", "--formula", "--latex"}) {
    if (arguments.has(flag)) forms.emplace_back(flag);
  }
  if (forms.size() > 1) throw OptionError("give only one of " + join(forms, " and "));
  // As in `inspect --html a.onnx b.onnx`, which would otherwise overwrite a model.
  const std::string page = arguments.text("--html");
  if (has_extension(page, ".onnx") || has_extension(page, ".nnp")) {
    throw OptionError("--html: expected the page to write, got the model " + quote(page));
  }
  check_not_an_input(page, arguments, "--html");
  // The path may also be that of a model's external weights, which no argument names.
  if (holds_other_data(page)) {
    throw OptionError("--html: " + quote(page) + " exists and is not a page; choose another name");
  }
}

void draw_model(const Arguments& arguments, const Model& model) {
  const std::string path = arguments.text("model");
  Subject subject{.name = std::filesystem::path(path).filename().string(), .model = model};
  InputSizes sizes;
  if (has_extension(path, ".onnx")) {
    subject.graph = outline_graph(path, parse_conversion_options(arguments));
  } else {
    sizes = parse_input_sizes(arguments);
  }
  if (arguments.has("--profile")) {
    subject.profile.emplace(arguments.text("--profile"), model);
    subject.profile->impose_shapes(model, sizes);
  }

  Player player(model, {.memory_limit = parse_memory_limit(arguments)});
  subject.shapes = bind_sizes(model, sizes, player);
  subject.program = outline_program(model, subject.shapes);
  if (subject.profile) subject.profile->check_work(player, model, subject.program);

  const Diagram diagram = make_diagram(subject, player);
  if (arguments.has("--dot")) return fmt::print("{}", to_dot(diagram));
  StagedFiles files;
  files.add(arguments.text("--html"), {to_html(diagram)});
  files.commit();
}

}  // namespace nnplay::cli

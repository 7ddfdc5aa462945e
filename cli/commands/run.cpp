// nnplay run: runs a model once, and writes its outputs or prints its best classes.
#include <fmt/core.h>

#include <filesystem>

#include "cli/commands/commands.h"
#include "cli/console/json.h"
#include "cli/console/text.h"
#include "cli/data/output_files.h"
#include "cli/data/text_file.h"
#include "cli/model/inputs.h"
#include "cli/model/ranking.h"
#include "cli/options/limits.h"
#include "cli/options/playing.h"
#include "converter/user_input/npy.h"

namespace nnplay::cli {
namespace {

// What --labels alone asks for.
constexpr int64_t kDefaultTop = 5;

struct RunReport {
  /// One for each output, or none.
  std::vector<std::string> files;
  std::vector<std::vector<RankedClass>> top;
  /// One for each class, or none.
  std::vector<std::string> labels;
};

/// They may have come from the ONNX model or from Python, as the bytes of any editor's file.
std::string stored_labels(const Model& model) {
  const std::string labels(model.metadata("labels").value_or(""));
  return decode_text(labels).value_or(labels);
}

/// Labels that are more or fewer than the classes are likely to be shifted, and are never shown.
std::vector<std::string> find_labels(const Arguments& arguments, const Model& model,
                                     size_t classes) {
  const bool given = arguments.has("--labels");
  const std::string path = arguments.text("--labels");
  auto labels = parse_labels(given ? read_text(path) : stored_labels(model));
  if (labels.size() == classes || (labels.empty() && !given)) return labels;
  const std::string problem =
      fmt::format("expected {} labels for output {}, one a line, got {} from {}", classes,
                  quote(model.output(0).name), labels.size(), given ? quote(path) : "the metadata");
  if (given) throw std::runtime_error(problem);
  print_notice(problem);
  return {};
}

std::vector<std::string> write_outputs(const Model& model, const Player& player,
                                       const Arguments& arguments) {
  const std::filesystem::path folder = arguments.text("--output-dir");
  if (!folder.empty()) make_folder(folder);
  StagedFiles staged;
  std::vector<std::string> paths(model.output_count());
  for (size_t i = 0; i < paths.size(); ++i) {
    const TensorView output = player.output(i);
    paths[i] = folder / fmt::format("output_{}.npy", i);
    check_not_an_input(paths[i], arguments, "--output-dir");
    staged.add(paths[i], {npy_header(output.type(), output.shape()),
                          {static_cast<const char*>(output.data()), output.bytes().size()}});
  }
  staged.commit();
  return paths;
}

void print_json(const Model& model, const Player& player, const RunReport& report) {
  Json::array_t outputs;
  for (size_t i = 0; i < model.output_count(); ++i) {
    const TensorView output = player.output(i);
    outputs.push_back({{"name", model.output(i).name},
                       {"type", nnp_type_name(output.type())},
                       {"shape", output.shape()},
                       {"file", report.files.empty() ? Json() : report.files[i]}});
  }
  Json::array_t top;
  for (const auto& row : report.top) {
    Json::array_t classes;
    for (const auto& [index, score] : row) {
      const Json label = report.labels.empty() ? Json() : report.labels[index];
      classes.push_back({{"index", index}, {"score", score}, {"label", label}});
    }
    top.emplace_back(classes);
  }
  print_report({{"outputs", outputs}, {"top", top}});
}

void print_text(const Model& model, const Player& player, const RunReport& report) {
  Table files;
  for (size_t i = 0; i < report.files.size(); ++i) {
    const TensorView output = player.output(i);
    files.push_back({report.files[i], model.output(i).name, nnp_type_name(output.type()),
                     format_shape(output.shape())});
  }
  print_table(files, "llll");
  for (size_t item = 0; item < report.top.size(); ++item) {
    if (report.top.size() > 1) fmt::print("Item {}\n", item);
    Table classes;
    for (const auto& [index, score] : report.top[item]) {
      classes.push_back({fmt::format("{:.4f}", score), std::to_string(index),
                         report.labels.empty() ? "" : report.labels[index]});
    }
    print_table(classes, "rrl");
  }
}

void run_model(const Arguments& arguments) {
  const int64_t top =
      arguments.count("--top", arguments.has("--labels") ? kDefaultTop : 0, INT32_MAX);
  const nnp_player_options options = parse_player_options(arguments);
  const nnp_run_options limits = parse_run_limits(arguments);
  const Model model = load_model(arguments);
  const Inputs inputs = read_inputs(model, arguments.all("--input"));
  Player player(model, options);
  player.run(views_of(model, inputs), limits);

  RunReport report;
  if (top > 0) {
    report.top = rank_classes(player.output(0), top);
    report.labels = find_labels(arguments, model, count_classes(player.output(0)));
  }
  if (top == 0 || arguments.has("--output-dir")) {
    report.files = write_outputs(model, player, arguments);
  }
  arguments.has("--json") ? print_json(model, player, report) : print_text(model, player, report);
}

}  // namespace

Command run_command() {
  return {.name = "run",
          .summary = "Run a .nnp file on tensors or pictures",
          .example = "nnplay run resnet18.nnp --input cat.jpg --top 5",
          .options = with_playing_options(
              {{"--output-dir", "DIR",
                "Where to write output_0.npy, ... (here, or nowhere with --top)"},
               {"--top", "K", "Print the K best classes of the first output"},
               {"--labels", "FILE", "Their names, one a line (the model's \"labels\" metadata)"},
               json_option()}),
          .run = run_model};
}

}  // namespace nnplay::cli

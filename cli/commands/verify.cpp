// nnplay verify: checks a program against the unoptimised one, and against expected tensors.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <span>

#include "cli/commands/commands.h"
#include "cli/console/json.h"
#include "cli/console/progress.h"
#include "cli/console/text.h"
#include "cli/model/seeded_inputs.h"
#include "cli/options/conversion.h"
#include "cli/options/converting.h"
#include "cli/options/limits.h"
#include "cli/options/playing.h"
#include "converter/user_input/files.h"

namespace nnplay::cli {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

VerifyOptions parse_verify_options(const Arguments& arguments) {
  VerifyOptions options{.conversion = parse_conversion_options(arguments),
                        .threads = parse_player_options(arguments).threads};
  options.memory_bytes =
      kMebibyte * arguments.count("--memory", options.memory_bytes / kMebibyte, INT32_MAX);
  options.tolerance = arguments.amount("--tolerance", options.tolerance);
  return options;
}

void allow_for_compact_types(const CompactTypes& types, VerifyOptions& options) {
  if (types.flags().empty()) return;
  options.tolerance = types.tolerance();
  print_notice(fmt::format(
      "the program has {}, so its outputs' tolerance is {:g}; its insides are checked in float32",
      types.flags(), options.tolerance));
}

/// Whether `text` has no NAME=. A path may hold an equals sign, as in lr=0.1/y.npy.
bool is_bare_file(const std::string& text) {
  std::error_code missing;
  return text.find('=') == std::string::npos || std::filesystem::exists(text, missing);
}

/// Each NAME=FILE, or a bare FILE if the model has one output.
std::map<std::string, Array> read_expected(const Arguments& arguments, const Model& program) {
  const std::vector<std::string> given = arguments.all("--expect");
  if (given.size() == 1 && program.output_count() == 1 && is_bare_file(given[0])) {
    return {{program.output(0).name, read_tensor(given[0])}};
  }
  std::map<std::string, Array> expected;
  for (const auto& [name, path] : arguments.assignments("--expect", "NAME=FILE", Cut::AtFirst)) {
    expected[name] = read_tensor(path);
  }
  return expected;
}

Inputs gather_inputs(const Arguments& arguments, const Model& program) {
  Inputs inputs = read_inputs(program, arguments.all("--input"));
  std::vector<size_t> seeded;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) seeded.push_back(i);
  }
  if (seeded.empty()) return inputs;
  // A given file may be more general than --shape and --dim ask for.
  std::optional<Model> sized;
  if (arguments.has("program") && (arguments.has("--shape") || arguments.has("--dim"))) {
    sized.emplace(convert_to_bytes(arguments));
  }
  const bool is_sized = sized && sized->input_count() == inputs.size();
  seed_missing_inputs(is_sized ? *sized : program, {}, parse_memory_limit(arguments), inputs);
  constexpr size_t kMostNamed = 16;
  const auto views = views_of(program, inputs);
  for (const size_t i : std::span(seeded).first(std::min(seeded.size(), kMostNamed))) {
    print_notice(fmt::format("input {} is made from a fixed seed, as {}",
                             quote(program.input(i).name), format_shape(views[i].shape())));
  }
  if (seeded.size() > kMostNamed)
    print_notice(fmt::format("so are {} more", seeded.size() - kMostNamed));
  return inputs;
}

/// Where things first go wrong: inside the program, else against the user's tensors, else at an
/// output.
const Comparison* first_divergence(const Verification& found) {
  if (found.first_divergence) return &*found.first_divergence;
  for (const auto* list : {&found.expected, &found.outputs}) {
    const auto first = std::ranges::find_if(*list, &Comparison::diverges);
    if (first != list->end()) return &*first;
  }
  return nullptr;
}

std::string format_error(const Comparison& each) {
  if (each.shape != each.expected_shape) {
    return fmt::format("shape {}, expected {}", format_shape(each.shape),
                       format_shape(each.expected_shape));
  }
  return fmt::format("error {:.3g} (absolute {:.3g})", each.error, each.difference);
}

std::string format_tensor(const Origin& each) {
  if (each.op.empty()) return quote(each.tensor);
  return fmt::format("{} from node {} ({})", quote(each.tensor), quote(each.node),
                     printable(each.op));
}

std::string format_origin(const Origin& each) {
  return (each.op.empty() ? "the input " : "") + format_tensor(each);
}

std::string format_divergence(const Comparison& each) {
  return fmt::format("{}: {}", format_tensor({each.tensor, each.node, each.op}),
                     format_error(each));
}

/// A NaN or an infinity that is not matched outweighs any difference that comes before it.
std::string format_failure(const Verification& found) {
  const auto is_unmatched = [](const Comparison& each) {
    return std::isinf(each.difference) && each.shape == each.expected_shape;
  };
  const std::optional<Origin>& origin = found.first_nan ? found.first_nan : found.first_infinity;
  std::string divergence =
      "the results diverge, first at " + format_divergence(*first_divergence(found));
  if (!origin) return divergence;
  const std::string cause = fmt::format(
      "the first {} is in {}", found.first_nan ? "NaN" : "infinity", format_origin(*origin));
  const bool is_to_blame = std::ranges::any_of(found.outputs, is_unmatched) ||
                           std::ranges::any_of(found.expected, is_unmatched);
  return is_to_blame ? "the results diverge: " + cause : divergence + "\n" + cause;
}

Json origin_json(const std::optional<Origin>& each) {
  if (!each) return {};
  return {{"tensor", each->tensor}, {"node", each->node}, {"op", each->op}};
}

Json comparison_json(const Comparison& each) {
  return {{"tensor", each.tensor},
          {"node", each.node},
          {"op", each.op},
          {"shape", each.shape},
          {"expected_shape", each.expected_shape},
          {"error", each.error},
          {"difference", each.difference},
          {"diverges", each.diverges}};
}

void print_json(const Verification& found, double tolerance) {
  const auto list = [](const std::vector<Comparison>& comparisons) {
    Json::array_t items(comparisons.size());
    std::ranges::transform(comparisons, items.begin(), comparison_json);
    return items;
  };
  const Comparison* first = first_divergence(found);
  print_report({{"passed", found.passed()},
                {"tolerance", tolerance},
                {"outputs", list(found.outputs)},
                {"expected", list(found.expected)},
                {"tensors_compared", found.tensors_compared},
                {"first_divergence", first ? comparison_json(*first) : Json()},
                {"first_nan", origin_json(found.first_nan)},
                {"first_infinity", origin_json(found.first_infinity)}});
}

void print_text(const Verification& found, double tolerance) {
  const auto print_list = [](const char* title, const std::vector<Comparison>& comparisons) {
    if (comparisons.empty()) return;
    Table rows;
    for (const Comparison& each : comparisons) {
      rows.push_back({each.tensor, format_error(each), each.diverges ? "DIVERGES" : "ok"});
    }
    fmt::print("{}\n", title);
    print_table(rows, "lll");
  };
  print_list("Against the unoptimised program on portable kernels:", found.outputs);
  print_list("Against the expected tensors:", found.expected);
  if (!found.first_divergence) {
    fmt::print(
        "The {} tensors that the optimised program keeps are within {:g} of the unoptimised.\n",
        found.tensors_compared, tolerance);
  }
  if (found.first_nan) fmt::print("First NaN: {}\n", format_origin(*found.first_nan));
  if (found.first_infinity) {
    fmt::print("First infinity: {}\n", format_origin(*found.first_infinity));
  }
  if (const Comparison* first = first_divergence(found)) {
    fmt::print("First to diverge: {}\n", format_divergence(*first));
    if (found.passed()) fmt::print("That does not reach the outputs.\n");
  }
}

void verify_model(const Arguments& arguments) {
  VerifyOptions options = parse_verify_options(arguments);
  const Model program = arguments.has("program")
                            ? load_model(arguments, "program", NNP_LOAD_VERIFY_WEIGHTS)
                            : convert_to_model(arguments);
  const CompactTypes types = CompactTypes::of(program);
  if (!arguments.has("--tolerance")) allow_for_compact_types(types, options);
  options.expected = read_expected(arguments, program);
  const Inputs inputs = gather_inputs(arguments, program);

  Progress progress;
  options.conversion.progress = std::ref(progress);
  const Verification found =
      verify(arguments.text("model"), program, views_of(program, inputs), options);
  progress.erase();
  arguments.has("--json") ? print_json(found, options.tolerance)
                          : print_text(found, options.tolerance);
  if (found.passed()) return;

  const char* hint = "";
  if (!found.first_divergence && std::ranges::any_of(found.outputs, &Comparison::diverges)) {
    if (!types.flags().empty()) {
      hint = "\na conversion in float32 does not; try --input with real data, or a wider type";
    } else if (arguments.has("program")) {
      hint = "\na new conversion does not, so the file may come from other weights or flags";
    }
  }
  throw std::runtime_error(format_failure(found) + hint);
}

}  // namespace

Command verify_command() {
  return {.name = "verify",
          .summary = "Check the optimised program against the unoptimised one",
          .example = "nnplay verify model.onnx model.nnp --input x=x.npy --expect y=y.npy",
          .options = with_load_limits(with_conversion_options(with_input_options(
              {{"model", "MODEL.onnx", "The .onnx file", Occurs::Required},
               {"program", "MODEL.nnp", "The file to check (a new conversion)"}},
              {{"--expect", "NAME=FILE", "What an output, or any other tensor, should be",
                Occurs::Repeated},
               {"--tolerance", "E",
                "Largest difference over largest magnitude (0.001; more if compact)"},
               {"--memory", "MIB", "About how much to spend on tensors at a time (1024)"},
               json_option()}))),
          .run = verify_model};
}

}  // namespace nnplay::cli

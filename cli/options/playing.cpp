// The options of every command that runs a .nnp file.
#include "cli/options/playing.h"

#include <fmt/core.h>

#include "cli/console/text.h"
#include "cli/options/limits.h"
#include "cli/options/plugins.h"
#include "converter/user_input/files.h"
#include "converter/user_input/flags.h"

namespace nnplay::cli {
namespace {

uint64_t parse_seed(const Arguments& arguments) {
  const std::string text = arguments.text("--seed", "0");
  if (const auto seed = parse_number<uint64_t>(text)) return *seed;
  throw OptionError("--seed: expected a whole number from 0 up, got " + quote(text));
}

}  // namespace

std::vector<Option> with_input_options(std::vector<Option> files, const std::vector<Option>& own) {
  files.push_back(
      {"--input", "NAME=FILE",
       ".npy, .pb, PNG or JPEG; a model with one input needs no NAME=", Occurs::Repeated});
  files.push_back({"--threads", "N", "Threads to run on (the CPUs that the process may use)"});
  files.insert(files.end(), own.begin(), own.end());
  return files;
}

std::vector<Option> with_playing_options(const std::vector<Option>& own) {
  std::vector<Option> options =
      with_input_options({{"model", "MODEL.nnp", "The .nnp file", Occurs::Required}}, own);
  options.push_back({"--seed", "N", "Make random operators repeatable"});
  options.push_back({"--map", "", "Map the file; do not read it and check its weights"});
  options.push_back(plugin_option());
  return with_run_limits(with_memory_limit(with_load_limits(std::move(options))));
}

nnp_player_options parse_player_options(const Arguments& arguments) {
  constexpr int64_t kMaxThreads = 1024;  // More is a slip of the finger.
  return {.threads = static_cast<uint32_t>(
              arguments.count("--threads", nnp_available_cpus(), kMaxThreads)),
          .memory_limit = parse_memory_limit(arguments),
          .seed = parse_seed(arguments),
          .has_seed = arguments.has("--seed")};
}

InputSizes parse_input_sizes(const Arguments& arguments) {
  const auto fixed = [](const SizeRange& range, const char* flag) {
    if (range.min == range.max) return range.min;
    throw OptionError(fmt::format("{}: expected one size, got {}..{}", flag, range.min, range.max));
  };
  InputSizes sizes;
  for (const auto& [name, range] : parse_dims(arguments)) sizes.dims[name] = fixed(range, "--dim");
  for (const auto& [name, ranges] : parse_shapes(arguments)) {
    std::vector<int64_t>& shape = sizes.shapes[name];
    for (const SizeRange& range : ranges) shape.push_back(fixed(range, "--shape"));
  }
  return sizes;
}

Model load_model(const Arguments& arguments, const std::string& key, uint32_t flags) {
  const std::string path = arguments.text(key);
  if (arguments.has("--map")) flags |= NNP_LOAD_MAP;
  try {
    return Model(path, parse_load_limits(arguments, flags, plugin_layers(arguments)));
  } catch (const Error& error) {
    if (error.code() != NNP_INVALID_MODEL || !has_extension(path, ".onnx")) throw;
    throw std::runtime_error(
        quote(path) + ": expected a .nnp file, got an ONNX model; make one with 'nnplay convert'");
  }
}

}  // namespace nnplay::cli

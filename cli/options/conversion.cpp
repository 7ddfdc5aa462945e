// The options of every command that converts a model.
#include "cli/options/conversion.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "cli/console/text.h"
#include "cli/data/files.h"
#include "cli/data/tensor_file.h"
#include "cli/data/text_file.h"
#include "cli/model/ports.h"
#include "cli/options/calibration.h"
#include "cli/options/limits.h"
#include "cli/options/plugins.h"
#include "cli/options/values.h"

namespace nnplay::cli {
namespace {

template <typename T>
Array scalar(nnp_type type, T value) {
  const auto bytes = std::as_bytes(std::span(&value, 1));
  return {type, {}, {bytes.begin(), bytes.end()}};
}

Array parse_constant(const std::string& text) {
  if (text == "true" || text == "false") return scalar(NNP_BOOL, text == "true");
  if (const auto value = parse_number<int64_t>(text)) return scalar(NNP_INT64, *value);
  if (const auto value = parse_number<double>(text)) return scalar(NNP_FLOAT64, *value);
  return read_tensor(text);
}

/// Text is stored in one spelling, whichever editor saved it, and anything else as it is.
std::string read_metadata(const std::string& key, const std::string& path) {
  if (key == "labels") return read_text(path);
  const std::string file = read_file(path);
  return decode_text(file).value_or(file);
}

std::vector<float> parse_channels(const Arguments& arguments, const std::string& flag,
                                  const char* fallback) {
  const std::vector<std::string> pieces = split(arguments.text(flag, fallback), ',');
  std::vector<float> values;
  for (const std::string& piece : pieces) {
    const auto value = parse_number<float>(piece);
    if (!value || !std::isfinite(*value) || (pieces.size() != 1 && pieces.size() != 3)) {
      throw UsageError(fmt::format("{}: expected one number or three, as R,G,B, got {}", flag,
                                   quote(arguments.text(flag))));
    }
    values.push_back(*value);
  }
  return values;
}

std::map<std::string, ImageOptions> parse_images(const Arguments& arguments) {
  for (const char* flag : {"--mean", "--std", "--pixels", "--model-order", "--fit"}) {
    if (arguments.has(flag) && !arguments.has("--image")) {
      throw UsageError(fmt::format("{} needs --image NAME", flag));
    }
  }
  ImageOptions image{parse_channels(arguments, "--mean", "0"),
                     parse_channels(arguments, "--std", "1")};
  if (std::ranges::count(image.std, 0.0F) > 0) throw UsageError("--std: cannot divide by 0");
  if (arguments.has("--pixels")) {
    image.pixels = NNP_PIXELS_RGB + arguments.choice("--pixels", pixel_format_names());
  }
  image.model_order = NNP_PIXELS_RGB + arguments.choice("--model-order", {"rgb", "bgr"});
  if (arguments.has("--fit")) image.fit = NNP_FIT_STRETCH + arguments.choice("--fit", fit_names());
  if (arguments.has("--border") && image.fit != NNP_FIT_LETTERBOX) {
    throw UsageError("--border needs --fit letterbox");
  }
  image.border = parse_channels(arguments, "--border", "0");

  std::map<std::string, ImageOptions> images;
  for (const std::string& name : arguments.all("--image")) images[name] = image;
  return images;
}

std::vector<std::string> parse_channels_last(const Arguments& arguments) {
  std::vector<std::string> names;
  for (const auto& [name, layout] :
       parse_assignments(arguments, "--layout", "NAME=nhwc", Cut::AtLast)) {
    if (layout != "nhwc") throw UsageError("--layout: expected nhwc, got " + quote(layout));
    names.push_back(name);
  }
  return names;
}

/// In the order given, which numbers the states.
std::vector<StatePair> parse_states(const Arguments& arguments) {
  std::vector<StatePair> pairs;
  for (const std::string& text : arguments.all("--state")) {
    const Arguments one{{{"--state", {text}}}};
    for (const auto& [input, output] : parse_assignments(one, "--state", "IN=OUT", Cut::AtFirst)) {
      pairs.push_back({input, output});
    }
  }
  return pairs;
}

constexpr Backend kBackends[] = {Backend::Auto, Backend::Native, Backend::OneDnn};

std::vector<std::string> backend_names() { return {"auto", "native", "onednn"}; }

std::map<std::string, Backend> parse_placements(const Arguments& arguments) {
  std::map<std::string, Backend> placements;
  for (const auto& [node, name] :
       parse_assignments(arguments, "--place", "NODE=BACKEND", Cut::AtLast)) {
    const Arguments one{{{"--place", {name}}}};
    placements[node] = kBackends[one.choice("--place", backend_names())];
  }
  return placements;
}

std::vector<std::string> weight_names() { return {"f32", "f16", "bf16", "int8", "int4"}; }

void parse_compact_types(const Arguments& arguments, ConvertOptions& options) {
  constexpr Weights kWeights[] = {Weights::Float32, Weights::Float16, Weights::BFloat16,
                                  Weights::Int8, Weights::Int4};
  constexpr Quantization kQuantizations[] = {Quantization::Int8, Quantization::Dynamic};
  options.weights = kWeights[arguments.choice("--weights", weight_names())];
  if (arguments.has("--quantize")) {
    options.quantization = kQuantizations[arguments.choice("--quantize", {"int8", "dynamic"})];
  }
  const bool compacts = arguments.has("--quantize") || arguments.has("--weights");
  if (arguments.has("--max-error")) {
    options.max_error = arguments.amount("--max-error", 0);
    if (!compacts) throw UsageError("--max-error needs --quantize or --weights");
  }
  if (arguments.has("--calibration")) {
    if (!compacts) throw UsageError("--calibration needs --quantize or --weights");
    options.calibration = samples_in_folder(arguments.text("--calibration"));
  } else if (options.quantization == Quantization::Int8) {
    throw UsageError(
        "--quantize int8 needs --calibration DIR; --quantize dynamic needs no samples");
  } else if (options.max_error) {
    throw UsageError("--max-error needs --calibration DIR, the samples to measure the error on");
  }
}

}  // namespace

std::vector<Option> with_conversion_options(std::vector<Option> own) {
  constexpr Occurs kRepeated = Occurs::Repeated;
  add_options(own, "Inputs and outputs",
              {{"--shape", "NAME=1x3x224x224",
                "Fix an input's shape; an axis may be a range, as 16..1280", kRepeated},
               {"--dim", "NAME=128|1..512", "Fix or bound a named dimension", kRepeated},
               {"--const", "NAME=FILE.npy|VALUE", "Freeze an input; it leaves the model's inputs",
                kRepeated},
               {"--outputs", "A,B", "Cut the graph at these tensors", kRepeated},
               {"--layout", "NAME=nhwc", "Take or give this tensor channels-last", kRepeated},
               {"--state", "IN=OUT",
                "Keep OUT as the next run's IN, from zeros; both leave the interface", kRepeated},
               {"--stream", "", "Keep every recurrent layer's state between runs"}});
  add_options(
      own, "Pictures",
      {{"--image", "NAME", "The input becomes uint8 NHWC pixels, normalised in the model",
        kRepeated},
       {"--mean", "R,G,B", "Subtracted from the pixels; on the scale 0 to 255, in RGB order (0)"},
       {"--std", "R,G,B", "Then divides them; on the same scale (1)"},
       {"--pixels", join(pixel_format_names(), "|"),
        "What the caller passes (rgb, or gray for one channel)"},
       {"--model-order", "rgb|bgr", "What the network was trained on (rgb)"},
       {"--fit", join(fit_names(), "|"), "Take pictures of any size, and resize them in the model"},
       {"--border", "R,G,B", "The colour around a letterbox (0)"}});
  add_options(
      own, "Speed and size",
      {{"--optimize", "speed|size|none", "size: no weight layout larger than the original (speed)"},
       {"--weights", join(weight_names(), "|"),
        "Store weights narrow, and compute in float32 (f32)"},
       {"--quantize", "int8|dynamic", "Compute in integers; int8 needs --calibration"},
       {"--calibration", "DIR", "Samples: a .npy or picture each, or a folder each with NAME.npy"},
       {"--max-error", "E",
        "Allow a relative error of E (0.5); keeps layers in float32 to meet it"},
       {"--backend", join(backend_names(), "|"),
        "Who runs convolutions, products and poolings; auto: the faster (auto)"},
       {"--place", "NODE=BACKEND", "The same for one ONNX node, over --backend", kRepeated}});
  add_options(
      own, "Your own layers",
      {{"--functions", "LIB.onnx", "ONNX functions that define operators of the model", kRepeated},
       plugin_option()});
  add_options(
      own, "Metadata",
      {{"--meta", "KEY=VALUE|@FILE", "Store labels or anything else in the file", kRepeated},
       {"--strip", "", "Leave out the nodes' names"}});
  return with_conversion_limits(std::move(own));
}

ConvertOptions parse_conversion_options(const Arguments& arguments) {
  constexpr Optimize kGoals[] = {Optimize::Speed, Optimize::Size, Optimize::None};
  ConvertOptions options{
      .shapes = parse_shapes(arguments),
      .dims = parse_dims(arguments),
      .channels_last = parse_channels_last(arguments),
      .images = parse_images(arguments),
      .states = parse_states(arguments),
      .stream = arguments.has("--stream"),
      .metadata = parse_assignments(arguments, "--meta", "KEY=VALUE or KEY=@FILE", Cut::AtFirst),
      .optimize = kGoals[arguments.choice("--optimize", {"speed", "size", "none"})],
      .backend = kBackends[arguments.choice("--backend", backend_names())],
      .placements = parse_placements(arguments),
      .function_libraries = arguments.all("--functions"),
      .layers = plugin_layers(arguments),
      .strip = arguments.has("--strip"),
      .limits = parse_conversion_limits(arguments)};
  parse_compact_types(arguments, options);
  for (const std::string& list : arguments.all("--outputs")) {
    for (const std::string& name : split(list, ',')) options.outputs.push_back(name);
  }
  for (const auto& [name, text] :
       parse_assignments(arguments, "--const", "NAME=FILE or NAME=VALUE", Cut::AtFirst)) {
    options.constants[name] = parse_constant(text);
  }
  for (auto& [key, value] : options.metadata) {
    if (value.starts_with('@')) value = read_metadata(key, value.substr(1));
  }
  return options;
}

}  // namespace nnplay::cli

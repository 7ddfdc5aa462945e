// The options of every command that converts a model.
#include "cli/options/conversion.h"

#include "cli/console/text.h"
#include "cli/data/text_file.h"
#include "cli/options/limits.h"
#include "cli/options/plugins.h"
#include "converter/user_input/calibration.h"
#include "converter/user_input/files.h"
#include "converter/user_input/flags.h"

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

}  // namespace

std::vector<Option> with_conversion_options(std::vector<Option> own) {
  constexpr Occurs kRepeated = Occurs::Repeated;
  add_options(
      own, "Inputs and outputs",
      {{"--shape", "NAME=1x3x224x224", "Fix an input's shape; an axis may be a range, as 16..1280",
        kRepeated},
       {"--dim", "NAME=128|1..512", "Fix or bound a named dimension", kRepeated},
       {"--const", "NAME=FILE.npy|VALUE", "Freeze an input; it leaves the model's inputs",
        kRepeated},
       {"--outputs", "A,B", "Cut the graph at these tensors", kRepeated},
       {"--layout", "NAME=nhwc", "Take or give this tensor channels-last", kRepeated},
       {"--state", "IN=OUT", "Keep OUT as the next run's IN, from zeros; both leave the interface",
        kRepeated},
       {"--stream", "", "Take a sequence in blocks: keep recurrent states and causal layers' past"},
       {"--decoder", "", "Keep a language model's cache, mask and positions in the player"},
       {"--ragged", "", "With --decoder: also take the lengths of a batch's prompts"}});
  add_options(
      own, "Pictures",
      {{"--image", "NAME", "The input becomes uint8 NHWC pixels, normalised in the model",
        kRepeated},
       {"--mean", "R,G,B", "Subtracted from the pixels; on the scale 0 to 255, in RGB order (0)"},
       {"--std", "R,G,B", "Then divides them; on the same scale (1)"},
       {"--pixels", choice_names(kPixelsChoices),
        "What the caller passes (rgb, or gray for one channel)"},
       {"--yuv-matrix", choice_names(kYuvMatrixChoices), "The colours of nv12 and i420 (bt601)"},
       {"--yuv-range", choice_names(kYuvRangeChoices), "limited: Y is from 16 to 235 (limited)"},
       {"--model-order", choice_names(kModelOrderChoices), "What the network was trained on (rgb)"},
       {"--fit", choice_names(kFitChoices),
        "Take pictures of any size, and resize them in the model"},
       {"--border", "R,G,B", "The colour around a letterbox (0)"}});
  add_options(
      own, "Speed and size",
      {{"--optimize", choice_names(kOptimizeChoices),
        "size: no weight layout larger than the original (speed)"},
       {"--precision", choice_names(kPrecisionChoices),
        "fast: multiply 16-bit integers, for about 12 bits (float32)"},
       {"--weights", choice_names(kWeightsChoices),
        "Store weights narrow, and compute in float32 (f32)"},
       {"--quantize", choice_names(kQuantizationChoices),
        "Compute in integers; int8 needs --calibration"},
       {"--calibration", "DIR", "Samples: a .npy or picture each, or a folder each with NAME.npy"},
       {"--max-error", "E", "Keep just enough layers in float32 for a relative error of E"},
       {"--backend", choice_names(kBackendChoices),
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
  ConvertOptions options = parse_conversion_flags(arguments);
  for (const std::string& list : arguments.all("--outputs")) {
    for (const std::string& name : split(list, ',')) options.outputs.push_back(name);
  }
  for (const auto& [input, output] : arguments.assignments("--state", "IN=OUT", Cut::AtFirst)) {
    options.states.push_back({input, output});
  }
  for (const auto& [name, text] :
       arguments.assignments("--const", "NAME=FILE or NAME=VALUE", Cut::AtFirst)) {
    options.constants[name] = parse_constant(text);
  }
  for (const auto& [key, text] :
       arguments.assignments("--meta", "KEY=VALUE or KEY=@FILE", Cut::AtFirst)) {
    options.metadata[key] = text.starts_with('@') ? read_metadata(key, text.substr(1)) : text;
  }
  if (arguments.has("--calibration")) {
    options.calibration = samples_in_folder(arguments.text("--calibration"), print_notice);
  }
  // Now, so that wrong usage is reported before a model is loaded.
  validate(options);
  return options;
}

}  // namespace nnplay::cli

#include "converter/user_input/flags.h"

#include <fmt/core.h>

#include <cmath>

#include "converter/base/yuv.h"
#include "nnplay/nnplay.hpp"

namespace nnplay {
namespace {

std::optional<SizeRange> parse_range(std::string_view text) {
  const size_t dots = text.find("..");
  const auto min = parse_number<int64_t>(text.substr(0, dots));
  const auto max = dots == text.npos         ? min
                   : dots + 2 == text.size() ? SizeRange{}.max
                                             : parse_number<int64_t>(text.substr(dots + 2));
  if (!min || !max || *min < 0 || *max < *min) return std::nullopt;
  return SizeRange{*min, *max};
}

/// Refuses a flag that would have no effect without another.
void check_companions(const Arguments& arguments) {
  for (const char* flag : {"--mean", "--std", "--pixels", "--model-order", "--fit"}) {
    if (arguments.has(flag) && !arguments.has("--image")) {
      throw OptionError(fmt::format("{} needs --image", flag));
    }
  }
  for (const char* flag : {"--yuv-matrix", "--yuv-range"}) {
    const auto* pixels = find_choice(kPixelsChoices, arguments.text("--pixels"));
    if (arguments.has(flag) && (pixels == nullptr || !converter::is_frame(pixels->value))) {
      throw OptionError(fmt::format("{} needs --pixels nv12 or --pixels i420", flag));
    }
  }
  if (arguments.has("--border") && arguments.text("--fit") != "letterbox") {
    throw OptionError("--border needs --fit letterbox");
  }
  if (arguments.has("--calibration") && !arguments.has("--quantize") &&
      !arguments.has("--weights") && arguments.text("--precision") != "fast") {
    throw OptionError("--calibration needs --quantize, --weights or --precision fast");
  }
}

/// What is no number becomes NaN, which `validate` refuses.
std::vector<float> parse_colour(const std::string& text) {
  std::vector<float> colour;
  for (const std::string& piece : split(text, ',')) {
    colour.push_back(parse_number<float>(piece).value_or(NAN));
  }
  return colour;
}

ImageOptions parse_image(const Arguments& arguments) {
  ImageOptions image{.mean = parse_colour(arguments.text("--mean", "0")),
                     .std = parse_colour(arguments.text("--std", "1")),
                     .border = parse_colour(arguments.text("--border", "0"))};
  arguments.choose("--pixels", kPixelsChoices, image.pixels);
  arguments.choose("--yuv-matrix", kYuvMatrixChoices, image.yuv_matrix);
  arguments.choose("--yuv-range", kYuvRangeChoices, image.yuv_range);
  arguments.choose("--model-order", kModelOrderChoices, image.model_order);
  arguments.choose("--fit", kFitChoices, image.fit);
  return image;
}

Limits parse_limits(const Arguments& arguments) {
  const Limits usual;
  return {.max_nodes = arguments.count("--max-nodes", usual.max_nodes),
          .max_constant_bytes = arguments.bytes("--max-constant-bytes", usual.max_constant_bytes),
          .max_arena_bytes = arguments.bytes("--max-arena-bytes", usual.max_arena_bytes),
          .max_run_seconds = arguments.seconds("--max-run-seconds", usual.max_run_seconds)};
}

}  // namespace

std::map<std::string, std::vector<SizeRange>> parse_shapes(const Arguments& arguments) {
  std::map<std::string, std::vector<SizeRange>> shapes;
  for (const auto& [name, text] :
       arguments.assignments("--shape", "NAME=1x3x224x224", Cut::AtLast)) {
    std::vector<SizeRange>& shape = shapes[name];
    if (text.empty()) continue;  // A scalar.
    for (const std::string& axis : split(text, 'x')) {
      const auto range = parse_range(axis);
      if (!range)
        throw OptionError("--shape: expected sizes such as 1x3x224x224, got " + quote(text));
      shape.push_back(*range);
    }
  }
  return shapes;
}

std::map<std::string, SizeRange> parse_dims(const Arguments& arguments) {
  std::map<std::string, SizeRange> dims;
  for (const auto& [name, text] : arguments.assignments("--dim", "NAME=SIZE", Cut::AtLast)) {
    const auto range = parse_range(text);
    if (!range) throw OptionError("--dim: expected a size or a rising range, got " + quote(text));
    dims[name] = *range;
  }
  return dims;
}

ConvertOptions parse_conversion_flags(const Arguments& arguments) {
  check_companions(arguments);
  ConvertOptions options{.shapes = parse_shapes(arguments),
                         .dims = parse_dims(arguments),
                         .stream = arguments.has("--stream"),
                         .function_libraries = arguments.all("--functions"),
                         .layers = open_plugins(arguments.all("--plugin")),
                         .strip = arguments.has("--strip"),
                         .limits = parse_limits(arguments),
                         .decoder = arguments.has("--decoder"),
                         .ragged = arguments.has("--ragged")};
  arguments.choose("--optimize", kOptimizeChoices, options.optimize);
  arguments.choose("--weights", kWeightsChoices, options.weights);
  arguments.choose("--quantize", kQuantizationChoices, options.quantization);
  arguments.choose("--precision", kPrecisionChoices, options.precision);
  arguments.choose("--backend", kBackendChoices, options.backend);
  if (arguments.has("--max-error")) {
    options.max_error = parse_number<double>(arguments.text("--max-error")).value_or(NAN);
  }
  for (const std::string& name : arguments.all("--image")) {
    options.images[name] = parse_image(arguments);
  }
  for (const auto& [name, layout] : arguments.assignments("--layout", "NAME=nhwc", Cut::AtLast)) {
    if (layout != "nhwc") throw OptionError("--layout: expected nhwc, got " + quote(layout));
    options.channels_last.push_back(name);
  }
  for (const auto& [node, name] : arguments.assignments("--place", "NODE=BACKEND", Cut::AtLast)) {
    options.placements[node] = parse_choice(kBackendChoices, "--place", name);
  }
  return options;
}

}  // namespace nnplay

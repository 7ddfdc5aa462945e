// The rules on a conversion's options that hold for any model, and a file's record of its compact
// types. What depends on the model, such as whether a name exists, is checked as it is imported.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "converter/base/error.h"
#include "nnplay/converter.hpp"
#include "nnplay/nnplay.hpp"

namespace nnplay {
namespace {

void validate_colour(const char* flag, const std::vector<float>& colour) {
  const bool finite = std::ranges::all_of(colour, [](float x) { return std::isfinite(x); });
  if (finite && (colour.size() == 1 || colour.size() == 3)) return;
  throw OptionError(fmt::format("{}: expected one number or three, as R,G,B, got \"{}\"", flag,
                                fmt::join(colour, ",")));
}

void validate_image(const ImageOptions& image) {
  validate_colour("--mean", image.mean);
  validate_colour("--std", image.std);
  validate_colour("--border", image.border);
  if (std::ranges::count(image.std, 0.0F) > 0) throw OptionError("--std: cannot divide by 0");
  if (image.pixels != NNP_PIXELS_NONE && choice_name(kPixelsChoices, image.pixels).empty()) {
    throw OptionError("unknown pixel format");
  }
  if (choice_name(kYuvMatrixChoices, image.yuv_matrix).empty() ||
      choice_name(kYuvRangeChoices, image.yuv_range).empty()) {
    throw OptionError("unknown colour matrix or range");
  }
  if (image.fit != NNP_FIT_NONE && choice_name(kFitChoices, image.fit).empty()) {
    throw OptionError("unknown way to fit a picture");
  }
}

void validate_max_error(const ConvertOptions& options) {
  if (!(*options.max_error >= 0)) throw OptionError("--max-error: expected a number from 0 up");
  if (CompactTypes::of(options).flags().empty()) {
    throw OptionError("--max-error needs --quantize, --weights or --precision fast");
  }
  if (!options.calibration) {
    throw OptionError("--max-error needs --calibration, the samples to measure the error on");
  }
}

double tolerance_of(const auto& choices, auto value) {
  const auto* choice = find_choice(choices, choice_name(choices, value));
  return choice != nullptr ? choice->tolerance : 0;
}

}  // namespace

TensorView Array::view() const { return {type, data.data(), data.size(), shape}; }

void validate(const ConvertOptions& options) {
  for (const auto& [name, image] : options.images) validate_image(image);
  if (options.quantization == Quantization::Int8 && !options.calibration) {
    throw OptionError("--quantize int8 needs --calibration; --quantize dynamic needs no samples");
  }
  if (options.ragged && !options.decoder) throw OptionError("--ragged needs --decoder");
  if (options.decoder && (options.stream || !options.states.empty())) {
    throw OptionError("--decoder finds the states itself; leave out --state and --stream");
  }
  if (options.max_error) validate_max_error(options);
  if (options.quantization != Quantization::None && options.optimize == Optimize::None) {
    converter::refuse("--quantize works on fused layers; leave out --optimize none");
  }
}

CompactTypes CompactTypes::of(const Model& program) {
  CompactTypes types;
  std::istringstream words{std::string(program.metadata(kMetadataKey).value_or(""))};
  for (std::string flag, name; words >> flag >> name;) {
    const auto read = [&](const auto& choices, auto& value) {
      if (const auto* choice = find_choice(choices, name)) value = choice->value;
    };
    if (flag == "--weights") read(kWeightsChoices, types.weights);
    if (flag == "--quantize") read(kQuantizationChoices, types.quantization);
    if (flag == "--precision") read(kPrecisionChoices, types.precision);
  }
  return types;
}

std::string CompactTypes::flags() const {
  std::string text;
  if (quantization != Quantization::None) {
    text.append(" --quantize ").append(choice_name(kQuantizationChoices, quantization));
  }
  if (precision != Precision::Float32) {
    text.append(" --precision ").append(choice_name(kPrecisionChoices, precision));
  }
  if (weights != Weights::Float32) {
    text.append(" --weights ").append(choice_name(kWeightsChoices, weights));
  }
  return text.erase(0, 1);
}

double CompactTypes::tolerance() const {
  return std::max({VerifyOptions{}.tolerance, tolerance_of(kWeightsChoices, weights),
                   tolerance_of(kQuantizationChoices, quantization),
                   tolerance_of(kPrecisionChoices, precision)});
}

}  // namespace nnplay

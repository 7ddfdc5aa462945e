// Turns users' files into the tensors that a model takes.
#include "cli/model/inputs.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cmath>

#include "cli/console/command_line.h"
#include "cli/console/text.h"
#include "cli/data/elements.h"
#include "cli/data/tensor_file.h"
#include "cli/model/ports.h"

namespace nnplay::cli {
namespace {

enum PictureAxis { kBatch, kHeight, kWidth, kChannels };

[[noreturn]] void refuse(const nnp_port& port, const std::string& problem) {
  throw std::runtime_error(fmt::format("input {}: {}", quote(port.name), problem));
}

std::string format_type_and_shape(const nnp_port& port) {
  return fmt::format("{} {}", nnp_type_name(port.type), format_port_shape(port));
}

/// The input that `text` is meant for, and its file. Both names may hold an equals sign.
std::pair<size_t, std::string> find_input(const Model& model, const std::string& text) {
  for (size_t sign = text.rfind('='); sign != text.npos && sign > 0;
       sign = text.rfind('=', sign - 1)) {
    for (size_t i = 0; i < model.input_count(); ++i) {
      if (text.compare(0, sign, model.input(i).name) == 0) return {i, text.substr(sign + 1)};
    }
  }
  const size_t sign = text.find('=');
  if (sign != text.npos && access(text.c_str(), F_OK) != 0) {
    // Throws, and lists the names that there are.
    return {model.input_index(text.substr(0, sign)), text.substr(sign + 1)};
  }
  if (model.input_count() == 1) return {0, text};
  std::vector<std::string> names(model.input_count());
  for (size_t i = 0; i < names.size(); ++i) names[i] = quote(model.input(i).name);
  throw std::runtime_error(
      fmt::format("--input: expected NAME=FILE, got {}; the model's inputs are {}", quote(text),
                  names.empty() ? "none" : join(names, ", ")));
}

/// The nearest size that the axis allows, and at least 1.
int64_t nearest_size(const nnp_port& port, PictureAxis axis, double wanted) {
  const int64_t size = std::min<int64_t>(std::llround(wanted), port.max_shape[axis]);
  return std::max<int64_t>({size, port.min_shape[axis], 1});
}

/// The picture keeps its size where the model allows it, and else its proportions where it can.
std::vector<int64_t> choose_picture_shape(const nnp_port& port, const Picture& picture) {
  const double height = picture.height;
  const double width = picture.width;
  const double least = std::max(port.min_shape[kHeight] / height, port.min_shape[kWidth] / width);
  const double most = std::min(port.max_shape[kHeight] / height, port.max_shape[kWidth] / width);
  const double scale = std::min(std::max(1.0, least), most);
  return {nearest_size(port, kBatch, 1), nearest_size(port, kHeight, scale * height),
          nearest_size(port, kWidth, scale * width), port.shape[kChannels]};
}

/// Whether the proportions change by more than rounding a side to whole pixels explains.
bool is_stretched(const Picture& picture, int64_t width, int64_t height) {
  return std::abs(picture.width * height - picture.height * width) >=
         std::max(picture.width, picture.height);
}

void report_stretching(const nnp_port& port, const Picture& picture, const std::string& path,
                       int64_t width, int64_t height) {
  if (!is_stretched(picture, width, height)) return;
  print_notice(fmt::format(
      "input {}: {} is stretched from {}x{} to {}x{} pixels; to keep its proportions, convert the "
      "model with --fit crop or --fit letterbox",
      quote(port.name), quote(path), picture.width, picture.height, width, height));
}

Array fit_picture(const nnp_port& port, Picture picture, const std::string& path, bool quietly) {
  if (port.pixels == NNP_PIXELS_NONE || port.rank != 4) {
    refuse(port, fmt::format("expected {}, got the picture {}; to take pictures, convert the model "
                             "with --image {} and its --mean and --std",
                             format_type_and_shape(port), quote(path), printable(port.name)));
  }
  Array array{NNP_UINT8, choose_picture_shape(port, picture)};
  if (picture.height != array.shape[kHeight] || picture.width != array.shape[kWidth]) {
    if (!quietly) report_stretching(port, picture, path, array.shape[kWidth], array.shape[kHeight]);
    picture = resize(picture, array.shape[kWidth], array.shape[kHeight]);
  }
  array.data.reserve(dense_bytes(array.type, array.shape));
  for (int64_t i = 0; i < array.shape[kBatch]; ++i) append_pixels(picture, port.pixels, array.data);
  if (array.shape[kBatch] > 1 && !quietly) {
    print_notice(fmt::format("input {} takes a batch of {}, so the picture is repeated",
                             quote(port.name), array.shape[kBatch]));
  }
  return array;
}

Array fit_array(const nnp_port& port, Array array, const std::string& path, bool quietly) {
  const std::string mismatch =
      fmt::format("expected {}, got {} {} from {}", format_type_and_shape(port),
                  nnp_type_name(array.type), format_shape(array.shape), quote(path));
  if (array.type != port.type && !is_convertible(array.type, port.type)) refuse(port, mismatch);
  check_shape(port, array.shape, quote(path));
  if (array.type == port.type) return array;
  try {
    Array converted = convert_elements(array, port.type);
    if (!quietly) {
      print_notice(fmt::format("input {}: converted {} from {} to {}", quote(port.name),
                               quote(path), nnp_type_name(array.type), nnp_type_name(port.type)));
    }
    return converted;
  } catch (const std::runtime_error& error) {
    refuse(port, mismatch + ", and " + error.what());
  }
}

}  // namespace

Array read_input(const nnp_port& port, const std::string& path, bool quietly) {
  auto contents = read_tensor_or_picture(path);
  Array* array = std::get_if<Array>(&contents);
  return array ? fit_array(port, std::move(*array), path, quietly)
               : fit_picture(port, std::move(std::get<Picture>(contents)), path, quietly);
}

Inputs read_inputs(const Model& model, const std::vector<std::string>& assignments) {
  Inputs inputs(model.input_count());
  for (const std::string& text : assignments) {
    const auto [index, path] = find_input(model, text);
    const nnp_port& port = model.input(index);
    if (inputs[index])
      throw UsageError(fmt::format("--input: {} is given twice", quote(port.name)));
    inputs[index] = read_input(port, path);
  }
  return inputs;
}

void check_shape(const nnp_port& port, std::span<const int64_t> shape, const std::string& source) {
  bool fits = shape.size() == port.rank;
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    fits = shape[axis] >= port.min_shape[axis] && shape[axis] <= port.max_shape[axis];
  }
  if (fits) return;
  refuse(port, fmt::format("expected the shape {}, got {} from {}", format_port_shape(port),
                           format_shape(shape), source));
}

std::vector<TensorView> views_of(const Model& model, const Inputs& inputs) {
  std::vector<TensorView> views;
  std::vector<std::string> missing;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const nnp_port& port = model.input(i);
    if (inputs[i]) {
      views.push_back(view_of(*inputs[i]));
    } else {
      missing.push_back(fmt::format("{} ({})", quote(port.name), format_type_and_shape(port)));
    }
  }
  if (missing.empty()) return views;
  throw std::runtime_error(
      fmt::format("missing input {}; give each as --input NAME=FILE", join(missing, ", ")));
}

}  // namespace nnplay::cli

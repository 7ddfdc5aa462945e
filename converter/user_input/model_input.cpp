#include "converter/user_input/model_input.h"

#include <fmt/core.h>

#include <cmath>

#include "converter/user_input/elements.h"
#include "converter/user_input/files.h"
#include "converter/user_input/text.h"

namespace nnplay {
namespace {

std::string format_axis(const nnp_port& port, uint32_t axis) {
  if (port.shape[axis] >= 0) return std::to_string(port.shape[axis]);
  const std::string name = printable(port.axis_names[axis]);
  const int64_t min = port.min_shape[axis];
  const int64_t max = port.max_shape[axis];
  if (min <= 1 && max == INT64_MAX) return name.empty() ? "?" : name;
  return fmt::format("{}{}{}..{}", name, name.empty() ? "" : "=", min,
                     max == INT64_MAX ? "" : std::to_string(max));
}

enum PictureAxis { kBatch, kHeight, kWidth, kChannels };

[[noreturn]] void refuse(const nnp_port& port, const std::string& problem) {
  throw std::runtime_error(fmt::format("input {}: {}", quote(port.name), problem));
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
                       int64_t width, int64_t height, const Notify& notify) {
  if (!notify || !is_stretched(picture, width, height)) return;
  notify(fmt::format(
      "input {}: {} is stretched from {}x{} to {}x{} pixels; to keep its proportions, convert the "
      "model with --fit crop or --fit letterbox",
      quote(port.name), quote(path), picture.width, picture.height, width, height));
}

Array fit_picture(const nnp_port& port, Picture picture, const std::string& path,
                  const Notify& notify) {
  if (port.pixels == NNP_PIXELS_NONE || port.rank != 4) {
    refuse(port, fmt::format("expected {}, got the picture {}; to take pictures, convert the model "
                             "with --image {} and its --mean and --std",
                             format_type_and_shape(port), quote(path), printable(port.name)));
  }
  Array array{NNP_UINT8, choose_picture_shape(port, picture)};
  if (picture.height != array.shape[kHeight] || picture.width != array.shape[kWidth]) {
    report_stretching(port, picture, path, array.shape[kWidth], array.shape[kHeight], notify);
    picture = resize(picture, array.shape[kWidth], array.shape[kHeight]);
  }
  array.data.reserve(dense_bytes(array.type, array.shape));
  for (int64_t i = 0; i < array.shape[kBatch]; ++i) append_pixels(picture, port.pixels, array.data);
  if (array.shape[kBatch] > 1 && notify) {
    notify(fmt::format("input {} takes a batch of {}, so the picture is repeated", quote(port.name),
                       array.shape[kBatch]));
  }
  return array;
}

Array fit_array(const nnp_port& port, Array array, const std::string& path, const Notify& notify) {
  const std::string mismatch =
      fmt::format("expected {}, got {} {} from {}", format_type_and_shape(port),
                  nnp_type_name(array.type), format_shape(array.shape), quote(path));
  if (array.type != port.type && !is_convertible(array.type, port.type)) refuse(port, mismatch);
  check_shape(port, array.shape, quote(path));
  if (array.type == port.type) return array;
  try {
    Array converted = convert_elements(array, port.type);
    if (notify) {
      notify(fmt::format("input {}: converted {} from {} to {}", quote(port.name), quote(path),
                         nnp_type_name(array.type), nnp_type_name(port.type)));
    }
    return converted;
  } catch (const std::runtime_error& error) {
    refuse(port, mismatch + ", and " + error.what());
  }
}

}  // namespace

std::string format_port_shape(const nnp_port& port) {
  std::vector<std::string> axes(port.rank);
  for (uint32_t axis = 0; axis < port.rank; ++axis) axes[axis] = format_axis(port, axis);
  return '[' + join(axes, ", ") + ']';
}

std::string format_type_and_shape(const nnp_port& port) {
  return fmt::format("{} {}", nnp_type_name(port.type), format_port_shape(port));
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

Array read_input(const nnp_port& port, const std::string& path, const Notify& notify) {
  auto contents = read_tensor_or_picture(path);
  Array* array = std::get_if<Array>(&contents);
  return array ? fit_array(port, std::move(*array), path, notify)
               : fit_picture(port, std::move(std::get<Picture>(contents)), path, notify);
}

}  // namespace nnplay

#include "converter/user_input/model_input.h"

#include <fmt/core.h>

#include <cmath>

#include "converter/base/yuv.h"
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

/// The sizes that a port allows a side of a picture: whole `unit`s of pixels, from `least` to
/// `most`.
struct Side {
  Side(const nnp_port& port, PictureAxis axis) {
    const bool is_frame = converter::is_frame(port.pixels);
    unit = is_frame ? 2 : 1;
    // Two lines of a frame take three rows.
    elements = is_frame && axis == kHeight ? 3 : unit;
    least = port.min_shape[axis] / elements + (port.min_shape[axis] % elements > 0 ? 1 : 0);
    most = port.max_shape[axis] / elements;
  }

  /// In pixels, and at least one unit.
  int64_t nearest(double pixels) const {
    return unit *
           std::max<int64_t>({std::min<int64_t>(std::llround(pixels / unit), most), least, 1});
  }
  int64_t extent_for(int64_t pixels) const { return pixels / unit * elements; }

  int64_t unit;
  /// What a unit takes of the axis.
  int64_t elements;
  int64_t least;
  int64_t most;
};

/// The picture keeps its size where the model allows it, and else its proportions where it can.
double choose_scale(const Picture& picture, const Side& down, const Side& across) {
  const double height = static_cast<double>(picture.height) / down.unit;
  const double width = static_cast<double>(picture.width) / across.unit;
  const double least = std::max(down.least / height, across.least / width);
  const double most = std::min(down.most / height, across.most / width);
  return std::min(std::max(1.0, least), most);
}

/// Whether the proportions change by more than rounding a side to whole units explains.
bool is_stretched(const Picture& picture, int64_t width, int64_t height, int64_t unit) {
  return std::abs(picture.width * height - picture.height * width) >=
         unit * std::max(picture.width, picture.height);
}

void report_stretching(const nnp_port& port, const Picture& picture, const std::string& path,
                       int64_t width, int64_t height, const Notify& notify) {
  if (!notify) return;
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
  const Side down(port, kHeight);
  const Side across(port, kWidth);
  const double scale = choose_scale(picture, down, across);
  const int64_t height = down.nearest(scale * picture.height);
  const int64_t width = across.nearest(scale * picture.width);
  if (picture.height != height || picture.width != width) {
    if (is_stretched(picture, width, height, down.unit)) {
      report_stretching(port, picture, path, width, height, notify);
    }
    picture = resize(picture, width, height);
  }
  Array array{NNP_UINT8,
              {std::max<int64_t>(port.min_shape[kBatch], 1), down.extent_for(height),
               across.extent_for(width), port.shape[kChannels]}};
  array.data.reserve(dense_bytes(array.type, array.shape));
  for (int64_t i = 0; i < array.shape[kBatch]; ++i) append_pixels(picture, port, array.data);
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

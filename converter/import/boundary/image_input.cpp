// --image: an input that takes pixels and normalises them in the model.
#include <algorithm>

#include "converter/base/yuv.h"
#include "converter/import/boundary/boundary.h"
#include "converter/import/boundary/image_fit.h"
#include "converter/import/boundary/image_frames.h"

namespace nnplay::converter {
namespace {

bool is_channel_count(const Dim& extent) { return extent == 1 || extent == 3; }

/// Where the channels are in [n, c, h, w] or [n, h, w, c].
int channel_axis_of(const Shape& shape) {
  if (shape.size() == 4 && is_channel_count(shape[1])) return 1;
  if (shape.size() == 4 && is_channel_count(shape[3])) return 3;
  refuse(
      "--image needs a picture of 1 or 3 channels, first or last, but its shape is {}; if the "
      "channels are dynamic, fix them with --shape",
      to_string(shape));
}

int64_t channel_count(nnp_pixels pixels) {
  return pixels == NNP_PIXELS_GRAY                              ? 1
         : pixels == NNP_PIXELS_RGB || pixels == NNP_PIXELS_BGR ? 3
                                                                : 4;
}

/// One value or three, given in RGB order, as a vector in the model's.
Value per_colour(Graph& graph, const std::vector<float>& given, const char* option,
                 const Dim& channels, bool bgr) {
  std::vector<double> values(given.begin(), given.end());
  if (values.size() == 3 && values[0] == values[1] && values[1] == values[2]) values.resize(1);
  if (values.size() != 1 && channels != std::ssize(values)) {
    refuse("{} has {} different values, but the network takes {} channels", option, values.size(),
           channels.str());
  }
  if (bgr) std::reverse(values.begin(), values.end());
  return constant(graph, Tensor::of_reals(values));
}

/// The caller's [batch, height, width] under --fit, for a network that takes `shape`.
Shape free_picture_shape(Graph& graph, const Shape& shape, nnp_fit fit,
                         const std::map<std::string, SizeRange>& ranges, Port& port) {
  constexpr int64_t kTypicalSides[] = {480, 640};
  if (shape[1].min() < 1 || shape[2].min() < 1 || !is_static(part_of(shape, 1, 3))) {
    refuse(
        "--fit needs a size to bring pictures to, but the network's own height and width are not "
        "fixed; give them with --shape");
  }
  port.fit = fit;
  port.fitted_height = shape[1].value();
  port.fitted_width = shape[2].value();
  Shape pictures = {shape[0]};
  for (int side = 0; side < 2; ++side) {
    const std::string& name = port.axis_names[1 + side] = kPictureAxes[side];
    const SizeRange range = ranges.contains(name) ? ranges.at(name) : SizeRange{};
    const int64_t least = std::max<int64_t>(range.min, 1);
    if (range.max < least) refuse("{} cannot be from {} to {}", name, least, range.max);
    pictures.push_back(graph.add_symbol({.name = fmt::format("{}[{}]", port.name, 1 + side),
                                         .min = least,
                                         .max = range.max,
                                         .typical = kTypicalSides[side],
                                         .from_data = false}));
  }
  return pictures;
}

/// Adds an input of whole pixels. Returns them without alpha, and resized if the port has a fit.
Value add_pixel_input(Graph& graph, const Shape& pictures, const Port& port) {
  const int64_t given = channel_count(port.pixels);
  Value x = graph.add_input({ElementType::U8, joined(pictures, {given})});
  // The resized pixels are not rounded, so that no kernel set can tip one to the next level.
  if (port.fit != NNP_FIT_NONE) x = resized(x, port.fit, port.fitted_height, port.fitted_width);
  return slice(x, 3, 0, std::min<int64_t>(given, 3));
}

/// The colour around a letterbox, as the network's channels.
Value border_colour(Graph& graph, const std::vector<float>& colour, const Dim& channels, bool bgr) {
  if (!std::ranges::all_of(colour, [](float x) { return x >= 0 && x <= 255; })) {
    refuse("--border must be from 0 to 255");
  }
  return per_colour(graph, colour, "--border", channels, bgr);
}

}  // namespace

Shape numbered_as_given(Graph& graph, Shape shape, const std::string& input) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].is_constant()) continue;
    Symbol symbol = *shape[axis].symbols().front();
    symbol.name = fmt::format("{}[{}]", input, axis);
    shape[axis] = graph.add_symbol(std::move(symbol));
  }
  return shape;
}

Value add_image_input(Graph& graph, const TensorType& type, const ImageOptions& options,
                      const std::map<std::string, SizeRange>& ranges, Port& port) {
  // A model may take one picture, with no batch axis.
  const bool unbatched = type.shape.size() == 3;
  Shape shape = unbatched ? joined({1}, type.shape) : type.shape;
  if (unbatched) port.axis_names.insert(port.axis_names.begin(), "");
  const int channel_axis = channel_axis_of(shape);
  const Dim channels = shape[channel_axis];
  shape.erase(shape.begin() + channel_axis);
  port.axis_names.erase(port.axis_names.begin() + channel_axis);
  port.axis_names.emplace_back();
  port.pixels = options.pixels != NNP_PIXELS_NONE ? options.pixels
                : channels == 1                   ? NNP_PIXELS_GRAY
                                                  : NNP_PIXELS_RGB;

  shape = numbered_as_given(graph, shape, port.name);

  const bool fits = options.fit != NNP_FIT_NONE;
  const Shape pictures = fits ? free_picture_shape(graph, shape, options.fit, ranges, port) : shape;
  Value x;
  if (is_frame(port.pixels)) {
    port.yuv_matrix = options.yuv_matrix;
    port.yuv_range = options.yuv_range;
    x = add_frame_input(graph, pictures, port);
    // A dynamic height is now told by the frame's rows.
    if (!fits) shape = part_of(x.shape(), 0, 3);
  } else {
    x = add_pixel_input(graph, pictures, port);
  }
  const bool given_bgr = port.pixels == NNP_PIXELS_BGR || port.pixels == NNP_PIXELS_BGRA;
  const bool model_bgr = options.model_order == NNP_PIXELS_BGR;
  if (given_bgr != (model_bgr && channels == 3)) x = reverse(x, 3);
  x = cast(x, ElementType::F32);
  if (channels == 1 && x.extent(3) == 3) {
    // The luma of ITU-R BT.601, which is what imaging libraries mean by grey.
    x = matmul(x, constant(graph, Tensor::of_reals({0.299, 0.587, 0.114}).reshaped({3, 1})));
  }
  if (options.fit == NNP_FIT_LETTERBOX) {
    const Value border = border_colour(graph, options.border, channels, model_bgr);
    x = broadcast_to(x, broadcast_shapes(graph, x.shape(), border.shape()));
    x = centred(x, port.fitted_height, port.fitted_width, border);
  }
  x = (x - per_colour(graph, options.mean, "--mean", channels, model_bgr)) /
      per_colour(graph, options.std, "--std", channels, model_bgr);
  if (!is_float(type.element)) x = apply(MapOp::Round, x);
  x = move_axis(broadcast_to(cast(x, type.element), joined(shape, {channels})), 3, channel_axis);
  return unbatched ? squeeze(x, {0}) : x;
}

}  // namespace nnplay::converter

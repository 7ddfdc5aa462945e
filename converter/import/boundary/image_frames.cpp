// A chroma sample serves its 2 x 2 pixels alike. Under --fit the planes are resized first, so that
// only the network's own pixels are ever converted to RGB.
#include "converter/import/boundary/image_frames.h"

#include "converter/base/yuv.h"
#include "converter/import/boundary/image_fit.h"

namespace nnplay::converter {
namespace {

/// A frame's axis, which has `per_pair` elements for each two pixels along the picture's `side`.
Dim frame_axis(Graph& graph, const Dim& side, int64_t per_pair, std::string name) {
  const auto extent = [&](int64_t pairs) {
    return pairs >= kUnbounded / per_pair ? kUnbounded : per_pair * pairs;
  };
  return graph.add_symbol({.name = std::move(name),
                           .min = extent(side.min() / 2 + side.min() % 2),
                           .max = extent(side.max() / 2),
                           .typical = extent(side.typical() / 2),
                           .from_data = false});
}

/// Both are [batch, rows, columns, channels]. `chroma` has U and V.
struct Planes {
  Value luma;
  Value chroma;
};

Planes planes_of(Value frames, nnp_pixels format) {
  const Dim& batch = frames.extent(0);
  const Dim rows = floor_div(frames.extent(1), 3);
  const Dim columns = floor_div(frames.extent(2), 2);
  require(frames.graph(),
          equal(frames.extent(1) - 3 * rows + frames.extent(2) - 2 * columns, Dim(0)),
          "a frame needs a multiple of 3 rows (height * 3 / 2) and an even width, but is {} by {}",
          {frames.extent(1), frames.extent(2)});
  const Value bytes = merge_axes(frames, 1, 4);
  const Dim samples = rows * columns;
  const Value chroma = slice(bytes, 1, 4 * samples, 2 * samples);
  return {reshape(slice(bytes, 1, 0, 4 * samples), {batch, 2 * rows, 2 * columns, 1}),
          format == NNP_PIXELS_NV12 ? reshape(chroma, {batch, rows, columns, 2})
                                    : move_axis(reshape(chroma, {batch, 2, rows, columns}), 1, 3)};
}

Value repeated_for_each_pixel(Value chroma) {
  const Shape& shape = chroma.shape();
  const Value blocks =
      broadcast_to(unsqueeze(chroma, {2, 4}), {shape[0], shape[1], 2, shape[2], 2, shape[3]});
  return reshape(blocks, {shape[0], 2 * shape[1], 2 * shape[2], shape[3]});
}

/// For planes of one size. It computes with the channels first, where the rows are long.
Value to_rgb(const Planes& planes, const YuvCoding& coding) {
  const auto plane = [](Value x, int channel) {
    return cast(slice(move_axis(x, 3, 1), 1, channel, 1), ElementType::F32);
  };
  const Value y = (plane(planes.luma, 0) - coding.black) * coding.luma_step;
  const Value u = plane(planes.chroma, 0) - YuvCoding::kGrey;
  const Value v = plane(planes.chroma, 1) - YuvCoding::kGrey;
  const double green_by_u = coding.blue_step * coding.blue / coding.green;
  const double green_by_v = coding.red_step * coding.red / coding.green;
  std::vector<Value> colours = {y + v * coding.red_step, y - u * green_by_u - v * green_by_v,
                                y + u * coding.blue_step};
  for (Value& colour : colours) colour = min(max(colour, 0.0), 255.0);
  return move_axis(concat(colours, 1), 1, 3);
}

}  // namespace

Value add_frame_input(Graph& graph, const Shape& pictures, Port& port) {
  const bool fits = port.fit != NNP_FIT_NONE;
  for (const Dim& side : part_of(pictures, 1, 3)) {
    if (!side.is_constant() || side.value() % 2 == 0) continue;
    refuse("a frame's height and width are even, so one cannot be {}; {}", side.value(),
           fits ? "change --dim" : "resize frames in the model, with --fit");
  }
  // That axis no longer counts the picture's lines.
  port.axis_names[1] = fits ? "frame_rows" : "";
  Shape shape = {pictures[0], frame_axis(graph, pictures[1], 3, port.name + "[1]"), pictures[2], 1};
  // The tools make up frames of the typical size.
  if (shape[2].typical() % 2 != 0) shape[2] = frame_axis(graph, shape[2], 2, port.name + "[2]");
  Planes planes = planes_of(graph.add_input({ElementType::U8, shape}), port.pixels);
  if (fits) {
    planes = {resized(planes.luma, port.fit, port.fitted_height, port.fitted_width),
              resized(planes.chroma, port.fit, port.fitted_height, port.fitted_width, 2)};
  } else {
    planes.chroma = repeated_for_each_pixel(planes.chroma);
  }
  return to_rgb(planes, YuvCoding(port.yuv_matrix, port.yuv_range));
}

}  // namespace nnplay::converter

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

/// The same with the channels first, where the rows are long, and split into the pairs of rows that
/// share a row of chroma: [batch, channels, pairs, 2 or 1, columns].
Planes in_pairs_of_rows(const Planes& planes) {
  const Value chroma = move_axis(planes.chroma, 3, 1);
  const Value repeated = broadcast_to(unsqueeze(chroma, {4}), joined(chroma.shape(), {2}));
  return {split_axis(move_axis(planes.luma, 3, 1), 2, {chroma.extent(2), 2}),
          unsqueeze(merge_axes(repeated, 3, 5), {3})};
}

/// For planes that broadcast, with the channels first.
Value to_rgb(const Planes& planes, const YuvCoding& coding) {
  const auto plane = [](Value x, int channel) {
    return cast(slice(x, 1, channel, 1), ElementType::F32);
  };
  const Value y = (plane(planes.luma, 0) - coding.black) * coding.luma_step;
  const Value u = plane(planes.chroma, 0) - YuvCoding::kGrey;
  const Value v = plane(planes.chroma, 1) - YuvCoding::kGrey;
  const double green_by_u = coding.blue_step * coding.blue / coding.green;
  const double green_by_v = coding.red_step * coding.red / coding.green;
  const Value tints =
      concat({v * coding.red_step, u * -green_by_u - v * green_by_v, u * coding.blue_step}, 1);
  return min(max(y + tints, 0.0), 255.0);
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
  port.axis_names[1] = "frame_rows";
  Shape shape = {pictures[0], frame_axis(graph, pictures[1], 3, port.name + "[1]"), pictures[2], 1};
  // The tools make up frames of the typical size.
  if (shape[2].typical() % 2 != 0) shape[2] = frame_axis(graph, shape[2], 2, port.name + "[2]");
  const Planes planes = planes_of(graph.add_input({ElementType::U8, shape}), port.pixels);
  const YuvCoding coding(port.yuv_matrix, port.yuv_range);
  if (!fits) return move_axis(merge_axes(to_rgb(in_pairs_of_rows(planes), coding), 2, 4), 1, 3);
  const auto fitted = [&](Value plane, int64_t subsampling) {
    return move_axis(resized(plane, port.fit, port.fitted_height, port.fitted_width, subsampling),
                     3, 1);
  };
  return move_axis(to_rgb({fitted(planes.luma, 1), fitted(planes.chroma, 2)}, coding), 1, 3);
}

}  // namespace nnplay::converter

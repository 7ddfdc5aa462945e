#include "src/steps/winograd/inputs.h"

#include "kernels/product.h"

namespace nnplay::player {
namespace {

/// Calls `visit(i, corner)` for each input of a block.
template <class Visit>
void for_each_input(const WinogradLayer& layer, int64_t first, int64_t count, const Visit& visit) {
  const ConvAxis& d = layer.geometry.d();
  int64_t input = 0;
  layer.for_each_tile(first, count, [&](int64_t i, const Corner& at) {
    for (int64_t tap = d.taps - layer.new_planes(i, at); tap < d.taps; ++tap) {
      for (int64_t down = 0; down < layer.h.pieces.count; ++down) {
        for (int64_t across = 0; across < layer.w.pieces.count; ++across) {
          visit(input++, layer.input_corner(at, tap, down, across));
        }
      }
    }
  });
}

bool is_interior(const WinogradLayer& layer, const Corner& at) {
  return layer.geometry.d().inside(at.d) && at.h >= 0 && at.w >= 0 &&
         at.h + (layer.h.inputs() - 1) * layer.h.spacing < layer.geometry.h().x_extent &&
         at.w + (layer.w.inputs() - 1) * layer.w.spacing < layer.geometry.w().x_extent;
}

/// Points at the inputs of a tile that hangs over a border, column by column.
void point_at_inputs(const WinogradLayer& layer, TilePixels& pixels, const float* x,
                     const Corner& at, const float* zeros) {
  const ConvAxis h = layer.geometry.h();
  const ConvAxis w = layer.geometry.w();
  const int64_t height = layer.h.inputs();
  const int64_t width = layer.w.inputs();
  const int64_t corner = x_offset(layer, at);
  std::fill_n(pixels.begin(), height * width, zeros);
  if (!layer.geometry.d().inside(at.d)) return;
  int64_t top = 0;
  int64_t bottom = height;
  while (top < bottom && !h.inside(at.h + top * layer.h.spacing)) ++top;
  while (top < bottom && !h.inside(at.h + (bottom - 1) * layer.h.spacing)) --bottom;
  for (int64_t column = 0; column < width; ++column) {
    if (!w.inside(at.w + column * layer.w.spacing)) continue;
    const int64_t start = corner + column * layer.w.spacing * w.x_stride;
    for (int64_t row = top; row < bottom; ++row) {
      pixels[column * height + row] = x + (start + row * layer.h.spacing * h.x_stride);
    }
  }
}

}  // namespace

void transform_inputs(const WinogradLayer& layer, const Frame& frame, int64_t first, int64_t count,
                      PointMatrices inputs, float* scratch, float* magnitudes) {
  const auto transform = frame.kernels->product->input_transform;
  const float* x = frame.at<float>(layer.x);
  const TileAxis& h = layer.h;
  const TileAxis& w = layer.w;
  const int64_t pitch = layer.pitch();
  float* half = scratch + kPassChannels;
  TilePixels interior;
  TilePixels border;
  TilePixels halves;
  interior.point(x, w.inputs(), w.spacing * layer.geometry.w().x_stride, h.inputs(),
                 h.spacing * layer.geometry.h().x_stride);
  halves.point(half, h.points(), w.inputs() * kHalfStride, w.inputs(), kHalfStride);
  nnp_winograd_pass down{.matrix = h.input_transform(),
                         .lines = w.inputs(),
                         .results = h.points(),
                         .epilogue = {.y_stride = w.inputs() * kHalfStride},
                         .y_line_stride = kHalfStride};
  nnp_winograd_pass across{.matrix = w.input_transform(),
                           .lines = h.points(),
                           .results = w.points(),
                           .x = halves.data(),
                           .epilogue = {.y = inputs.first, .y_stride = inputs.point_stride},
                           .y_line_stride = w.points() * inputs.point_stride};
  // A tile of one line takes one pass, straight from x.
  const bool is_line = h.points() == 1;
  nnp_winograd_pass& reading = is_line ? across : down;
  const int64_t last = layer.inputs_of(first, count) - 1;
  for_each_input(layer, first, count, [&](int64_t input, const Corner& at) {
    const bool inside = is_interior(layer, at);
    if (magnitudes != nullptr) *(reading.magnitude = magnitudes + input) = 0;
    for (int64_t channel = 0; channel < layer.channels; channel += kPassChannels) {
      if (!inside) point_at_inputs(layer, border, x + channel, at, scratch);
      reading.x = inside ? interior.data() : border.data();
      reading.x_offset = inside ? x_offset(layer, at) + channel : 0;
      reading.channels = std::min(kPassChannels, layer.channels - channel);
      const int64_t advance = std::min(kPassChannels, pitch - channel);
      if (layer.filters == Filters::Fused) {
        across.epilogue.y = inputs.first + fused_offset(layer, input, channel);
      }
      if (is_line) {
        transform(&across);
        across.epilogue.y += advance;
        continue;
      }
      down.epilogue.y = half + across.channels;
      transform(&down);
      across.channels += advance;
      if (across.channels + pitch <= kPassChannels && input < last) continue;
      transform(&across);
      across.epilogue.y += across.channels;
      across.channels = 0;
    }
  });
}

}  // namespace nnplay::player

#include "src/onednn/pieces.h"

#include <algorithm>

#include "schema/panels.h"

namespace nnplay::player::onednn {
namespace {

/// A slab's weights fit in 512 kB of L2, unless that leaves it too few channels to be worth reading
/// x for.
constexpr int64_t kSlabFloats = 128 << 10;
constexpr int64_t kLeastSlabChannels = 64;
/// Two panels, which is also the widest register tile that oneDNN has for AVX2.
constexpr int64_t kSlabMultiple = int64_t{2} * NNP_PANEL_WIDTH;
/// Some 100 us, beside which the few that a call takes do not show.
constexpr int64_t kPieceMultiplies = 4 << 20;
/// A piece is still in L2 when it is copied or activated, unless that leaves it too few pixels to
/// be worth reading the weights for.
constexpr int64_t kPieceFloats = 32 << 10;
constexpr int64_t kFewestPixels = 128;
/// These bound the time and memory that binding takes.
constexpr int64_t kMostSlices = 256;
constexpr int64_t kMostSlabs = 64;
/// oneDNN's kernels hold offsets in 32 bits.
constexpr int64_t kLargestOperand = 1 << 28;

/// Depends on the weights alone, so that they need not be reordered for another shape.
int64_t slab_columns(const Layer& layer) {
  const int64_t columns = layer.y.extent[kChannels];
  if (layer.groups > 1 || !layer.weights) return columns;
  const int64_t widest = std::max(kSlabFloats / layer.depth(), kLeastSlabChannels);
  const int64_t slabs = std::min(divide_up(columns, widest), kMostSlabs);
  return std::min(divide_up(divide_up(columns, slabs), kSlabMultiple) * kSlabMultiple, columns);
}

int64_t slice_pixels(const Layer& layer, int64_t columns) {
  const int64_t by_work = kPieceMultiplies / layer.depth() / columns;
  const int64_t by_cache = kPieceFloats / std::max(columns, layer.x.extent[kChannels]);
  return std::max(std::min(by_work, by_cache), kFewestPixels);
}

int64_t pixels_within(const Tensor& image, int axis) {
  int64_t pixels = 1;
  while (++axis < kChannels) pixels *= image.extent[axis];
  return pixels;
}

/// The batch if images are small, or else their outermost axis.
int axis_to_slice(const Tensor& y, int64_t pixels) {
  if (pixels_within(y, 0) <= pixels) return 0;
  int axis = 1;
  while (y.extent[axis] == 1) ++axis;
  return axis;
}

void repeat_over_batch(Layer& layer) {
  layer.repeats.push(layer.y.extent[0],
                     {layer.x.stride[0], layer.y.stride[0], layer.residual.stride[0], 0});
  layer.x.extent[0] = layer.y.extent[0] = 1;
}

/// Gives the piece `count` outputs from `first` on along one axis, and the inputs that they read.
bool cover(const Layer& layer, int axis, int64_t first, int64_t count, Piece& piece) {
  const Window& window = layer.window[axis];
  const int64_t inputs = layer.x.extent[axis];
  const int64_t begin = first * window.stride - window.padding;
  int64_t end = begin + (count - 1) * window.stride + window.span();
  // Inputs left over from the last stride are kept, so that x stays dense.
  if (end < inputs && inputs - end < window.stride) end = inputs;
  const int64_t before = std::max<int64_t>(-begin, 0);
  const int64_t after = std::max<int64_t>(end - inputs, 0);
  piece.x.first[axis] = begin + before;
  piece.x.extent[axis] = end - after - piece.x.first[axis];
  piece.y.first[axis] = first;
  piece.y.extent[axis] = count;
  piece.problem.axes[axis] = {.x_extent = piece.x.extent[axis],
                              .y_extent = count,
                              .before = before,
                              .after = after,
                              .taps = window.taps,
                              .stride = window.stride,
                              .dilation = window.dilation};
  return std::max(before, after) < window.span();
}

}  // namespace

int64_t Box::elements() const {
  int64_t count = 1;
  for (const int64_t size : extent) count *= size;
  return count;
}

int64_t Box::offset_in(const Tensor& image) const {
  int64_t offset = 0;
  for (int axis = 0; axis <= kChannels; ++axis) offset += first[axis] * image.stride[axis];
  return offset;
}

bool Box::is_dense_in(const Tensor& image) const {
  int64_t stride = 1;
  for (int axis = kChannels; axis >= 0; stride *= extent[axis--]) {
    if (extent[axis] > 1 && image.stride[axis] != stride) return false;
  }
  return true;
}

std::vector<Piece> cut_into_pieces(Layer& layer) {
  const int64_t columns = layer.y.extent[kChannels];
  const int64_t slab = slab_columns(layer);
  if (layer.depth() > kLargestOperand / slab) return {};
  const int64_t pixels = slice_pixels(layer, slab);
  const int sliced = axis_to_slice(layer.y, pixels);
  if (sliced > 0) repeat_over_batch(layer);
  const int64_t extent = layer.y.extent[sliced];
  const int64_t thickest = divide_up(pixels, pixels_within(layer.y, sliced));
  const int64_t thickness = divide_up(extent, std::min(divide_up(extent, thickest), kMostSlices));

  Piece piece{.problem = {.kind = layer.kind, .groups = layer.groups}};
  piece.problem.x_channels = piece.x.extent[kChannels] = layer.x.extent[kChannels];
  for (int axis = 0; axis < kChannels; ++axis) {
    if (!cover(layer, axis, 0, layer.y.extent[axis], piece)) return {};
  }
  std::vector<Piece> pieces;
  for (int64_t column = 0; column < columns; column += slab) {
    piece.y.first[kChannels] = column;
    piece.problem.y_channels = piece.y.extent[kChannels] = std::min(slab, columns - column);
    for (int64_t first = 0; first < extent; first += thickness) {
      cover(layer, sliced, first, std::min(thickness, extent - first), piece);
      if (std::max(piece.x.elements(), piece.y.elements()) > kLargestOperand) return {};
      pieces.push_back(piece);
    }
  }
  return pieces;
}

}  // namespace nnplay::player::onednn

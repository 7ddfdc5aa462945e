#include "src/steps/conv/winograd_fallback.h"

#include <array>

#include "kernels/product.h"
#include "schema/panels.h"

namespace nnplay::player {
namespace {

/// `count` is a multiple of 8, which lets any compiler use vectors.
void add_multiple(float* __restrict to, float factor, const float* __restrict from, int64_t count) {
  for (int64_t at = 0; at < count; at += NNP_HALF_PANEL_WIDTH) {
    for (int i = 0; i < NNP_HALF_PANEL_WIDTH; ++i) to[at + i] += factor * from[at + i];
  }
}

}  // namespace

int64_t WinogradFallback::bind(const Binder& binder) {
  faint_positions_ = binder.optional_read(operands::winograd::kFaintPositions);
  faint_taps_ = binder.optional_read(operands::winograd::kFaintTaps);
  const auto is_list = [&](const Tensor& list, ElementType type) {
    return list && list.type == type && list.rank == 1 && list.contiguous(0) &&
           list.extent[0] == faint_positions_.extent[0];
  };
  require(!faint_positions_ || (is_list(faint_positions_, ElementType::U32) &&
                                is_list(faint_taps_, ElementType::F32)),
          "the faint taps must be contiguous float32, each with a uint32 position");
  // The filters, and then a pixel of zeros.
  return checked_mul(layer_.channels, layer_.geometry.taps() * winograd::kSlabColumns + 1);
}

void WinogradFallback::recover_panel(const float* points, int64_t point_stride, int64_t width,
                                     float* panel) const {
  const TileAxis& h = layer_.h;
  const TileAxis& w = layer_.w;
  const int64_t tap_floats = layer_.channels * width;
  for (int64_t tap = 0; tap < layer_.geometry.taps(); ++tap, panel += tap_floats) {
    const float* plane = points + tap / w.taps / h.taps * tap_floats;
    const auto& down = h.matrices.recover[tap / w.taps % h.taps];
    const auto& across = w.matrices.recover[tap % w.taps];
    for (int i = 0; i < h.points(); ++i) {
      for (int j = 0; j < w.points(); ++j) {
        if (down[i] == 0 || across[j] == 0) continue;
        const float* point = plane + (i * w.points() + j) * point_stride;
        add_multiple(panel, down[i] * across[j], point, tap_floats);
      }
    }
  }
}

void WinogradFallback::recover_filters(const Frame& frame, int64_t column, float* scratch) const {
  const int64_t columns =
      nnp_padded_columns(std::min(winograd::kSlabColumns, layer_.columns - column));
  const float* slab = frame.at<float>(layer_.weights) + column * layer_.points() * layer_.depth;
  const int64_t size = columns * rows();
  std::fill_n(scratch, size + layer_.channels, 0.0F);
  for (int64_t panel = 0; panel < columns; panel += NNP_PANEL_WIDTH) {
    recover_panel(slab + panel * layer_.depth, layer_.depth * columns,
                  nnp_panel_width(columns, panel), scratch + panel * rows());
  }

  if (!faint_positions_) return;
  const auto* positions = frame.at<uint32_t>(faint_positions_.address);
  const uint32_t* end = positions + faint_positions_.extent[0];
  const int64_t start = column * rows();
  for (const uint32_t* at = std::lower_bound(positions, end, start); at != end; ++at) {
    // A file is not trusted to have them in order.
    if (*at < start || *at >= start + size) break;
    scratch[*at - start] = frame.at<float>(faint_taps_.address)[at - positions];
  }
}

void WinogradFallback::compute_line(const Frame& frame, const Corner& at, int line, int64_t columns,
                                    const nnp_epilogue& epilogue, const float* scratch) const {
  using winograd::kMostTaps;
  const TileAxis& h = layer_.h;
  const TileAxis& w = layer_.w;
  const float* zeros = scratch + nnp_padded_columns(columns) * rows();
  const int64_t width = layer_.width(at);
  std::array<const float*,
             size_t{winograd::kMostPlanes} * kMostTaps * kMostTaps * winograd::kMostOutputs>
      pixels;
  for (int64_t tap = 0; tap < layer_.geometry.taps(); ++tap) {
    for (int64_t i = 0; i < width; ++i) {
      const float* pixel = layer_.input(frame.at<float>(layer_.x), at, tap / w.taps / h.taps,
                                        int64_t{line} * h.stride + tap / w.taps % h.taps,
                                        i * w.stride + tap % w.taps);
      pixels[tap * width + i] = pixel != nullptr ? pixel : zeros;
    }
  }
  const nnp_product product{.rows = width,
                            .columns = columns,
                            .runs = layer_.geometry.taps(),
                            .run_length = layer_.channels,
                            .a = pixels.data(),
                            .b = scratch,
                            .epilogue = epilogue};
  frame.kernels->product->multiply(&product);
}

}  // namespace nnplay::player

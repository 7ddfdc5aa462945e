// Copies bands of x's lines with their padding, and points a block's pixels at them.
#include "src/steps/conv/padded_band.h"

#include <algorithm>
#include <new>

#include "kernels/copy.h"

namespace nnplay::player {
namespace {

/// With more floats of x for each pixel of y, copying them costs more than a table of runs.
constexpr int64_t kMostFloatsPerPixel = 16;
/// A band of this size has many lines beside those that it shares with the next, and stays in L2.
constexpr int64_t kBandFloats = int64_t{24} * 1024;
/// Lines so long that one block's are more than this have few borders, and are read in place.
constexpr int64_t kMostBandFloats = 2 * kBandFloats;
/// In bytes: the band starts on the cache line after the record of what it holds.
constexpr int64_t kBandStart = 64;

}  // namespace

bool PaddedBand::bind(const Tensor& x) {
  const ConvAxis& d = geometry_.d();
  const ConvAxis& h = geometry_.h();
  const ConvAxis& w = geometry_.w();
  const bool flat = d.taps == 1 && d.padding == 0 && d.x_extent == 1 && d.y_extent == 1;
  if (!flat || h.taps == 1 || w.dilation != 1 || x.elements() == 0) return false;
  if (h.y_extent == 0 || w.y_extent == 0) return false;
  x_ = x;
  span_ = (h.taps - 1) * h.dilation + 1;
  height_ = (h.y_extent - 1) * h.stride + span_;
  width_ = (w.y_extent - 1) * w.stride + w.taps;
  pitch_ = checked_mul(width_, x.extent[4]);

  // A block may start at the end of a row of y, and may go on into other images.
  const int64_t further_rows = divide_up(kMostBlockRows - 1, w.y_extent);
  const int64_t images = std::min(1 + divide_up(further_rows, h.y_extent), x.extent[0]);
  const int64_t needed = checked_add(further_rows * h.stride, checked_mul(images, span_));
  capacity_ = std::min(std::max(needed, kBandFloats / pitch_), checked_mul(x.extent[0], height_));
  if (!x.contiguous(4)) return x.contiguous(3);
  return x.extent[4] <= kMostFloatsPerPixel / (h.stride * w.stride) &&
         capacity_ <= kMostBandFloats / pitch_;
}

int64_t PaddedBand::scratch_bytes(int64_t /*rows*/) const {
  return checked_add(kBandStart, checked_mul(checked_mul(capacity_, pitch_), sizeof(float)));
}

void PaddedBand::prepare(std::byte* scratch, float /*zero*/) const { new (scratch) Held; }

int64_t PaddedBand::top_line(int64_t y_row) const {
  const ConvAxis& h = geometry_.h();
  return y_row / h.y_extent * height_ + y_row % h.y_extent * h.stride;
}

void PaddedBand::point(const Frame& frame, const void* x, int64_t /*stride*/,
                       ProductBlock<float>& block, std::byte* scratch) const {
  const int64_t first = block.first_row;
  const int64_t rows = block.rows;
  const float** table = block.a;
  const ConvAxis& w = geometry_.w();
  Held& held = *reinterpret_cast<Held*>(scratch);
  float* band = reinterpret_cast<float*>(scratch + kBandStart);
  const int64_t top = top_line(first / w.y_extent);
  const int64_t bottom = top_line((first + rows - 1) / w.y_extent) + span_;
  if (held.end == 0 || bottom > held.begin + capacity_) held = {top, top};
  // Lines are copied as blocks reach them, so that they are still in L1 when used.
  copy_lines(*frame.kernels, static_cast<const float*>(x), {held.end, bottom},
             band + (held.end - held.begin) * pitch_);
  held.end = bottom;

  const int64_t step = w.stride * x_.extent[4];
  geometry_.for_each_stretch(first, first + rows, [&](const Stretch& stretch) {
    const int64_t line = stretch.n * height_ + stretch.h * geometry_.h().stride;
    const float* pixel = band + (line - held.begin) * pitch_ + stretch.w * step;
    const float** pointers = table;
    const int64_t pixels = stretch.pixels;
#pragma GCC unroll 4
    for (int64_t i = 0; i < pixels; ++i) pointers[i] = pixel + i * step;
    table += pixels;
  });
}

void PaddedBand::copy_lines(const nnp_kernels& kernels, const float* x, const Held& lines,
                            float* band) const {
  const ConvAxis& h = geometry_.h();
  const ConvAxis& w = geometry_.w();
  const int64_t channels = x_.extent[4];
  const int64_t begin = std::clamp<int64_t>(w.padding, 0, width_);
  const int64_t end = std::clamp<int64_t>(w.padding + w.x_extent, begin, width_);
  const bool dense = x_.contiguous(4) && w.x_stride == channels;
  const nnp_copy_block block{.size = sizeof(float),
                             .rows = end - begin,
                             .columns = channels,
                             .x_row_stride = w.x_stride,
                             .x_column_stride = x_.stride[4],
                             .y_row_stride = channels,
                             .y_column_stride = 1};
  // Padding is zeroed when the next pixels are reached, so two margins that abut take one call.
  float* padding = band;
  for (int64_t line = lines.begin; line < lines.end; ++line, band += pitch_) {
    const int64_t row = line % height_ - h.padding;
    if (!h.inside(row) || begin == end) continue;
    std::fill(padding, band + begin * channels, 0.0F);
    padding = band + end * channels;
    const float* from =
        x + line / height_ * x_.stride[0] + row * h.x_stride + (begin - w.padding) * w.x_stride;
    if (dense) {
      std::copy_n(from, block.rows * channels, band + begin * channels);
    } else {
      kernels.copy->copy(&block, from, band + begin * channels);
    }
  }
  std::fill(padding, band, 0.0F);
}

}  // namespace nnplay::player

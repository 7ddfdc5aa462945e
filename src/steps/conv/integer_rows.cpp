#include "src/steps/conv/integer_rows.h"

#include <algorithm>
#include <cstring>

namespace nnplay::player {
namespace {

/// Most rows are copied as two pieces, which may overlap. A call for each would take far longer.
template <int kPiece = 32>
void copy_short_rows(nnp_rows block, const uint8_t* x, uint8_t* y) {
  if constexpr (kPiece > 1) {
    if (block.columns < kPiece) return copy_short_rows<kPiece / 2>(block, x, y);
  }
  const int64_t last = block.columns - kPiece;
  for (int64_t row = 0; row < block.rows; ++row) {
    const uint8_t* from = x + row * block.x_stride;
    uint8_t* to = y + row * block.y_stride;
    std::memcpy(to + last, from + last, kPiece);
    last <= kPiece ? std::memcpy(to, from, kPiece) : std::memcpy(to, from, last);
  }
}

}  // namespace

void IntegerRows::point(const Frame& frame, const void* x, int64_t stride,
                        ProductBlock<uint8_t>& block, std::byte* scratch) const {
  auto* scales = reinterpret_cast<float*>(scratch);
  auto* zeros = reinterpret_cast<int32_t*>(scales + block.rows);
  auto* bytes = reinterpret_cast<uint8_t*>(zeros + block.rows);
  const int64_t pitch = block.run_length;
  for (int64_t row = 0; row < block.rows; ++row) block.a[row] = bytes + row * pitch;
  // The padding, and some terms that are written afterwards.
  for (int64_t row = 1; pitch > terms() && row <= block.rows; ++row) {
    std::memset(bytes + row * pitch - NNP_TERM_MULTIPLE, block.zero, NNP_TERM_MULTIPLE);
  }
  if (!floats_)
    return gather(static_cast<const uint8_t*>(x) + block.group * channels_, block, bytes);
  const nnp_rows rows{block.rows, terms(), stride, pitch};
  frame.kernels->integer->quantize_rows(&rows, static_cast<const float*>(x), bytes, scales, zeros);
  block.row_params = {scales, zeros};
}

void IntegerRows::gather(const uint8_t* x, const ProductBlock<uint8_t>& block,
                         uint8_t* rows) const {
  const uint8_t zero = block.zero;
  const ConvAxis w = geometry_.w();
  const int64_t pitch = nnp_padded_terms(terms());
  const int64_t channels = channels_;
  // Taps that follow each other in x are copied as one.
  const int64_t joined = w.dilation == 1 && w.x_stride == channels ? w.taps : 1;
  geometry_.for_each_stretch(
      block.first_row, block.first_row + block.rows, [&](const Stretch& stretch) {
        geometry_.for_each_line(x, stretch, [&](int64_t line, const uint8_t* start) {
          for (int64_t tap = 0; tap < w.taps; tap += joined) {
            uint8_t* to = rows + (line * w.taps + tap) * channels;
            const int64_t at = w.input(stretch.w, tap);
            const auto copy_border = [&](int64_t pixel) {
              const int64_t left = at + pixel * w.stride;
              const int64_t first = std::max<int64_t>(left, 0);
              const int64_t taps = std::min(left + joined, w.x_extent) - first;
              std::fill_n(to + pixel * pitch, joined * channels, zero);
              if (start == nullptr || taps <= 0) return;
              std::copy_n(start + first * w.x_stride, taps * channels,
                          to + pixel * pitch + (first - left) * channels);
            };
            const auto [begin, end] =
                w.inner_pixels(at, joined, start != nullptr ? stretch.pixels : 0);
            for (int64_t pixel = 0; pixel < begin; ++pixel) copy_border(pixel);
            for (int64_t pixel = end; pixel < stretch.pixels; ++pixel) copy_border(pixel);
            if (begin == end) continue;
            // With one pixel, the step to the next need not fit in a number.
            const int64_t step = end - begin > 1 ? w.stride * w.x_stride : 0;
            copy_short_rows({end - begin, joined * channels, step, pitch},
                            start + (at + begin * w.stride) * w.x_stride, to + begin * pitch);
          }
        });
        rows += stretch.pixels * pitch;
      });
}

}  // namespace nnplay::player

#include "src/steps/conv/integer_rows.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace nnplay::player {
namespace {

/// Of `pixels` along a line, those from the first up to the second have `taps` adjacent taps inside
/// x. Pixel 0 has its first at `at`, and a line outside x is null.
std::pair<int64_t, int64_t> inner_pixels(const ConvAxis& w, int64_t at, int64_t taps,
                                         int64_t pixels, const uint8_t* line) {
  int64_t begin = 0;
  int64_t end = line != nullptr ? pixels : 0;
  while (begin < end && at + begin * w.stride < 0) ++begin;
  while (begin < end && at + (end - 1) * w.stride + taps > w.x_extent) --end;
  return {begin, end};
}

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

void IntegerRows::bind(const Binder& binder, const Tensor& x, const Tensor& y) {
  geometry_.bind_pixels(binder, x, y);
  pointwise_ = geometry_.pointwise();
  floats_ = x.type == ElementType::F32;
  require(x.type == ElementType::U8 || (floats_ && pointwise_ && groups_ == 1),
          "an integer layer must read bytes, or floats if it is pointwise and has one group");
  require(x.contiguous(4), "the channels of an integer layer must be contiguous");
  require(x.extent[4] % groups_ == 0, "the groups must divide the channels");
  x_ = x.address;
  group_channels_ = x.extent[4] / groups_;
  checked_add(checked_mul(geometry_.taps(), x.extent[4]), NNP_TERM_MULTIPLE);
  in_place_ = !floats_ && group_channels_ > 0 && group_channels_ % NNP_TERM_MULTIPLE == 0;
}

int64_t IntegerRows::scratch_bytes(int64_t rows) const {
  const int64_t table = checked_mul(checked_mul(runs(), rows), sizeof(uint8_t*));
  return checked_add(
      table, in_place_ ? groups_ * group_channels_ : checked_mul(rows, nnp_padded_terms(terms())));
}

void IntegerRows::find(const Frame& frame, const Block& block, int64_t group, std::byte* scratch,
                       nnp_integer_product& product, float* scales, int32_t* zeros) const {
  auto* table = reinterpret_cast<const uint8_t**>(scratch);
  auto* bytes = reinterpret_cast<uint8_t*>(table + runs() * block.rows);
  const auto zero = static_cast<uint8_t>(product.a_zero);
  const auto point_evenly = [&](const uint8_t* first, int64_t stride) {
    for (int64_t row = 0; row < block.rows; ++row) table[row] = first + row * stride;
  };
  product.rows = block.rows;
  product.runs = runs();
  product.a = table;
  if (in_place_) {
    product.run_length = group_channels_;
    product.a_offset = group * group_channels_;
    if (group > 0) return;
    if (pointwise_) return point_evenly(frame.at<uint8_t>(x_) + block.x_offset, block.x_stride);
    std::fill_n(bytes, groups_ * group_channels_, zero);
    return point_at_taps(frame.at<uint8_t>(x_), block, bytes, table);
  }

  const int64_t pitch = nnp_padded_terms(terms());
  product.run_length = pitch;
  product.a_offset = 0;
  point_evenly(bytes, pitch);
  // The padding, and some terms that are written afterwards.
  for (int64_t row = 1; pitch > terms() && row <= block.rows; ++row) {
    std::memset(bytes + row * pitch - NNP_TERM_MULTIPLE, zero, NNP_TERM_MULTIPLE);
  }
  if (floats_) {
    const nnp_rows rows{block.rows, terms(), block.x_stride, pitch};
    frame.kernels->integer->quantize_rows(&rows, frame.at<float>(x_) + block.x_offset, bytes,
                                          scales, zeros);
  } else if (terms() > 0) {
    gather(frame.at<uint8_t>(x_) + group * group_channels_, block, zero, bytes);
  }
}

void IntegerRows::point_at_taps(const uint8_t* x, const Block& block, const uint8_t* outside,
                                const uint8_t** table) const {
  const ConvAxis w = geometry_.w();
  geometry_.for_each_stretch(block.first, block.first + block.rows, [&](const Stretch& stretch) {
    geometry_.for_each_line(x, stretch, [&](int64_t line, const uint8_t* start) {
      for (int64_t tap = 0; tap < w.taps; ++tap) {
        const uint8_t** pointers = table + (line * w.taps + tap) * block.rows;
        const int64_t at = w.input(stretch.w, tap);
        const auto [begin, end] = inner_pixels(w, at, 1, stretch.pixels, start);
        std::fill(pointers, pointers + begin, outside);
        for (int64_t pixel = begin; pixel < end; ++pixel) {
          pointers[pixel] = start + (at + pixel * w.stride) * w.x_stride;
        }
        std::fill(pointers + end, pointers + stretch.pixels, outside);
      }
    });
    table += stretch.pixels;
  });
}

void IntegerRows::gather(const uint8_t* x, const Block& block, uint8_t zero, uint8_t* rows) const {
  const ConvAxis w = geometry_.w();
  const int64_t pitch = nnp_padded_terms(terms());
  const int64_t channels = group_channels_;
  // Taps that follow each other in x are copied as one.
  const int64_t joined = w.dilation == 1 && w.x_stride == channels ? w.taps : 1;
  geometry_.for_each_stretch(block.first, block.first + block.rows, [&](const Stretch& stretch) {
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
        const auto [begin, end] = inner_pixels(w, at, joined, stretch.pixels, start);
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

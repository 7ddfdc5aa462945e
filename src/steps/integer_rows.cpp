#include "src/steps/integer_rows.h"

#include <algorithm>

namespace nnplay::player {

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
  for (int64_t row = 0; row < block.rows; ++row) {
    std::fill(bytes + row * pitch + terms(), bytes + (row + 1) * pitch, zero);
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
        for (int64_t pixel = 0; pixel < stretch.pixels; ++pixel) {
          const int64_t at = w.input(stretch.w + pixel, tap);
          pointers[pixel] = start != nullptr && w.inside(at) ? start + at * w.x_stride : outside;
        }
      }
    });
    table += stretch.pixels;
  });
}

void IntegerRows::gather(const uint8_t* x, const Block& block, uint8_t zero, uint8_t* rows) const {
  const ConvAxis w = geometry_.w();
  const int64_t pitch = nnp_padded_terms(terms());
  geometry_.for_each_stretch(block.first, block.first + block.rows, [&](const Stretch& stretch) {
    geometry_.for_each_line(x, stretch, [&](int64_t line, const uint8_t* start) {
      for (int64_t pixel = 0; pixel < stretch.pixels; ++pixel) {
        uint8_t* to = rows + pixel * pitch + line * w.taps * group_channels_;
        for (int64_t tap = 0; tap < w.taps; ++tap, to += group_channels_) {
          const int64_t at = w.input(stretch.w + pixel, tap);
          if (start != nullptr && w.inside(at)) {
            std::copy_n(start + at * w.x_stride, group_channels_, to);
          } else {
            std::fill_n(to, group_channels_, zero);
          }
        }
      }
    });
    rows += stretch.pixels * pitch;
  });
}

}  // namespace nnplay::player

// Transposes of bytes. Every set shuffles sixteen at a time, so the compiler's vectors serve.
#include "kernels/simd/byte_transpose.h"

#include <algorithm>
#include <cstring>

namespace nnplay::NNP_ISA {
namespace {

constexpr int64_t kSide = 16;
using Line = uint8_t __attribute__((vector_size(kSide)));

[[gnu::always_inline]] inline void transpose_square(const uint8_t* x, int64_t x_stride, uint8_t* y,
                                                    int64_t y_stride) {
  Line lines[kSide];
#pragma GCC unroll kSide
  for (int64_t i = 0; i < kSide; ++i) std::memcpy(&lines[i], x + i * x_stride, kSide);
  // Each round rotates the eight bits of a byte's place by one.
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    Line zipped[kSide];
#pragma GCC unroll kSide
    for (int64_t i = 0; i < kSide / 2; ++i) {
      const Line a = lines[i];
      const Line b = lines[i + kSide / 2];
      zipped[2 * i] =
          __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      zipped[2 * i + 1] = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13,
                                                  29, 14, 30, 15, 31);
    }
#pragma GCC unroll kSide
    for (int64_t i = 0; i < kSide; ++i) lines[i] = zipped[i];
  }
#pragma GCC unroll kSide
  for (int64_t i = 0; i < kSide; ++i) std::memcpy(y + i * y_stride, &lines[i], kSide);
}

/// The last squares step back over their neighbours.
void transpose(const nnp_copy_block block, const uint8_t* x, uint8_t* y) {
  for (int64_t top = 0; top < block.rows; top += kSide) {
    const int64_t row = std::min(top, block.rows - kSide);
    for (int64_t left = 0; left < block.columns; left += kSide) {
      const int64_t column = std::min(left, block.columns - kSide);
      transpose_square(x + column * block.x_column_stride + row, block.x_column_stride,
                       y + row * block.y_row_stride + column, block.y_row_stride);
    }
  }
}

// With the number of planes known, the compiler vectorises these two loops.

/// A few planes of x become the channels of y's pixels.
template <int64_t kPlanes>
void pack_planes(const uint8_t* x, int64_t plane_stride, uint8_t* y, int64_t pixels) {
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    for (int64_t plane = 0; plane < kPlanes; ++plane)
      y[pixel * kPlanes + plane] = x[plane * plane_stride + pixel];
  }
}

/// The few channels of x's pixels become planes of y.
template <int64_t kPlanes>
void unpack_planes(const uint8_t* x, int64_t plane_stride, uint8_t* y, int64_t pixels) {
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    for (int64_t plane = 0; plane < kPlanes; ++plane)
      y[plane * plane_stride + pixel] = x[pixel * kPlanes + plane];
  }
}

/// For two, three and four planes.
constexpr decltype(&pack_planes<2>) kPackers[] = {pack_planes<2>, pack_planes<3>, pack_planes<4>};
constexpr decltype(&pack_planes<2>) kUnpackers[] = {unpack_planes<2>, unpack_planes<3>,
                                                    unpack_planes<4>};

}  // namespace

bool try_byte_transpose(const nnp_copy_block& block, const uint8_t* x, uint8_t* y) {
  const auto few = [](int64_t planes) { return planes >= 2 && planes <= 4; };
  if (block.rows >= kSide && block.columns >= kSide) {
    transpose(block, x, y);
  } else if (few(block.columns) && block.y_row_stride == block.columns) {
    kPackers[block.columns - 2](x, block.x_column_stride, y, block.rows);
  } else if (few(block.rows) && block.x_column_stride == block.rows) {
    kUnpackers[block.rows - 2](x, block.y_row_stride, y, block.columns);
  } else {
    return false;
  }
  return true;
}

}  // namespace nnplay::NNP_ISA

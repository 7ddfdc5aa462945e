// Transposes of elements of one or two bytes. Every set shuffles sixteen bytes at a time, so the
// compiler's vectors serve.
#include "kernels/simd/small_transpose.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/simd/typed/pack.h"

namespace nnplay::NNP_ISA {
namespace {

template <class T>
constexpr int kSide = 16 / sizeof(T);

/// Interleaves the halves of a and b that start at lane `kFirst`.
template <int kFirst, class Line, int... kLane>
Line zip(Line a, Line b, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (kFirst + kLane / 2 + kLane % 2 * kCountOf<Line>)...);
}

template <class T>
[[gnu::always_inline]] inline void transpose_square(const T* x, int64_t x_stride, T* y,
                                                    int64_t y_stride) {
  constexpr int kCount = kSide<T>;
  constexpr auto kEach = std::make_integer_sequence<int, kCount>();
  using Line = Pack<T, kCount>;
  Line lines[kCount];
#pragma GCC unroll 16
  for (int64_t i = 0; i < kCount; ++i) lines[i] = load_pack<Line>(x + i * x_stride);
  // Each round rotates the bits of an element's place by one.
#pragma GCC unroll 4
  for (int round = 1; round < kCount; round *= 2) {
    Line zipped[kCount];
#pragma GCC unroll 16
    for (int64_t i = 0; i < kCount / 2; ++i) {
      zipped[2 * i] = zip<0>(lines[i], lines[i + kCount / 2], kEach);
      zipped[2 * i + 1] = zip<kCount / 2>(lines[i], lines[i + kCount / 2], kEach);
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < kCount; ++i) lines[i] = zipped[i];
  }
#pragma GCC unroll 16
  for (int64_t i = 0; i < kCount; ++i) store_pack(y + i * y_stride, lines[i]);
}

/// The last squares step back over their neighbours.
template <class T>
void transpose(const nnp_copy_block block, const T* x, T* y) {
  for (int64_t top = 0; top < block.rows; top += kSide<T>) {
    const int64_t row = std::min(top, block.rows - kSide<T>);
    for (int64_t left = 0; left < block.columns; left += kSide<T>) {
      const int64_t column = std::min(left, block.columns - kSide<T>);
      transpose_square(x + column * block.x_column_stride + row, block.x_column_stride,
                       y + row * block.y_row_stride + column, block.y_row_stride);
    }
  }
}

// With the number of planes known, the compiler vectorises these two loops.

/// A few planes of x become the channels of y's pixels.
template <class T, int64_t kPlanes>
void pack_planes(const T* x, int64_t plane_stride, T* y, int64_t pixels) {
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    for (int64_t plane = 0; plane < kPlanes; ++plane)
      y[pixel * kPlanes + plane] = x[plane * plane_stride + pixel];
  }
}

/// The few channels of x's pixels become planes of y.
template <class T, int64_t kPlanes>
void unpack_planes(const T* x, int64_t plane_stride, T* y, int64_t pixels) {
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    for (int64_t plane = 0; plane < kPlanes; ++plane)
      y[plane * plane_stride + pixel] = x[pixel * kPlanes + plane];
  }
}

template <class T, int64_t... kPlanes>
bool try_transpose(const nnp_copy_block& block, const void* from, void* to) {
  const auto* x = static_cast<const T*>(from);
  auto* y = static_cast<T*>(to);
  if (block.rows >= kSide<T> && block.columns >= kSide<T> && block.x_column_stride != 0) {
    transpose(block, x, y);
    return true;
  }
  const auto try_planes = [&](int64_t planes, auto pack, auto unpack) {
    if (block.columns == planes && block.y_row_stride == planes) {
      pack(x, block.x_column_stride, y, block.rows);
    } else if (block.rows == planes && block.x_column_stride == planes) {
      unpack(x, block.y_row_stride, y, block.columns);
    } else {
      return false;
    }
    return true;
  };
  return (try_planes(kPlanes, pack_planes<T, kPlanes>, unpack_planes<T, kPlanes>) || ...);
}

}  // namespace

bool try_small_transpose(const nnp_copy_block& block, const void* x, void* y) {
  return block.size == 1 ? try_transpose<uint8_t, 2, 3, 4>(block, x, y)
                         : try_transpose<uint16_t, 3>(block, x, y);
}

}  // namespace nnplay::NNP_ISA

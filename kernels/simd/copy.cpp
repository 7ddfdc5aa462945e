// Vector copies of 4-byte elements into contiguous rows, and the way to transposes of bytes.
// All else is left to the portable set.
#include "kernels/copy.h"

#include <algorithm>

#include "kernels/parts.h"
#include "kernels/simd/small_transpose.h"
#include "kernels/simd/vector.h"

namespace nnplay::NNP_ISA {
namespace {

/// Beyond this many elements, the C library's memmove repays the call.
constexpr int64_t kLongRow = 256;
/// The side of a transposed tile. Its lines in x and in y take 8 KiB, and so stay in L1.
constexpr int64_t kTile = 32;
constexpr int64_t kWideTile = 128;

/// Calls `visit(at)` for vectors that cover `begin` up to `end`, which is at least kLanes. The
/// last one steps back over its neighbour: copying twice is cheaper than a mask.
template <class Visit>
void cover(int64_t begin, int64_t end, const Visit& visit) {
  for (int64_t at = begin; at < end; at += kLanes) visit(std::min(at, end - kLanes));
}

/// `read(row of x, column)` gives the vector for that column of y.
template <class Read>
void copy_rows(nnp_copy_block block, const float* x, float* y, const Read& read) {
  const int64_t last = block.columns - kLanes;
  for (int64_t row = 0; row < block.rows; ++row) {
    const float* from = x + row * block.x_row_stride;
    float* to = y + row * block.y_row_stride;
    for (int64_t at = 0; at < last; at += kLanes) store(to + at, read(from, at));
    store(to + last, read(from, last));
  }
}

void transpose(nnp_copy_block block, const float* x, float* y) {
  // Rows of y that lie far apart share cache sets, so few of them are written at a time.
  const int64_t width = block.y_row_stride > block.x_column_stride ? kWideTile : kTile;
  for (int64_t top = 0; top < block.rows; top += kTile) {
    for (int64_t left = 0; left < block.columns; left += width) {
      cover(top, std::min(top + kTile, block.rows), [&](int64_t row) {
        cover(left, std::min(left + width, block.columns), [&](int64_t column) {
          transpose_square(x + column * block.x_column_stride + row, block.x_column_stride,
                           y + row * block.y_row_stride + column, block.y_row_stride);
        });
      });
    }
  }
}

void interleave(Vector& a, Vector& b, Vector& c, Vector& d) {
  NNP_ISA::interleave(a, c);
  NNP_ISA::interleave(b, d);
  NNP_ISA::interleave(a, b);
  NNP_ISA::interleave(c, d);
}

void deinterleave(Vector& a, Vector& b, Vector& c, Vector& d) {
  NNP_ISA::deinterleave(a, b);
  NNP_ISA::deinterleave(c, d);
  NNP_ISA::deinterleave(a, c);
  NNP_ISA::deinterleave(b, d);
}

using NNP_ISA::deinterleave;
using NNP_ISA::interleave;

/// Every other element, with nothing read past the last of those.
Vector evens(const float* from) {
  Vector low = load(from);
  Vector high = load_first(from + kLanes, kLanes - 1);
  deinterleave(low, high);
  return low;
}

/// A few planes of x become the channels of y's pixels.
template <int... kPlane>
void pack_planes(const float* x, int64_t plane_stride, float* y, int64_t pixels) {
  cover(0, pixels, [&](int64_t pixel) {
    Vector v[] = {load(x + kPlane * plane_stride + pixel)...};
    interleave(v[kPlane]...);
    (store(y + pixel * int{sizeof...(kPlane)} + kPlane * kLanes, v[kPlane]), ...);
  });
}

/// The few channels of x's pixels become planes of y.
template <int... kPlane>
void unpack_planes(const float* x, float* y, int64_t plane_stride, int64_t pixels) {
  cover(0, pixels, [&](int64_t pixel) {
    Vector v[] = {load(x + pixel * int{sizeof...(kPlane)} + kPlane * kLanes)...};
    deinterleave(v[kPlane]...);
    (store(y + kPlane * plane_stride + pixel, v[kPlane]), ...);
  });
}

/// Returns whether a vector kernel fits a block whose columns are contiguous in x.
bool try_transpose(const nnp_copy_block& block, const float* x, float* y) {
  if (block.rows >= kLanes && block.columns >= kLanes) {
    transpose(block, x, y);
    return true;
  }
  if (block.rows >= kLanes && block.y_row_stride == block.columns) {
    switch (block.columns) {
      case 2: pack_planes<0, 1>(x, block.x_column_stride, y, block.rows); return true;
      case 3: pack_planes<0, 1, 2>(x, block.x_column_stride, y, block.rows); return true;
      case 4: pack_planes<0, 1, 2, 3>(x, block.x_column_stride, y, block.rows); return true;
      default: return false;
    }
  }
  if (block.columns >= kLanes && block.x_column_stride == block.rows) {
    switch (block.rows) {
      case 2: unpack_planes<0, 1>(x, y, block.y_row_stride, block.columns); return true;
      case 3: unpack_planes<0, 1, 2>(x, y, block.y_row_stride, block.columns); return true;
      case 4: unpack_planes<0, 1, 2, 3>(x, y, block.y_row_stride, block.columns); return true;
      default: return false;
    }
  }
  return false;
}

/// Returns whether a vector kernel fits the block.
bool try_copy(const nnp_copy_block& block, const float* x, float* y) {
  const int64_t step = block.x_column_stride;
  // A step of 0 makes planes that are all the same.
  if (step != 1 && step != -1 && block.x_row_stride == 1 && (step != 0 || block.columns < kLanes) &&
      try_transpose(block, x, y)) {
    return true;
  }
  if (step == 2 && block.columns >= kLanes) {
    copy_rows(block, x, y, [](const float* from, int64_t at) { return evens(from + 2 * at); });
    return true;
  }
  if (step < -1 || step > 1) return false;
  if (block.columns < kLanes || (step == 1 && block.columns > kLongRow)) return false;
  if (step == 1) {
    copy_rows(block, x, y, [](const float* from, int64_t at) { return load(from + at); });
  } else if (step == -1) {
    copy_rows(block, x, y, [](const float* from, int64_t at) {
      return reverse(load(from - at - (kLanes - 1)));
    });
  } else {
    copy_rows(block, x, y, [](const float* from, int64_t) { return broadcast(from); });
  }
  return true;
}

void copy(const nnp_copy_block* block, const void* x, void* y) {
  if (block->size == sizeof(float) && block->y_column_stride == 1 &&
      try_copy(*block, static_cast<const float*>(x), static_cast<float*>(y))) {
    return;
  }
  if (NNP_HAS_PART(SMALL_TRANSPOSE) && block->size <= 2 && block->x_row_stride == 1 &&
      block->y_column_stride == 1 && block->x_column_stride != 1 &&
      try_small_transpose(*block, x, y)) {
    return;
  }
  nnp_portable_copy.copy(block, x, y);
}

}  // namespace

extern const nnp_copy_kernels kCopyKernels = {.copy = copy};

}  // namespace nnplay::NNP_ISA

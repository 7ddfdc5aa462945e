// The epilogue of the integer kernels, on sums that are still in registers.
#pragma once

#include <algorithm>
#include <numeric>

#include "kernels/integer.h"
#include "kernels/simd/epilogue.h"
#include "kernels/simd/vector.h"

namespace nnplay::NNP_ISA {

/// The Vectors that are turned into Bytes at once.
inline constexpr int kByteVectors = 4;

inline Integers load(const int32_t* from) { return Integers::load_unaligned(from); }
inline void store(int32_t* to, Integers value) { value.store_unaligned(to); }

inline Integers load_padded(const int32_t* from, int64_t count) {
  return bits_of(load_padded(reinterpret_cast<const float*>(from), count));
}

#if !defined(__AVX512F__)
// A set without masks for bytes takes part of a vector by way of memory.

/// Copies fewer elements than a vector has, with no call to the library.
template <class T>
void copy_few(const T* from, int64_t count, T* to) {
#pragma GCC unroll 4
  for (int piece = kLanes / 2; piece > 0; piece /= 2) {
    if ((count & piece) == 0) continue;
    std::memcpy(to, from, piece * sizeof(T));
    from += piece;
    to += piece;
  }
}

inline Integers load_first_bytes(const uint8_t* from, int64_t count) {
  uint8_t all[kLanes] = {};
  copy_few(from, count, all);
  return load_bytes(all);
}

inline void store_first(uint8_t* to, Bytes bytes, int64_t count) {
  uint8_t all[kLanes];
  store_part<1>(all, bytes, 0);
  copy_few(all, count, to);
}

inline void store_first(int32_t* to, Integers value, int64_t count) {
  store_first(reinterpret_cast<float*>(to), from_bits(value), count);
}
#endif

/// Gives the numbers that a Vector's worth of bytes stand for.
class ByteDecoder {
 public:
  explicit ByteDecoder(nnp_quant_params params) : zero_(params.zero), scale_(params.scale) {}

  Vector operator()(Integers bytes) const { return to_floats(bytes - zero_) * scale_; }
  Vector operator()(const uint8_t* from) const { return (*this)(load_bytes(from)); }

 private:
  Integers zero_;
  Vector scale_;
};

/// An nnp_integer_epilogue with its constants broadcast to vectors: make it once, outside the
/// loops. The sums that it is given already hold the `offsets`, which are best added by starting at
/// them.
class IntegerEpilogue {
 public:
  explicit IntegerEpilogue(const nnp_integer_epilogue& operands)
      : operands_(operands),
        round_(operands.zero, operands.low, operands.high),
        decode_(operands.residual_params) {}

  const nnp_integer_epilogue& operands() const { return operands_; }

  /// Finishes a tile of y whose corner is at `row` and `column`. Its sums are in order of rows, and
  /// all its columns exist.
  template <int kRows, int kVectors>
  [[gnu::always_inline]] void finish(const Integers (&sums)[kRows * kVectors], int64_t row,
                                     int64_t column) const {
    const int64_t y_stride = operands_.y_stride;
    const int64_t at = row * y_stride + column;
    if (operands_.scales == nullptr) {
      int32_t* y = static_cast<int32_t*>(operands_.y) + at;
      unrolled<kRows * kVectors>(
          [&](int i) { store(y + i / kVectors * y_stride + i % kVectors * kLanes, sums[i]); });
      return;
    }
    Vector steps[kRows * kVectors];
    const float* scales = operands_.scales + column;
    unrolled<kRows * kVectors>(
        [&](int i) { steps[i] = to_floats(sums[i]) * load(scales + i % kVectors * kLanes); });
    if (operands_.residual != nullptr) {
      const int64_t stride = operands_.residual_stride;
      const uint8_t* residual = operands_.residual + row * stride + column;
      unrolled<kRows * kVectors>([&](int i) {
        steps[i] += decode_(residual + i / kVectors * stride + i % kVectors * kLanes);
      });
    }
    store_steps<kRows, kVectors>(steps, static_cast<uint8_t*>(operands_.y) + at, y_stride);
  }

  /// The same for a tile of which only the first `columns` exist.
  template <int kRows, int kVectors>
  [[gnu::always_inline]] void finish(const Integers (&sums)[kRows * kVectors], int64_t row,
                                     int64_t column, int64_t columns) const {
    constexpr int kWidth = kVectors * kLanes;
    if (columns >= kWidth) [[likely]] {
      finish<kRows, kVectors>(sums, row, column);
      return;
    }
    int32_t stored[kRows * kWidth];
    unrolled<kRows * kVectors>([&](int i) { store(stored + i * kLanes, sums[i]); });
    finish_stored(stored, kWidth, row, kRows, column, columns);
  }

  /// The rare case, which all tiles share. Rows of `sums` are whole vectors, `stride` apart.
  [[gnu::noinline]] void finish_stored(const int32_t* sums, int64_t stride, int64_t row,
                                       int64_t rows, int64_t column, int64_t columns) const {
    for (const int64_t end = row + rows; row < end; ++row, sums += stride) {
      int64_t j = 0;
      for (; j + kLanes <= columns; j += kLanes) finish<1, 1>({load(sums + j)}, row, column + j);
      if (j < columns) finish_first(sums + j, row, column + j, columns - j);
    }
  }

 private:
  template <int kRows, int kVectors>
  [[gnu::always_inline]] void store_steps(const Vector (&steps)[kRows * kVectors], uint8_t* y,
                                          int64_t y_stride) const {
    constexpr int kCount = kRows * kVectors;
    constexpr int kPart = std::gcd(kVectors, kByteVectors);
    Bytes bytes[(kCount + kByteVectors - 1) / kByteVectors];
    unrolled<(kCount + kByteVectors - 1) / kByteVectors>([&](int group) {
      const auto at = [&](int i) { return steps[std::min(group * kByteVectors + i, kCount - 1)]; };
      bytes[group] = round_(at(0), at(1), at(2), at(3));
    });
    unrolled<kCount / kPart>([&](int part) {
      const int i = part * kPart;
      store_part<kPart>(y + i / kVectors * y_stride + i % kVectors * kLanes,
                        bytes[i / kByteVectors], i % kByteVectors);
    });
  }

  /// Finishes fewer columns than a vector has.
  void finish_first(const int32_t* sums, int64_t row, int64_t column, int64_t count) const {
    const int64_t at = row * operands_.y_stride + column;
    if (operands_.scales == nullptr) {
      store_first(static_cast<int32_t*>(operands_.y) + at, load(sums), count);
      return;
    }
    Vector steps = to_floats(load(sums)) * load_padded(operands_.scales + column, count);
    if (operands_.residual != nullptr) {
      const uint8_t* residual = operands_.residual + row * operands_.residual_stride + column;
      steps += decode_(load_first_bytes(residual, count));
    }
    store_first(static_cast<uint8_t*>(operands_.y) + at, round_(steps, steps, steps, steps), count);
  }

  nnp_integer_epilogue operands_;
  ByteRounder round_;
  ByteDecoder decode_;
};

}  // namespace nnplay::NNP_ISA

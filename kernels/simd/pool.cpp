// Pooling, with the channels in the lanes.
#include "kernels/pool.h"

#include <algorithm>
#include <type_traits>

#include "kernels/simd/reducers.h"

namespace nnplay::NNP_ISA {
namespace {

/// Calls `visit(tap)` over the window whose first tap is `x`.
template <class Element, class Visit>
[[gnu::always_inline]] inline void for_each_tap(const nnp_pool_run& run, const Element* x,
                                                Visit visit) {
  for (int64_t d = 0; d < run.taps[0]; ++d) {
    for (int64_t h = 0; h < run.taps[1]; ++h) {
      const Element* row = x + d * run.tap_stride[0] + h * run.tap_stride[1];
      for (int64_t w = 0; w < run.taps[2]; ++w) visit(row + w * run.tap_stride[2]);
    }
  }
}

bool is_square(const nnp_pool_run& run, int64_t side) {
  return run.taps[0] == 1 && run.taps[1] == side && run.taps[2] == side;
}

// ---- Floats ----

template <int kTaps>
Vector reduce_taps(SumReducer /*reducer*/, const Vector (&taps)[kTaps]) {
  Vector sum = taps[0];
  for (int i = 1; i < kTaps; ++i) sum += taps[i];
  return sum;
}

/// Looks for NaN in two taps at a time and apart from the maximum, which is a fifth faster.
template <int kTaps>
Vector reduce_taps(MaxReducer /*reducer*/, const Vector (&taps)[kTaps]) {
  Vector largest = xsimd::max(taps[0], taps[kTaps - 1]);
  Vector nan = lost_nans(taps[0], taps[kTaps - 1]);
  for (int i = 1; i + 1 < kTaps; i += 2) {
    largest = xsimd::max(largest, xsimd::max(taps[i], taps[i + 1]));
    nan |= lost_nans(taps[i], taps[i + 1]);
  }
  return largest | nan;
}

/// A flat window of kSide x kSide taps, unrolled.
template <class Reducer, int kSide, class Finish>
[[gnu::flatten]] void pool_square(const nnp_pool_run run, Finish finish) {
  for (int64_t pixel = 0; pixel < run.pixels; ++pixel) {
    const float* x = static_cast<const float*>(run.x) + pixel * run.x_stride;
    float* y = static_cast<float*>(run.y) + pixel * run.y_stride;
    for_each_place(0, run.channels, [&](auto place) {
      Vector taps[kSide * kSide];
      for (int i = 0; i < kSide * kSide; ++i) {
        const int64_t offset = i / kSide * run.tap_stride[1] + i % kSide * run.tap_stride[2];
        taps[i] = in_register(place.read(x + offset));
      }
      place.write(y, finish(reduce_taps(Reducer(), taps)));
    });
  }
}

template <class Reducer, class Finish>
void pool_any(const nnp_pool_run run, Finish finish) {
  for (int64_t pixel = 0; pixel < run.pixels; ++pixel) {
    const float* x = static_cast<const float*>(run.x) + pixel * run.x_stride;
    const auto taps = [&](auto visit) { for_each_tap(run, x, visit); };
    reduce_columns<Reducer>(run.channels, static_cast<float*>(run.y) + pixel * run.y_stride, taps,
                            finish);
  }
}

template <class Reducer, class Finish>
void pool(const nnp_pool_run& run, Finish finish) {
  if (is_square(run, 2)) return pool_square<Reducer, 2>(run, finish);
  if (is_square(run, 3)) return pool_square<Reducer, 3>(run, finish);
  pool_any<Reducer>(run, finish);
}

void pool_max(const nnp_pool_run* run) {
  pool<MaxReducer>(*run, [](Vector largest) { return largest; });
}

void pool_average(const nnp_pool_run* run, float divisor) {
  pool<SumReducer>(*run, [divisor](Vector sum) { return sum / Vector(divisor); });
}

// ---- Bytes ----

using Bytes = xsimd::batch<uint8_t, Arch>;

/// The sum of this many bytes fits in 32 bits.
constexpr int64_t kMostByteTaps = INT32_MAX / UINT8_MAX;

/// Calls `visit(x, y)` with the offsets of each `kWidth` channels of each pixel. The last ones step
/// back over their neighbours, and give the same bits again.
template <int64_t kWidth, class Visit>
[[gnu::always_inline]] inline void cover_channels(const nnp_pool_run& run, Visit visit) {
  for (int64_t pixel = 0; pixel < run.pixels; ++pixel) {
    for (int64_t next = 0; next < run.channels; next += kWidth) {
      const int64_t channel = std::min(next, run.channels - kWidth);
      visit(pixel * run.x_stride + channel, pixel * run.y_stride + channel);
    }
  }
}

/// `Lanes` is Bytes, or Integers for too few channels to fill those. A `kSide` that is not 0
/// unrolls a square window.
template <class Lanes, int kSide>
[[gnu::flatten]] void max_byte_lanes(nnp_pool_run run) {
  if constexpr (kSide != 0) {
    run.taps[0] = 1;
    run.taps[1] = run.taps[2] = kSide;
  }
  constexpr bool kWhole = std::is_same_v<Lanes, Bytes>;
  cover_channels<Lanes::size>(run, [&](int64_t x, int64_t y) {
    Lanes largest = Lanes::broadcast(typename Lanes::value_type{0});
    for_each_tap(run, static_cast<const uint8_t*>(run.x) + x, [&](const uint8_t* tap) {
      if constexpr (kWhole) {
        largest = xsimd::max(largest, Bytes::load_unaligned(tap));
      } else {
        largest = xsimd::max(largest, load_bytes(tap));
      }
    });
    if constexpr (kWhole) {
      largest.store_unaligned(static_cast<uint8_t*>(run.y) + y);
    } else {
      store_bytes(static_cast<uint8_t*>(run.y) + y, largest);
    }
  });
}

template <class Lanes>
void max_byte_window(const nnp_pool_run& run) {
  if (is_square(run, 2)) return max_byte_lanes<Lanes, 2>(run);
  if (is_square(run, 3)) return max_byte_lanes<Lanes, 3>(run);
  max_byte_lanes<Lanes, 0>(run);
}

void max_bytes(const nnp_pool_run* run) {
  if (run->channels >= int64_t{Bytes::size}) return max_byte_window<Bytes>(*run);
  if (run->channels >= kLanes) return max_byte_window<Integers>(*run);
  nnp_portable_pool.max_bytes(run);
}

template <int kVectors>
[[gnu::flatten]] void average_byte_vectors(const nnp_pool_run run, float divisor,
                                           nnp_quant_params from, const nnp_quant_params* to) {
  const Integers start(static_cast<int32_t>(run.taps[0] * run.taps[1] * run.taps[2]) * -from.zero);
  const nnp_quant_params params = to != nullptr ? *to : nnp_quant_params{};
  const Vector zero(static_cast<float>(params.zero));
  cover_channels<int64_t{kVectors} * kLanes>(run, [&](int64_t x, int64_t y) {
    Integers sums[kVectors];
    std::ranges::fill(sums, start);
    for_each_tap(run, static_cast<const uint8_t*>(run.x) + x, [&](const uint8_t* tap) {
      for (int64_t i = 0; i < kVectors; ++i) sums[i] += load_bytes(tap + i * kLanes);
    });
    for (int64_t i = 0; i < kVectors; ++i, y += kLanes) {
      const Vector mean = xsimd::to_float(sums[i]) * Vector(from.scale) / Vector(divisor);
      if (to == nullptr) {
        store(static_cast<float*>(run.y) + y, mean);
        continue;
      }
      const Vector byte = round_to_even(mean / Vector(params.scale)) + zero;
      store_bytes(static_cast<uint8_t*>(run.y) + y,
                  xsimd::to_int(clamp(byte, Vector(0.0F), Vector(255.0F))));
    }
  });
}

void average_bytes(const nnp_pool_run* run, float divisor, nnp_quant_params x,
                   const nnp_quant_params* y) {
  if (run->channels < kLanes || run->taps[0] * run->taps[1] * run->taps[2] > kMostByteTaps) {
    return nnp_portable_pool.average_bytes(run, divisor, x, y);
  }
  const int64_t vectors = run->channels / kLanes;
  (vectors >= 4   ? average_byte_vectors<4>
   : vectors >= 2 ? average_byte_vectors<2>
                  : average_byte_vectors<1>)(*run, divisor, x, y);
}

}  // namespace

extern const nnp_pool_kernels kPoolKernels = {.max = pool_max,
                                              .average = pool_average,
                                              .max_bytes = max_bytes,
                                              .average_bytes = average_bytes};

}  // namespace nnplay::NNP_ISA

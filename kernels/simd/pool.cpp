// Pooling, with the channels in the lanes.
#include "kernels/pool.h"

#include "kernels/simd/fold.h"

namespace nnplay::NNP_ISA {
namespace {

template <int kTaps>
Vector fold_taps(SumFold /*fold*/, const Vector (&taps)[kTaps]) {
  Vector sum = taps[0];
  for (int i = 1; i < kTaps; ++i) sum += taps[i];
  return sum;
}

/// Looks for NaN in two taps at a time and apart from the maximum, which is a fifth faster.
template <int kTaps>
Vector fold_taps(MaxFold /*fold*/, const Vector (&taps)[kTaps]) {
  Vector largest = xsimd::max(taps[0], taps[kTaps - 1]);
  Vector nan = lost_nans(taps[0], taps[kTaps - 1]);
  for (int i = 1; i + 1 < kTaps; i += 2) {
    largest = xsimd::max(largest, xsimd::max(taps[i], taps[i + 1]));
    nan |= lost_nans(taps[i], taps[i + 1]);
  }
  return largest | nan;
}

/// A flat window of kSide x kSide taps, unrolled.
template <class Fold, int kSide, class Finish>
[[gnu::flatten]] void pool_square(const nnp_pool_run run, Finish finish) {
  for (int64_t pixel = 0; pixel < run.pixels; ++pixel) {
    const float* x = run.x + pixel * run.x_stride;
    float* y = run.y + pixel * run.y_stride;
    for_each_place(0, run.channels, [&](auto place) {
      Vector taps[kSide * kSide];
      for (int i = 0; i < kSide * kSide; ++i) {
        const int64_t offset = i / kSide * run.tap_stride[1] + i % kSide * run.tap_stride[2];
        taps[i] = in_register(place.read(x + offset));
      }
      place.write(y, finish(fold_taps(Fold(), taps)));
    });
  }
}

template <class Fold, class Finish>
void pool_any(const nnp_pool_run run, Finish finish) {
  for (int64_t pixel = 0; pixel < run.pixels; ++pixel) {
    const float* x = run.x + pixel * run.x_stride;
    const auto for_each_tap = [&](auto visit) {
      for (int64_t d = 0; d < run.taps[0]; ++d) {
        for (int64_t h = 0; h < run.taps[1]; ++h) {
          const float* row = x + d * run.tap_stride[0] + h * run.tap_stride[1];
          for (int64_t w = 0; w < run.taps[2]; ++w) visit(row + w * run.tap_stride[2]);
        }
      }
    };
    fold_columns<Fold>(run.channels, run.y + pixel * run.y_stride, for_each_tap, finish);
  }
}

template <class Fold, class Finish>
void pool(const nnp_pool_run& run, Finish finish) {
  const bool square = run.taps[0] == 1 && run.taps[1] == run.taps[2];
  if (square && run.taps[1] == 2) return pool_square<Fold, 2>(run, finish);
  if (square && run.taps[1] == 3) return pool_square<Fold, 3>(run, finish);
  pool_any<Fold>(run, finish);
}

void pool_max(const nnp_pool_run* run) {
  pool<MaxFold>(*run, [](Vector largest) { return largest; });
}

void pool_average(const nnp_pool_run* run, float divisor) {
  pool<SumFold>(*run, [divisor](Vector sum) { return sum / Vector(divisor); });
}

}  // namespace

extern const nnp_pool_kernels kPoolKernels = {.max = pool_max, .average = pool_average};

}  // namespace nnplay::NNP_ISA

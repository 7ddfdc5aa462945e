// Pooling, with the channels in the lanes.
#include "kernels/pool.h"

#include "kernels/simd/fold.h"

namespace nnplay::NNP_ISA {
namespace {

/// A flat window of kSide x kSide taps, unrolled.
template <class Fold, int kSide, class Finish>
void pool_square(const nnp_pool_run run, Finish finish) {
  for (int64_t pixel = 0; pixel < run.pixels; ++pixel) {
    const float* x = run.x + pixel * run.x_stride;
    float* y = run.y + pixel * run.y_stride;
    for_each_place(0, run.channels, [&](auto place) {
      Vector total = place.read(x);
#pragma GCC unroll 8
      for (int tap = 1; tap < kSide * kSide; ++tap) {
        const int64_t offset = tap / kSide * run.tap_stride[1] + tap % kSide * run.tap_stride[2];
        total = Fold()(total, place.read(x + offset));
      }
      place.write(y, finish(total));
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

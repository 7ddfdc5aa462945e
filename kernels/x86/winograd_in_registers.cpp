// A row of six points for four tiles is 24 sums. Each channel's nine taps make that row's six
// filters in a dozen operations, and each filter is used four times and dropped. AVX2 has registers
// for half the points and half a panel, so it adds up the window's lines beforehand, in L1.
//
// A filter is its taps as a polynomial at its point, times a constant. The constants are left out
// until the sums are stored.
#include "kernels/x86/winograd_in_registers.h"

#include "kernels/simd/product/tile_frame.h"
#include "kernels/x86/registers.h"
#include "schema/winograd.h"

namespace nnplay::NNP_ISA {
namespace {

constexpr winograd::Form kForm = {4, 3, 1};
constexpr int kPoints = kForm.points();
constexpr int kTaps = kForm.taps;
constexpr auto kAt = winograd::finite_points(kPoints);
static_assert(kAt[0] == 0 && kAt[2] == -kAt[1] && kAt[4] == -kAt[3]);
constexpr auto kMatrices = winograd::matrices_of<float>(kForm);
constexpr int kPointsAtOnce = kRegisters >= 32 ? kPoints : kPoints / 2;
constexpr int kPasses = kPoints / kPointsAtOnce * kPanelVectors;

/// A tap of the first line, plus the further lines' as a polynomial at `point`.
template <int kLines>
[[gnu::always_inline]] inline Vector tap_of(const float* const (&lines)[kLines], int64_t offset,
                                            Vector point) {
  Vector sum = fetch<Floats>(lines[kLines - 1] + offset);
  unrolled<kLines - 1>([&](int i) { sum = fma(sum, point, load(lines[kLines - 2 - i] + offset)); });
  return sum;
}

/// The points from `kFirst` on, for one vector of the panel.
template <int kLines, int kFirst>
class Pass {
 public:
  [[gnu::flatten, gnu::noinline]] static void run(const nnp_fused_points& job, int64_t lane,
                                                  Stream& upcoming) {
    Pass pass;
    pass.accumulate(job, lane, upcoming);
    pass.finish(job, lane);
  }

 private:
  static constexpr bool has(int point) { return point >= kFirst && point < kFirst + kPointsAtOnce; }

  void add(const float* inputs, int point, Floats filter) {
    unrolled<NNP_FUSED_TILES>([&](int tile) {
      const float& input = inputs[point * NNP_FUSED_POINT_STRIDE + tile * NNP_FUSED_CHANNELS];
      Floats sum = sums_[(point - kFirst) * NNP_FUSED_TILES + tile];
#if !NNP_ASSEMBLY
      sum = NNP_MM(fmadd_ps)(filter, broadcast<Floats>(&input), sum);
#elif defined(__AVX512F__)
      asm volatile("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(filter), "m"(input));
#else
      asm volatile("vfmadd231ps %2, %1, %0"
                   : "+v"(sum)
                   : "v"(filter), "v"(broadcast<Floats>(&input)));
#endif
      sums_[(point - kFirst) * NNP_FUSED_TILES + tile] = sum;
    });
  }

  void accumulate(const nnp_fused_points& job, int64_t lane, Stream& shared) {
    unrolled<kPointsAtOnce * NNP_FUSED_TILES>([&](int i) { sums_[i] = Vector(0.0F); });
    const Vector down(job.point);
    const int64_t tap_stride = job.tap_stride;
    const int64_t upcoming_stride = job.upcoming_stride * int64_t{sizeof(float)};
    const float* lines[kLines];
    unrolled<kLines>([&](int i) { lines[i] = job.weights + i * kTaps * tap_stride + lane; });
    Stream upcoming = shared;
    const float* end = job.inputs + job.channels;
#pragma GCC unroll 1
    for (const float* inputs = job.inputs; inputs != end; hide(++inputs)) {
      Vector taps[kTaps];
      unrolled<kTaps>([&](int tap) { taps[tap] = tap_of(lines, tap * tap_stride, down); });
      if (kPasses == 1) __builtin_prefetch(upcoming.at + upcoming_stride);
      upcoming.advance_into_l1();
      if (has(0)) add(inputs, 0, taps[0]);
      if (has(kPoints - 1)) add(inputs, kPoints - 1, taps[kTaps - 1]);
      unrolled<2>([&](int pair) {
        const int point = 1 + 2 * pair;
        if (!has(point)) return;
        const auto at = static_cast<float>(kAt[point]);
        const Vector even = fma(taps[2], Vector(at * at), taps[0]);
        add(inputs, point, fma(taps[1], Vector(at), even));
        add(inputs, point + 1, fnma(taps[1], Vector(at), even));
      });
      unrolled<kLines>([&](int i) { hide(lines[i] += NNP_PANEL_WIDTH); });
    }
    shared = upcoming;
  }

  void finish(const nnp_fused_points& job, int64_t lane) {
    float* y = job.sums + kFirst * job.point_stride + lane;
    const bool adds = job.adds != 0;
    unrolled<kPointsAtOnce>([&](int i) {
      const int point = kFirst + i;
      const Vector factor(job.factor *
                          kMatrices.filter[point][point + 1 < kPoints ? 0 : kTaps - 1]);
      unrolled<NNP_FUSED_TILES>([&](int tile) {
        float* to = y + tile * winograd::kSlabColumns;
        store(to, fma(sums_[i * NNP_FUSED_TILES + tile], factor, adds ? load(to) : Vector(0.0F)));
      });
      y += job.point_stride;
    });
  }

  Vector sums_[kPointsAtOnce * NNP_FUSED_TILES];
};

template <int kLines>
void run_passes(const nnp_fused_points& job) {
  // Several passes take turns at the two streams.
  const int64_t step = (job.upcoming_step + kPanelVectors - 1) / kPanelVectors;
  Stream first{reinterpret_cast<const char*>(job.upcoming), step};
  Stream second{reinterpret_cast<const char*>(job.upcoming + job.upcoming_stride), step};
  for (int64_t lane = 0; lane < NNP_PANEL_WIDTH; lane += kLanes) {
    Pass<kLines, 0>::run(job, lane, first);
    if constexpr (kPointsAtOnce < kPoints) Pass<kLines, kPointsAtOnce>::run(job, lane, second);
  }
}

}  // namespace

void transform_and_multiply(const nnp_fused_points* job) {
  if (job->lines == 1) return run_passes<1>(*job);
  if constexpr (kPasses == 1) {
    run_passes<kTaps>(*job);
  } else {
    // The spare row keeps the taps in different sets of the cache.
    constexpr int64_t kTapFloats = int64_t{NNP_FUSED_CHANNELS + 1} * NNP_PANEL_WIDTH;
    alignas(kCacheLine) float taps[kTaps * kTapFloats];
    const Vector down(job->point);
    const int64_t floats = job->channels * NNP_PANEL_WIDTH;
    const int64_t stride = job->tap_stride;
    const float* const lines[] = {job->weights, job->weights + kTaps * stride,
                                  job->weights + 2 * kTaps * stride};
    for (int64_t at = 0; at < floats; at += NNP_PANEL_WIDTH) {
      unrolled<kTaps * kPanelVectors>([&](int i) {
        const int64_t tap = i / kPanelVectors;
        const int64_t lane = at + i % kPanelVectors * kLanes;
        store(taps + tap * kTapFloats + lane, tap_of(lines, tap * stride + lane, down));
      });
    }
    nnp_fused_points combined = *job;
    combined.weights = taps;
    combined.tap_stride = kTapFloats;
    run_passes<1>(combined);
  }
}

}  // namespace nnplay::NNP_ISA

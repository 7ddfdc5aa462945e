// Depthwise convolution: chooses the tiles for a rectangle.
//
// Those of a common window sweep the whole rectangle for a few panels of channels before the next,
// so a line that serves several rows stays in L1.
#include "kernels/depthwise.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/simd/depthwise_tiles.h"

namespace nnplay::NNP_ISA {
namespace {

/// Few enough for the lines under a window to stay in L1, and enough for memory to stream.
constexpr int64_t kSweepChannels = 64;
/// Bounds the copy of the last channels' weights.
constexpr int kMostWeightRows = 7 * 7 * 4;

using SweepKernel = void (*)(const nnp_depthwise&, const Sweep&);

struct Window {
  nnp_sources kind;
  int taps;
  int stride;
  /// As many as have a width.
  std::array<int, 4> widths;
  std::array<SweepKernel, 4> kernels;
};

template <nnp_sources kKind, int kTaps, int kStride, int... kWidth>
constexpr Window kWindow = {
    kKind, kTaps, kStride, {kWidth...}, {Tile<kKind, kTaps, kStride, kWidth>::sweep...}};

// Between them the tiles fill the usual widths. Half of the registers hold sums, which leaves room
// for a line of 7 weights.
constexpr int kWidest = kRegisters / 2;

template <int kTaps, int kStride>
constexpr Window kDepthwise = [] {
  if constexpr (kWidest >= 16) {
    return kWindow<NNP_SOURCES_OWN, kTaps, kStride, 5, 7, 14, 16>;
  } else {
    return kWindow<NNP_SOURCES_OWN, kTaps, kStride, 5, 7, 8>;
  }
}();
template <int kStride>
constexpr Window kGrouped = kWindow < NNP_SOURCES_GROUP,
                 3, kStride, 7, kWidest >= 16 ? 14 : 10 > ;
template <int kStride>
constexpr Window kShallow = kWindow<NNP_SOURCES_ALL, 3, kStride, kWidest>;

constexpr Window kWindows[] = {kDepthwise<3, 1>, kDepthwise<3, 2>, kDepthwise<5, 1>,
                               kDepthwise<5, 2>, kDepthwise<7, 1>, kGrouped<1>,
                               kGrouped<2>,      kShallow<1>,      kShallow<2>};

/// Null if there is no such window, or the row is shorter than all its tiles.
SweepKernel cheapest_kernel(nnp_sources kind, int64_t taps, int64_t stride, int64_t pixels) {
  const Window* window = std::ranges::find_if(kWindows, [&](const Window& each) {
    return each.taps == taps && each.stride == stride && each.kind == kind;
  });
  SweepKernel cheapest = nullptr;
  uint64_t least = UINT64_MAX;
  for (size_t i = 0; window != std::end(kWindows) && i < window->widths.size(); ++i) {
    const uint32_t width = window->widths[i];
    if (width == 0 || width > pixels) break;
    // A tile costs about one pixel more than it has.
    const uint64_t cost =
        uint64_t{(static_cast<uint32_t>(pixels) + width - 1) / width} * (width + 1);
    if (cheapest != nullptr && cost >= least) continue;
    cheapest = window->kernels[i];
    least = cost;
  }
  return cheapest;
}

void sweep_channels(const nnp_depthwise& job, SweepKernel kernel, Sweep sweep) {
  const int64_t whole = job.channels / NNP_PANEL_WIDTH * NNP_PANEL_WIDTH;
  for (sweep.channel = 0; sweep.channel < whole; sweep.channel += sweep.channels) {
    sweep.channels = std::min(kSweepChannels, whole - sweep.channel);
    sweep.weights = filter_of(job, sweep.channel).weights;
    kernel(job, sweep);
  }
  // The last vector steps back over its neighbour too, so its weights may lie in two panels.
  float weights[(kMostWeightRows + 1) * NNP_PANEL_WIDTH];
  sweep.channels = kLanes;
  for (int64_t next = whole; next < job.channels; next += kLanes) {
    sweep.channel = std::min(next, job.channels - kLanes);
    const int64_t lane = sweep.channel % kLanes;
    const Filter low = filter_of(job, sweep.channel - lane);
    const Filter high = filter_of(job, next);
    // Backwards, since a row's part of `high` may take the place of lanes that the next one skips.
    for (int64_t row = weight_rows(job) - 1; row >= 0; --row) {
      float* to = weights + row * NNP_PANEL_WIDTH;
      store(to, load(low.weights + row * low.row_stride));
      store_first(to + kLanes, load_first(high.weights + row * high.row_stride, lane), lane);
    }
    sweep.weights = weights + lane;
    kernel(job, sweep);
  }
}

void convolve_any(const nnp_depthwise& job, int64_t begin, int64_t end) {
  switch (job.kind) {
    case NNP_SOURCES_OWN: return NNP_ISA::convolve_any<NNP_SOURCES_OWN>(job, begin, end);
    case NNP_SOURCES_GROUP: return NNP_ISA::convolve_any<NNP_SOURCES_GROUP>(job, begin, end);
    case NNP_SOURCES_ALL: return NNP_ISA::convolve_any<NNP_SOURCES_ALL>(job, begin, end);
  }
}

/// The pixels of a row whose windows have their centres inside x.
Sweep centred_pixels(const nnp_depthwise& job) {
  const auto centre = [&](int64_t pixel) {
    return job.first + pixel * job.stride + job.taps / 2 * job.dilation;
  };
  Sweep sweep{.begin = 0, .end = job.pixels};
  while (sweep.begin < sweep.end && centre(sweep.begin) < 0) ++sweep.begin;
  while (sweep.begin < sweep.end && centre(sweep.end - 1) >= job.x_width) --sweep.end;
  return sweep;
}

/// Under a dilation, every so many pixels make an undilated convolution of their own.
void sweep_phases(const nnp_depthwise& job, SweepKernel kernel, const Sweep& centred) {
  const int64_t dilation = job.dilation;
  for (int64_t pixel = centred.begin; pixel < centred.begin + dilation; ++pixel) {
    const int64_t centre = job.first + pixel + job.taps / 2 * dilation;
    nnp_depthwise phase = job;
    phase.first = centre / dilation - job.taps / 2;
    phase.x_width = (job.x_width - centre % dilation + dilation - 1) / dilation;
    phase.x_stride *= dilation;
    phase.dilation = 1;
    nnp_epilogue& epilogue = phase.epilogue;
    epilogue.y += pixel * epilogue.y_stride;
    epilogue.y_stride *= dilation;
    if (epilogue.residual != nullptr) epilogue.residual += pixel * epilogue.residual_stride;
    epilogue.residual_stride *= dilation;
    sweep_channels(phase, kernel,
                   {.end = (centred.end - pixel + dilation - 1) / dilation,
                    .x_offset = centre % dilation * job.x_stride});
  }
}

/// Returns whether a common window's tiles fit the job.
bool try_window(const nnp_depthwise& job) {
  // To write an element twice would spoil a residual that lies in y.
  if ((job.dilation > 1 && job.stride > 1) || job.channels < kLanes ||
      (job.channels % NNP_PANEL_WIDTH != 0 && weight_rows(job) > kMostWeightRows) ||
      job.epilogue.residual == job.epilogue.y) {
    return false;
  }
  const Sweep sweep = centred_pixels(job);
  const int64_t pixels = sweep.end - sweep.begin;
  const SweepKernel kernel = cheapest_kernel(job.kind, job.taps, job.stride,
                                             job.dilation > 1 ? pixels / job.dilation : pixels);
  if (kernel == nullptr) return false;
  job.dilation > 1 ? sweep_phases(job, kernel, sweep) : sweep_channels(job, kernel, sweep);
  if (sweep.begin > 0) convolve_any(job, 0, sweep.begin);
  if (sweep.end < job.pixels) convolve_any(job, sweep.end, job.pixels);
  return true;
}

void convolve(const nnp_depthwise* job) {
  // Up to so many channels, half a vector that is computed twice costs more than wide ones save.
  constexpr int64_t kFewChannels = 128;
  const bool ends_in_half = job->kind == NNP_SOURCES_OWN && job->channels < kFewChannels &&
                            nnp_padded_columns(job->channels) % kLanes != 0;
  if (kWideVectors && (job->channels < kLanes || ends_in_half)) {
    return kFallbackSet.depthwise->convolve(job);
  }
  if (!try_window(*job)) convolve_any(*job, 0, job->pixels);
}

int suits_all_sources(int64_t taps, int64_t stride, int64_t pixels) {
  // On a short row, a last tile that steps back would waste too much.
  return pixels >= int64_t{3} * kWidest &&
         cheapest_kernel(NNP_SOURCES_ALL, taps, stride, pixels) != nullptr;
}

}  // namespace

extern const nnp_depthwise_kernels kDepthwiseKernels = {convolve, suits_all_sources};

}  // namespace nnplay::NNP_ISA

// The pooling kernels against their formulas in double.
#include "kernels/pool.h"

#include <array>
#include <cmath>
#include <limits>

#include "kernels/pool_parts.h"
#include "tests/kernels/kernel_sets.h"

namespace nnplay::test {
namespace {

using Extents = std::array<int64_t, 3>;
constexpr Extents kWindows[] = {{1, 1, 1}, {1, 2, 2}, {1, 3, 3}, {1, 2, 3},
                                {1, 1, 7}, {1, 5, 5}, {2, 2, 2}, {3, 3, 3}};

/// Three pixels, with gaps between the pixels and between the taps.
nnp_pool_run strided_run(const Extents& taps, int64_t channels) {
  const int64_t pixel = channels + 1;
  return {.pixels = 3,
          .channels = channels,
          .x_stride = 2 * pixel,
          .y_stride = channels + 2,
          .taps = {taps[0], taps[1], taps[2]},
          .tap_stride = {100 * pixel, 20 * pixel, pixel}};
}

std::vector<int64_t> tap_offsets(const nnp_pool_run& run) {
  std::vector<int64_t> offsets;
  for (int64_t d = 0; d < run.taps[0]; ++d) {
    for (int64_t h = 0; h < run.taps[1]; ++h) {
      for (int64_t w = 0; w < run.taps[2]; ++w) {
        offsets.push_back(d * run.tap_stride[0] + h * run.tap_stride[1] + w * run.tap_stride[2]);
      }
    }
  }
  return offsets;
}

class PoolKernel : public KernelTest {};

TEST_P(PoolKernel, ReducesEveryWindowAtEveryChannelTail) {
  for (const Extents& window : kWindows) {
    for (const int64_t channels : {1, 3, 7, 8, 9, 24, 32, 37, 75}) {
      nnp_pool_run run = strided_run(window, channels);
      const std::vector<int64_t> taps = tap_offsets(run);
      Guarded<float> x(2 * run.x_stride + taps.back() + channels);
      Guarded<float> largest(2 * run.y_stride + channels, kUntouched);
      Guarded<float> average(largest.size(), kUntouched);
      randomise(x, -2, -1);
      run.x = x.data();
      run.y = largest.data();
      kernels().pool->max(&run);
      run.y = average.data();
      kernels().pool->average(&run, 5);

      for (size_t i = 0; i < largest.size(); ++i) {
        const int64_t channel = i % run.y_stride;
        if (channel >= channels) {
          ASSERT_EQ(largest[i], kUntouched);
          ASSERT_EQ(average[i], kUntouched);
          continue;
        }
        const float* first = &x[i / run.y_stride * run.x_stride + channel];
        float expected = *first;
        double sum = 0;
        for (const int64_t tap : taps) {
          expected = std::max(expected, first[tap]);
          sum += first[tap];
        }
        ASSERT_EQ(largest[i], expected) << taps.size() << " taps of " << channels;
        ASSERT_NEAR(average[i], sum / 5, 1e-6 * -sum) << taps.size() << " taps of " << channels;
      }
    }
  }
}

TEST_P(PoolKernel, AWindowInPartsGivesTheTrueQuotientOfIntegers) {
  for (const Extents& taps : {Extents{1, 70, 301}, Extents{3, 900, 7}}) {
    for (const int64_t channels : {1, 67}) {
      const int64_t count = taps[0] * taps[1] * taps[2];
      Guarded<float> x(count * channels);
      Guarded<float> y(channels);
      std::vector<double> sums(channels);
      for (size_t i = 0; i < x.size(); ++i) {
        sums[i % channels] += x[i] = static_cast<float>(60000 + random_() % 5000);
      }
      const nnp_pool_run run = {
          .x = x.data(),
          .y = y.data(),
          .pixels = 1,
          .channels = channels,
          .taps = {taps[0], taps[1], taps[2]},
          .tap_stride = {taps[1] * taps[2] * channels, taps[2] * channels, channels}};
      nnp_average_in_parts(kernels().pool->average, &run, static_cast<double>(count));
      for (int64_t c = 0; c < channels; ++c) ASSERT_EQ(y[c], static_cast<float>(sums[c] / count));
    }
  }
}

TEST_P(PoolKernel, MaxKeepsANanAtAnyTap) {
  for (const Extents& window : kWindows) {
    nnp_pool_run run = strided_run(window, 2);
    run.pixels = 1;
    const std::vector<int64_t> taps = tap_offsets(run);
    for (const int64_t tap : taps) {
      Guarded<float> x(taps.back() + 2, 1);
      x[tap] = std::numeric_limits<float>::quiet_NaN();
      float y[2] = {};
      run.x = x.data();
      run.y = y;
      kernels().pool->max(&run);
      EXPECT_TRUE(std::isnan(y[0]));
      EXPECT_EQ(y[1], 1);
    }
  }
}

NNP_TEST_EVERY_SET(PoolKernel);

}  // namespace
}  // namespace nnplay::test

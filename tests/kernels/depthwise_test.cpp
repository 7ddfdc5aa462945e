// Depthwise convolution against the plain formula in double.
#include "kernels/depthwise.h"

#include "tests/kernels/kernel_sets.h"
#include "tests/kernels/layer_reference.h"

namespace nnplay::test {
namespace {

class Depthwise : public KernelTest {
 protected:
  /// Completes `job`, of which the sizes along w are given, with random operands, and checks it.
  void check(nnp_depthwise job, int variant) {
    constexpr int kInputLines = 4;
    job.rows = 2;
    job.window_lines = 3;
    const int64_t inputs = job.kind == NNP_SOURCES_ALL ? 1 + job.more_sources : job.channels;
    job.x_stride = inputs + 2;
    job.source_stride = 1;
    const int64_t y_stride = job.channels + 1;
    job.y_row_stride = job.pixels * y_stride;
    job.residual_row_stride = job.pixels * job.channels;
    Guarded<float> x(span_of(kInputLines * job.x_width, job.x_stride, inputs));
    Guarded<float> weights(job.window_lines * job.taps * (1 + job.more_sources) *
                           padded(job.channels));
    Guarded<float> bias(padded(job.channels));
    Guarded<float> residual(job.rows * job.residual_row_stride);
    Guarded<float> y(span_of(job.rows * job.pixels, y_stride, job.channels), kUntouched);
    for (auto* values : {&x, &weights, &bias, &residual}) randomise(*values);
    // In some variants the first line of the input is outside, and in some they all are.
    const int64_t outside = variant % 11 == 0 ? kInputLines : variant % 2;
    std::vector<const float*> lines;
    for (const int64_t line : {0, 1, 2, 1, 2, 3}) {
      lines.push_back(line < outside ? nullptr : x.data() + line * job.x_width * job.x_stride);
    }
    job.lines = lines.data();
    job.weights = weights.data();
    job.epilogue = {variant % 3 > 0 ? bias.data() : nullptr,
                    variant % 7 < 3 ? residual.data() : nullptr,
                    job.channels,
                    kFusedActivations[variant / 2 % std::size(kFusedActivations)],
                    y.data(),
                    y_stride};
    nnp_depthwise run = job;
    if (variant % 7 == 0) {
      for (int64_t pixel = 0; pixel < job.rows * job.pixels; ++pixel) {
        std::copy_n(&residual[pixel * job.channels], job.channels, &y[pixel * y_stride]);
      }
      run.epilogue.residual = y.data();
      run.epilogue.residual_stride = y_stride;
      run.residual_row_stride = job.y_row_stride;
    }
    kernels().depthwise->convolve(&run);

    for (int64_t i = 0; i < std::ssize(y); ++i) {
      const int64_t pixel = i / y_stride;
      const int64_t channel = i % y_stride;
      ASSERT_NEAR(y[i], channel < job.channels ? expected(job, pixel, channel) : kUntouched, 1e-5)
          << "at pixel " << pixel << " of 2 x " << job.pixels << ", channel " << channel << " of "
          << job.channels << ", " << job.taps << " taps by " << job.stride << " from " << job.first;
    }
  }

  /// `pixel` counts through all the rows.
  static double expected(const nnp_depthwise& job, int64_t pixel, int64_t channel) {
    const nnp_epilogue& epilogue = job.epilogue;
    const int64_t window_taps = job.window_lines * job.taps;
    double sum = epilogue.bias != nullptr ? epilogue.bias[channel] : 0;
    if (epilogue.residual != nullptr) sum += epilogue.residual[pixel * job.channels + channel];
    for (int64_t tap = 0; tap < window_taps; ++tap) {
      const float* line = job.lines[pixel / job.pixels * job.window_lines + tap / job.taps];
      const int64_t at =
          job.first + pixel % job.pixels * job.stride + tap % job.taps * job.dilation;
      if (line == nullptr || at < 0 || at >= job.x_width) continue;
      const int64_t sources = 1 + job.more_sources;
      for (int64_t j = 0; j < sources; ++j) {
        sum += double{line[at * job.x_stride + (job.kind == NNP_SOURCES_ALL ? j : channel ^ j)]} *
               job.weights[packed_index(window_taps * sources, job.channels, tap * sources + j,
                                        channel)];
      }
    }
    return activated(epilogue.activation, sum);
  }
};

TEST_P(Depthwise, MatchesTheFormulaForEveryWindowBorderAndTail) {
  constexpr int kWindows[][3] = {{3, 1, 1}, {3, 2, 1}, {5, 1, 1}, {5, 2, 1}, {7, 1, 1},
                                 {1, 1, 1}, {2, 3, 1}, {3, 1, 2}, {5, 1, 3}, {31, 1, 1}};
  int variant = 0;
  for (const auto& [taps, stride, dilation] : kWindows) {
    for (const int64_t channels : {1, 8, 13, 24, 83}) {
      for (const int64_t width : {1, 7, 16, 31}) {
        for (const int64_t first : {-40, 1 - taps, -taps / 2, 0, 2}) {
          for (const int64_t pixels : {1, 7, 10, 16, 23}) {
            ASSERT_NO_FATAL_FAILURE(check({.pixels = pixels,
                                           .channels = channels,
                                           .x_width = width,
                                           .first = first,
                                           .taps = taps,
                                           .stride = stride,
                                           .dilation = dilation},
                                          ++variant));
          }
        }
      }
    }
  }
}

TEST_P(Depthwise, MatchesTheFormulaWithSeveralSources) {
  int variant = 0;
  for (const auto& [taps, stride, dilation] :
       {std::tuple{3, 1, 1}, {3, 2, 1}, {3, 1, 2}, {2, 1, 1}}) {
    for (const int64_t sources : {1, 2, 3, 4, 8, 16}) {
      for (const int64_t multiple : {1, 3, 5, 11}) {
        for (const int64_t pixels : {2, 9, 31}) {
          nnp_depthwise job{.pixels = pixels,
                            .channels = multiple * sources,
                            .x_width = pixels * stride - variant % 3,
                            .first = variant % 5 - 3,
                            .taps = taps,
                            .stride = stride,
                            .dilation = dilation,
                            .kind = NNP_SOURCES_GROUP,
                            .more_sources = sources - 1};
          job.x_width = std::max<int64_t>(job.x_width, 1);
          if (sources % 2 == 0) {
            ASSERT_NO_FATAL_FAILURE(check(job, ++variant));
          }
          if (sources > 4 || kernels().depthwise->suits_all_sources(taps, stride, 99) == 0)
            continue;
          job.kind = NNP_SOURCES_ALL;
          job.channels = multiple * NNP_HALF_PANEL_WIDTH;
          ASSERT_NO_FATAL_FAILURE(check(job, ++variant));
        }
      }
    }
  }
}

NNP_TEST_EVERY_SET(Depthwise);

}  // namespace
}  // namespace nnplay::test

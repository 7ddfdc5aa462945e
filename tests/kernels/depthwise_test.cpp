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
    // The window has three lines, of which the first `3 - line_count` are outside the image.
    job.line_count = variant % 11 == 0 ? 0 : 2 + variant % 2;
    job.window_taps = 3 * job.taps;
    job.x_stride = job.channels + 2;
    const int64_t y_stride = job.channels + 1;
    Guarded<float> x(span_of(3 * job.x_width, job.x_stride, job.channels));
    Guarded<float> weights(job.window_taps * padded(job.channels));
    Guarded<float> bias(padded(job.channels));
    Guarded<float> residual(job.pixels * job.channels);
    Guarded<float> y(span_of(job.pixels, y_stride, job.channels), kUntouched);
    for (auto* values : {&x, &weights, &bias, &residual}) randomise(*values);
    std::vector<nnp_depthwise_line> lines;
    for (int64_t line = 3 - job.line_count; line < 3; ++line) {
      lines.push_back({x.data() + line * job.x_width * job.x_stride, line * job.taps});
    }
    job.lines = lines.data();
    job.weights = weights.data();
    job.epilogue = {variant % 5 > 0 ? bias.data() : nullptr,
                    variant % 7 < 3 ? residual.data() : nullptr,
                    job.channels,
                    kFusedActivations[variant / 2 % std::size(kFusedActivations)],
                    y.data(),
                    y_stride};
    kernels().depthwise->convolve(&job);

    for (int64_t i = 0; i < std::ssize(y); ++i) {
      const int64_t pixel = i / y_stride;
      const int64_t channel = i % y_stride;
      ASSERT_NEAR(y[i], channel < job.channels ? expected(job, pixel, channel) : kUntouched, 1e-5)
          << "at pixel " << pixel << " of " << job.pixels << ", channel " << channel << " of "
          << job.channels << ", " << job.taps << " taps by " << job.stride << " from " << job.first;
    }
  }

  static double expected(const nnp_depthwise& job, int64_t pixel, int64_t channel) {
    const nnp_epilogue& epilogue = job.epilogue;
    double sum = epilogue.bias != nullptr ? epilogue.bias[channel] : 0;
    if (epilogue.residual != nullptr) sum += epilogue.residual[pixel * job.channels + channel];
    for (const nnp_depthwise_line& line : std::span(job.lines, job.line_count)) {
      for (int64_t tap = 0; tap < job.taps; ++tap) {
        const int64_t at = job.first + pixel * job.stride + tap * job.dilation;
        if (at < 0 || at >= job.x_width) continue;
        sum +=
            double{line.x[at * job.x_stride + channel]} *
            job.weights[packed_index(job.window_taps, job.channels, line.first_tap + tap, channel)];
      }
    }
    return activated(epilogue.activation, sum);
  }
};

TEST_P(Depthwise, MatchesTheFormulaForEveryWindowBorderAndTail) {
  constexpr int kWindows[][3] = {{3, 1, 1}, {3, 2, 1}, {5, 1, 1}, {5, 2, 1}, {7, 1, 1},
                                 {1, 1, 1}, {2, 3, 1}, {3, 1, 2}, {31, 1, 1}};
  int variant = 0;
  for (const auto& [taps, stride, dilation] : kWindows) {
    for (const int64_t channels : {1, 8, 13, 24, 35}) {
      for (const int64_t width : {1, 7, 20}) {
        for (const int64_t first : {-40, -taps / 2, 0, 2}) {
          for (const int64_t pixels : {1, 7, 8, 21}) {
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

NNP_TEST_EVERY_SET(Depthwise);

}  // namespace
}  // namespace nnplay::test

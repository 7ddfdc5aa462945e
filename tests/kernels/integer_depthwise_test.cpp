// The integer depthwise kernel against its formula, to the bit.
#include <cmath>
#include <deque>

#include "kernels/integer.h"
#include "tests/kernels/kernel_sets.h"

namespace nnplay::test {
namespace {

struct Window {
  int64_t lines;
  int64_t taps;
  int64_t stride;
};

enum class Ending { kSums, kBytes, kResidual, kResidualInPlace };

class IntegerDepthwiseKernel : public KernelTest {
 protected:
  int between(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }
  int pick(int low, int high) {
    return extreme_ ? (between(0, 5) > 0 ? high : low) : between(low, high);
  }

  void check(const Window& window, int64_t channels, Ending ending) {
    extreme_ = between(0, 2) == 0;
    nnp_integer_depthwise job{.rows = 2,
                              .pixels = between(1, 19),
                              .channels = channels,
                              .window_lines = window.lines,
                              .x_width = between(1, 24),
                              .x_stride = channels + between(0, 1),
                              .x_zero = pick(0, 255) ^ (between(0, 1) * 255),
                              .first = between(-5, 2),
                              .taps = window.taps,
                              .stride = window.stride,
                              .dilation = std::max(between(-2, 3), 1)};
    std::deque<Guarded<uint8_t>> x;
    std::vector<const uint8_t*> lines(job.rows * job.window_lines);
    for (const uint8_t*& line : lines) {
      if (between(0, 4) == 0) continue;
      line = x.emplace_back((job.x_width - 1) * job.x_stride + channels).data();
      for (uint8_t& byte : x.back()) byte = pick(0, 255);
    }
    const int64_t padded = nnp_padded_columns(channels);
    const int64_t taps = window.lines * window.taps;
    Guarded<int16_t> weights(padded * taps);
    const int sign = between(0, 1) * 2 - 1;
    for (int16_t& weight : weights) weight = static_cast<int16_t>(sign * pick(-255, 255));
    Guarded<int32_t> offsets(padded);
    for (int32_t& offset : offsets) offset = between(0, 9) == 0 ? INT32_MAX : between(-9999, 9999);
    Guarded<float> scales(padded);
    randomise(scales, 0, 0.02F / static_cast<float>(taps));

    const int64_t y_stride = channels + 1;
    job.y_row_stride = job.residual_row_stride = job.pixels * y_stride + 2;
    const int64_t size = job.y_row_stride + job.pixels * y_stride - 1;
    Guarded<uint8_t> residual(size);
    for (uint8_t& byte : residual) byte = between(0, 255);
    Guarded<uint8_t> bytes(size);
    std::ranges::copy(residual, bytes.begin());
    Guarded<int32_t> sums(size, 77);
    job.lines = lines.data();
    job.weights = weights.data();
    job.epilogue = {.offsets = between(0, 3) > 0 ? offsets.data() : nullptr,
                    .scales = ending == Ending::kSums ? nullptr : scales.data(),
                    .residual = ending == Ending::kResidual          ? residual.data()
                                : ending == Ending::kResidualInPlace ? bytes.data()
                                                                     : nullptr,
                    .residual_stride = y_stride,
                    .residual_params = {0.37F, 99},
                    .zero = between(0, 255),
                    .low = between(0, 1) * 9,
                    .high = 255 - between(0, 1) * 9,
                    .y = ending == Ending::kSums ? static_cast<void*>(sums.data()) : bytes.data(),
                    .y_stride = y_stride};
    kernels().integer->convolve_depthwise(&job);

    for (int64_t i = 0; i < size; ++i) {
      const int64_t pixel = i % job.y_row_stride / y_stride;
      const int64_t channel = i % job.y_row_stride % y_stride;
      const bool written = pixel < job.pixels && channel < channels;
      const int32_t sum = written ? sum_of(job, i / job.y_row_stride, pixel, channel) : 77;
      if (ending == Ending::kSums) {
        ASSERT_EQ(sums[i], sum) << i;
      } else {
        ASSERT_EQ(bytes[i],
                  written ? byte_of(job.epilogue, sum, channel, residual[i]) : residual[i])
            << i;
      }
    }
  }

 private:
  static int32_t sum_of(const nnp_integer_depthwise& job, int64_t row, int64_t pixel,
                        int64_t channel) {
    const int64_t panel = channel / NNP_PANEL_WIDTH * NNP_PANEL_WIDTH;
    const int64_t taps = job.window_lines * job.taps;
    int64_t sum = job.epilogue.offsets != nullptr ? job.epilogue.offsets[channel] : 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const uint8_t* line = job.lines[row * job.window_lines + tap / job.taps];
      const int64_t at = job.first + pixel * job.stride + tap % job.taps * job.dilation;
      if (line == nullptr || at < 0 || at >= job.x_width) continue;
      sum +=
          int64_t{line[at * job.x_stride + channel] - job.x_zero} *
          job.weights[panel * taps + tap * nnp_panel_width(job.channels, panel) + channel - panel];
    }
    return static_cast<int32_t>(sum);
  }

  static double byte_of(const nnp_integer_epilogue& epilogue, int32_t sum, int64_t channel,
                        int residual) {
    // Volatile, lest a compiler fuse what the kernel must round twice.
    const volatile float scaled = static_cast<float>(sum) * epilogue.scales[channel];
    const volatile float added = static_cast<float>(residual - epilogue.residual_params.zero) *
                                 epilogue.residual_params.scale;
    const float steps = epilogue.residual != nullptr ? scaled + added : scaled;
    return std::clamp<double>(std::nearbyint(steps) + epilogue.zero, epilogue.low, epilogue.high);
  }

  bool extreme_ = false;
};

TEST_P(IntegerDepthwiseKernel, IsExactForEveryWindowEndingAndChannelTail) {
  constexpr Window kWindows[] = {{3, 3, 1}, {3, 3, 2}, {5, 5, 1}, {5, 5, 2}, {7, 7, 1},
                                 {1, 1, 1}, {2, 2, 2}, {1, 9, 1}, {3, 3, 3}, {9, 3, 1}};
  for (const Window& window : kWindows) {
    for (const int64_t channels : {3, 8, 13, 16, 21, 24, 42}) {
      for (int trial = 0; trial < 8; ++trial) {
        SCOPED_TRACE(testing::Message()
                     << window.lines << "x" << window.taps << "/" << window.stride << " on "
                     << channels << ", trial " << trial);
        ASSERT_NO_FATAL_FAILURE(check(window, channels, static_cast<Ending>(trial % 4)));
      }
    }
  }
}

NNP_TEST_EVERY_SET(IntegerDepthwiseKernel);

}  // namespace
}  // namespace nnplay::test

// The resampling and Fourier kernels against their formulas in double.
#include "kernels/signal.h"

#include <cmath>
#include <complex>
#include <numbers>

#include "tests/kernels/kernel_sets.h"

namespace nnplay::test {
namespace {

constexpr int64_t kPixels = 3;
constexpr int64_t kFirst = 2;
constexpr int64_t kCount = 5;

class SignalTest : public KernelTest {
 protected:
  void check_blend(int64_t channels, int64_t taps, int maximum) {
    Guarded<float> x(kPixels - 1 + kCount * channels);
    Guarded<float> y(kPixels * (channels + 1) - 1, kUntouched);
    Guarded<float> weights(taps * kPixels);
    Guarded<int32_t> indices(taps * kPixels);
    randomise(x);
    randomise(weights);
    for (int32_t& index : indices) index = static_cast<int32_t>(kFirst + random_() % kCount);
    const nnp_blend run = {.x = x.data(),
                           .y = y.data(),
                           .indices = indices.data(),
                           .weights = weights.data(),
                           .pixels = kPixels,
                           .channels = channels,
                           .taps = taps,
                           .x_stride = 1,
                           .x_index_stride = channels,
                           .y_stride = channels + 1,
                           .index_stride = {kPixels, 1},
                           .weight_stride = {1, taps},
                           .first = kFirst,
                           .count = kCount};
    ASSERT_EQ(kernels().signal->blend(&run, maximum), 1);
    for (int64_t at = 0; at < std::ssize(y); ++at) {
      const int64_t p = at / run.y_stride;
      const int64_t c = at % run.y_stride;
      double expected = c == channels ? kUntouched : maximum != 0 ? -INFINITY : 0;
      for (int64_t t = 0; c < channels && t < taps; ++t) {
        const double term = double{weights[p * taps + t]} *
                            x[p + (indices[t * kPixels + p] - kFirst) * channels + c];
        expected = maximum != 0 ? std::max(expected, term) : expected + term;
      }
      ASSERT_NEAR(y[at], expected, 1e-5) << channels << " channels, " << taps << " taps";
    }
    for (const int64_t outside : {kFirst - 1, kFirst + kCount}) {
      indices.back() = static_cast<int32_t>(outside);
      ASSERT_EQ(kernels().signal->blend(&run, maximum), 0);
    }
  }

  void check_blend_of_bytes(int64_t channels, int64_t taps) {
    Guarded<uint8_t> x(kCount * channels);
    Guarded<float> y(channels, kUntouched);
    Guarded<float> weights(taps);
    Guarded<int32_t> indices(taps);
    randomise(weights);
    for (uint8_t& byte : x) byte = static_cast<uint8_t>(random_());
    for (int32_t& index : indices) index = static_cast<int32_t>(kFirst + random_() % kCount);
    const nnp_blend run = {.y = y.data(),
                           .indices = indices.data(),
                           .weights = weights.data(),
                           .channels = channels,
                           .taps = taps,
                           .x_index_stride = channels,
                           .index_stride = {1},
                           .weight_stride = {1},
                           .first = kFirst,
                           .count = kCount};
    ASSERT_EQ(kernels().signal->blend_bytes(&run, x.data()), 1);
    for (int64_t c = 0; c < channels; ++c) {
      double expected = 0;
      for (int64_t t = 0; t < taps; ++t) {
        expected += double{weights[t]} * x[(indices[t] - kFirst) * channels + c];
      }
      ASSERT_NEAR(y[c], expected, 255e-5) << channels << " channels, " << taps << " taps";
    }
    for (const int64_t outside : {kFirst - 1, kFirst + kCount}) {
      indices[taps - 1] = static_cast<int32_t>(outside);
      ASSERT_EQ(kernels().signal->blend_bytes(&run, x.data()), 0);
    }
  }

  void check_pass(const nnp_fft_pass& pass, int direction) {
    const int64_t span = pass.radix * pass.groups;
    const int64_t length = span * pass.done;
    const auto root = [&](int64_t power) {
      return std::polar(1.0, direction * 2 * std::numbers::pi * static_cast<double>(power) /
                                 static_cast<double>(length));
    };
    Guarded<std::complex<float>> roots(length);
    for (int64_t i = 0; i < length; ++i) roots[i] = root(i);
    Guarded<float> x(2 * pass.imaginary);
    Guarded<float> y(2 * pass.imaginary);
    randomise(x);
    kernels().signal->fft_pass(&pass, reinterpret_cast<const float*>(roots.data()), x.data(),
                               y.data());
    for (int64_t at = 0; at < span * pass.run; ++at) {
      const int64_t output = at / pass.run;
      std::complex<double> sum;
      for (int64_t j = 0; j < pass.radix; ++j) {
        const int64_t input = j * pass.groups + output / pass.radix;
        const int64_t from = input * pass.run + at % pass.run;
        sum += std::complex<double>(x[from], x[from + pass.imaginary]) *
               root(output % pass.radix * pass.done * input);
      }
      ASSERT_NEAR(y[at], sum.real(), 1e-5) << "radix " << pass.radix;
      ASSERT_NEAR(y[at + pass.imaginary], sum.imag(), 1e-5) << "radix " << pass.radix;
    }
  }
};

TEST_P(SignalTest, BlendReducesWeightedTapsAndStopsAtABadIndex) {
  for (const int64_t channels : {1, 3, 8, 21}) {
    for (int64_t taps = 1; taps <= 11; ++taps) {
      check_blend(channels, taps, 0);
      check_blend(channels, taps, 1);
    }
  }
}

TEST_P(SignalTest, BlendOfBytesSumsWeightedRowsAndStopsAtABadIndex) {
  for (const int64_t channels : {1, 7, 16, 45}) {
    for (int64_t taps = 1; taps <= 11; ++taps) check_blend_of_bytes(channels, taps);
  }
}

TEST_P(SignalTest, BlendOfOneContiguousChannelGivesTheSameBitsInAnyPieces) {
  constexpr int64_t kRow = 21;
  Guarded<float> x(kCount);
  Guarded<float> weights(3 * kRow);
  Guarded<int32_t> indices(3 * kRow);
  Guarded<float> y(kRow);
  randomise(x);
  randomise(weights);
  for (int32_t& index : indices) index = static_cast<int32_t>(kFirst + random_() % kCount);
  const auto blend = [&](int64_t pixel, int64_t pixels, float* to) {
    const nnp_blend run = {.x = x.data(),
                           .y = to,
                           .indices = &indices[pixel],
                           .weights = &weights[pixel],
                           .pixels = pixels,
                           .channels = 1,
                           .taps = 3,
                           .x_index_stride = 1,
                           .y_stride = 1,
                           .index_stride = {kRow, 1},
                           .weight_stride = {kRow, 1},
                           .first = kFirst,
                           .count = kCount};
    return kernels().signal->blend(&run, 0);
  };
  ASSERT_EQ(blend(0, kRow, y.data()), 1);
  for (int64_t pixel = 0; pixel < kRow; ++pixel) {
    float alone = 0;
    ASSERT_EQ(blend(pixel, 1, &alone), 1);
    EXPECT_EQ(y[pixel], alone);
  }
  for (const int64_t outside : {kFirst - 1, kFirst + kCount}) {
    indices[kRow + 2] = static_cast<int32_t>(outside);
    EXPECT_EQ(blend(0, kRow, y.data()), 0);
  }
}

TEST_P(SignalTest, APassOfAnyRadixTurnsEitherWay) {
  for (const int64_t radix : {2, 3, 4, 5, 13}) {
    for (const int64_t groups : {1, 6}) {
      for (const int64_t run : {3, 24, 27}) {
        const nnp_fft_pass pass = {radix, groups, 3, run, radix * groups * run};
        check_pass(pass, -1);
        check_pass(pass, 1);
      }
    }
  }
}

TEST_P(SignalTest, AWeightOfZeroTakesNothingOfANan) {
  constexpr int64_t kOutputs = 19;
  for (const int64_t channels : {1, 21}) {
    for (const int maximum : {0, 1}) {
      Guarded<float> x(2 * channels, NAN);
      std::fill_n(x.begin(), channels, 3);
      std::vector<int32_t> indices;
      std::vector<float> weights;
      for (const int32_t index : {1, 0, 1}) {
        indices.insert(indices.end(), kOutputs, index);
        weights.insert(weights.end(), kOutputs, index == 0 ? 2 : 0);
      }
      Guarded<float> y(kOutputs * channels);
      const nnp_blend run = {.x = x.data(),
                             .y = y.data(),
                             .indices = indices.data(),
                             .weights = weights.data(),
                             .pixels = kOutputs,
                             .channels = channels,
                             .taps = 3,
                             .x_index_stride = channels,
                             .y_stride = channels,
                             .index_stride = {kOutputs, 1},
                             .weight_stride = {kOutputs, 1},
                             .count = 2};
      ASSERT_EQ(kernels().signal->blend(&run, maximum), 1);
      EXPECT_EQ(std::ranges::count(y, 6.0F), std::ssize(y)) << channels << " channels";
    }
  }
}

NNP_TEST_EVERY_SET(SignalTest);

}  // namespace
}  // namespace nnplay::test

// The product, packing and depthwise kernels, on shapes from common networks.
#include <cstdlib>
#include <memory>
#include <vector>

#include "bench/kernels/rate.h"
#include "kernels/depthwise.h"
#include "kernels/product.h"
#include "schema/panels.h"

namespace nnplay::bench {
namespace {

/// More than a last-level cache holds. Taking weights from here in turn keeps them cold, as they
/// are in a whole network.
constexpr int64_t kColdFloats = int64_t{32} << 20;

constexpr nnp_activation kRelu6 = {NNP_Clamp, 0, 6};

/// Aligned to a cache line, like the player's memories.
std::unique_ptr<float[], void (*)(void*)> floats(int64_t count) {
  auto* data = static_cast<float*>(std::aligned_alloc(64, (count + 15) / 16 * 64));
  for (int64_t i = 0; i < count; ++i) data[i] = static_cast<float>(i % 251 - 125) / 1000;
  return {data, std::free};
}

void product(benchmark::State& state) {
  const int64_t m = state.range(0);
  const int64_t k = state.range(1);
  const int64_t n = state.range(2);
  const int64_t size = k * nnp_padded_columns(n);
  const int64_t copies = state.range(3) != 0 ? kColdFloats / size : 1;
  static const auto weights = floats(kColdFloats);
  const auto a = floats(m * k);
  const auto bias = floats(nnp_padded_columns(n));
  const auto y = floats(m * n);
  std::vector<const float*> rows(m);
  for (int64_t row = 0; row < m; ++row) rows[row] = &a[row * k];

  nnp_product job{
      .rows = m,
      .columns = n,
      .runs = 1,
      .run_length = k,
      .a = rows.data(),
      .epilogue = {.bias = bias.get(), .activation = kRelu6, .y = y.get(), .y_stride = n}};
  const auto multiply = best_kernels().product->multiply;
  int64_t turn = 0;
  measure_rate(state, 2 * m * k * n, [&] {
    job.b = &weights[turn * size];
    if (++turn == copies) turn = 0;
    multiply(&job);
  });
}
BENCHMARK(product)
    ->ArgNames({"m", "k", "n", "cold"})
    ->Args({24, 128, 32, 0})  // all in L1
    ->Args({48, 27, 32, 0})   // a first layer
    ->Args({24, 16, 96, 0})   // a shallow expansion
    ->Args({24, 144, 24, 0})  // few columns
    ->Args({48, 58, 58, 0})   // a ragged panel
    ->Args({49, 512, 2048, 1})
    ->Args({49, 4608, 512, 1})
    ->Args({128, 384, 1536, 1})
    ->Args({128, 1536, 384, 1})
    ->Args({16, 384, 1536, 1})
    ->Args({1, 768, 3072, 1})
    ->Args({1, 128, 512, 0});

void pack(benchmark::State& state) {
  const int64_t k = state.range(0);
  const int64_t n = state.range(1);
  const bool transposed = state.range(2) != 0;
  const auto b = floats(k * n);
  const auto packed = floats(k * nnp_padded_columns(n));
  const auto kernel = best_kernels().product->pack;
  while (state.KeepRunning()) {
    kernel(b.get(), k, n, transposed ? 1 : n, transposed ? k : 1, packed.get());
  }
  state.SetBytesProcessed(state.iterations() * k * n * int64_t{sizeof(float)});
}
BENCHMARK(pack)->ArgNames({"k", "n", "transposed"})->Args({197, 64, 0})->Args({64, 197, 1});

/// One line of the output, under a square window.
void depthwise(benchmark::State& state) {
  const int64_t width = state.range(0);
  const int64_t channels = state.range(1);
  const int64_t taps = state.range(2);
  const int64_t stride = state.range(3);
  const int64_t pixels = width / stride;
  const auto x = floats(taps * width * channels);
  const auto weights = floats(taps * taps * nnp_padded_columns(channels));
  const auto y = floats(pixels * channels);
  std::vector<const float*> lines(taps);
  for (int64_t line = 0; line < taps; ++line) lines[line] = &x[line * width * channels];

  const nnp_depthwise job{.rows = 1,
                          .pixels = pixels,
                          .channels = channels,
                          .lines = lines.data(),
                          .window_lines = taps,
                          .x_width = width,
                          .x_stride = channels,
                          .first = -taps / 2,
                          .taps = taps,
                          .stride = stride,
                          .dilation = 1,
                          .weights = weights.get(),
                          .epilogue = {.activation = kRelu6, .y = y.get(), .y_stride = channels}};
  const auto convolve = best_kernels().depthwise->convolve;
  measure_rate(state, 2 * pixels * channels * taps * taps, [&] { convolve(&job); });
}
BENCHMARK(depthwise)
    ->ArgNames({"width", "channels", "taps", "stride"})
    ->Args({112, 32, 3, 1})
    ->Args({112, 96, 3, 2})
    ->Args({56, 144, 3, 1})
    ->Args({28, 58, 3, 1})
    ->Args({7, 960, 3, 1})
    ->Args({14, 672, 5, 1})
    ->Args({56, 144, 5, 2})
    ->Args({56, 96, 7, 1})
    ->Args({56, 96, 9, 1});

}  // namespace
}  // namespace nnplay::bench

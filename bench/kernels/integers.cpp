// The integer product, on shapes from common networks. A multiply-add counts as two operations.
#include <cstdlib>
#include <memory>
#include <vector>

#include "bench/kernels/rate.h"
#include "kernels/integer.h"
#include "kernels/product_kernel.h"

namespace nnplay::bench {
namespace {

/// More than a last-level cache holds. Taking weights from here in turn keeps them cold.
constexpr int64_t kColdBytes = int64_t{128} << 20;

/// Aligned to a cache line, like the player's memories.
template <class T>
std::unique_ptr<T[], void (*)(void*)> small_numbers(int64_t count) {
  auto* data = static_cast<T*>(std::aligned_alloc(64, (count * sizeof(T) + 63) / 64 * 64));
  for (int64_t i = 0; i < count; ++i) data[i] = static_cast<T>(i % 31);
  return {data, std::free};
}

void integer_product(benchmark::State& state) {
  const int64_t m = state.range(0);
  const int64_t k = state.range(1);
  const int64_t n = state.range(2);
  const int64_t size = k * nnp_padded_columns(n);
  const int64_t copies = state.range(3) != 0 ? kColdBytes / size : 1;
  static const auto weights = small_numbers<int8_t>(kColdBytes);
  const auto a = small_numbers<uint8_t>(m * k);
  const auto sums = small_numbers<int32_t>(nnp_padded_columns(n));
  const auto scales = small_numbers<float>(nnp_padded_columns(n));
  const auto y = small_numbers<uint8_t>(m * n);
  std::vector<const uint8_t*> rows(m);
  for (int64_t row = 0; row < m; ++row) rows[row] = &a[row * k];

  nnp_integer_product job{
      .rows = m,
      .columns = n,
      .runs = 1,
      .run_length = k,
      .a = rows.data(),
      .headroom = static_cast<nnp_headroom>(state.range(4)),
      .column_sums = sums.get(),
      .epilogue = {.scales = scales.get(), .high = UINT8_MAX, .y = y.get(), .y_stride = n}};
  const auto multiply = best_kernels().integer->list->multiply_bytes;
  int64_t turn = 0;
  measure_rate(state, 2 * m * k * n, [&] {
    job.b = &weights[turn * size];
    if (++turn == copies) turn = 0;
    multiply(&job);
  });
}
BENCHMARK(integer_product)
    ->ArgNames({"m", "k", "n", "cold", "headroom"})
    ->ArgsProduct({{24}, {512}, {32}, {0}, {0, 1, 2}})  // all in L1
    ->Args({96, 16, 96, 0, 2})                          // a shallow expansion
    ->Args({96, 64, 256, 0, 2})
    ->Args({96, 144, 24, 0, 2})  // few columns
    ->Args({48, 64, 58, 0, 2})   // a ragged panel
    ->Args({49, 512, 2048, 1, 2})
    ->Args({49, 4608, 512, 1, 2})
    ->Args({128, 384, 1536, 1, 2})
    ->Args({128, 1536, 384, 1, 2})
    ->Args({4, 768, 3072, 1, 2})
    ->Args({1, 768, 3072, 1, 2})
    ->Args({1, 128, 512, 0, 2});

}  // namespace
}  // namespace nnplay::bench

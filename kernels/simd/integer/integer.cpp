// The way between bytes, their sums and floats, and the table of the integer kernels.
#include "kernels/integer.h"

#include <algorithm>

#include "kernels/parts.h"
#include "kernels/portable/integer_epilogue.h"
#include "kernels/product_kernel.h"
#include "kernels/simd/epilogue.h"
#include "kernels/simd/integer/integer_depthwise.h"
#include "kernels/simd/integer/integer_epilogue.h"
#include "kernels/simd/integer/integer_tiles.h"
#include "kernels/simd/reducers.h"

namespace nnplay::NNP_ISA {
namespace {

constexpr int kByteLanes = kByteVectors * kLanes;

void sum_rows(const nnp_integer_product* product, int32_t* sums) {
  for (int64_t row = 0; row < product->rows; ++row) {
    // Each lane adds up bytes of its own. The sum wraps, and so their order does not matter.
    Integers lanes(0);
    uint32_t sum = 0;
    for (int64_t run = 0; run < product->runs; ++run) {
      const uint8_t* a = product->a[run * product->rows + row] + product->a_offset;
      int64_t k = 0;
      for (; k + kLanes <= product->run_length; k += kLanes) lanes += load_bytes(a + k);
      if (k < product->run_length) lanes += load_first_bytes(a + k, product->run_length - k);
    }
    int32_t parts[kLanes];
    store(parts, lanes);
    for (const int32_t part : parts) sum += static_cast<uint32_t>(part);
    sums[row] = static_cast<int32_t>(sum);
  }
}

/// Scales `kVectors` of a row from `column` on. Of the last, only `last` lanes exist.
template <int kVectors>
[[gnu::always_inline]] inline void scale_vectors(const nnp_scaled_sums& job, int64_t row,
                                                 int64_t column, int64_t last) {
  const nnp_epilogue& epilogue = job.epilogue;
  const auto at = [&](int v) { return column + int64_t{v} * kLanes; };
  const auto whole = [&](int v) { return v + 1 < kVectors || last == kLanes; };
  const auto padded = [&](const auto* values, int v) {
    return load_padded(values + at(v), whole(v) ? kLanes : last);
  };
  Integers sums[kVectors];
  unrolled<kVectors>([&](int v) { sums[v] = padded(job.sums + row * job.sums_stride, v); });
  if (job.row_terms != nullptr) {
    const Integers term(job.row_terms[row]);
    unrolled<kVectors>([&](int v) { sums[v] -= term * padded(job.column_terms, v); });
  }
  Vector values[kVectors];
  const Vector scale(job.row_scales[row]);
  unrolled<kVectors>(
      [&](int v) { values[v] = to_floats(sums[v]) * padded(job.scales, v) * scale; });
  if (epilogue.bias != nullptr) {
    unrolled<kVectors>([&](int v) { values[v] += padded(epilogue.bias, v); });
  }
  if (epilogue.residual != nullptr) {
    const float* residual = epilogue.residual + row * epilogue.residual_stride;
    unrolled<kVectors>([&](int v) {
      values[v] += whole(v) ? load(residual + at(v)) : load_first(residual + at(v), last);
    });
  }
  activate_sums(epilogue.activation, values);
  float* y = epilogue.y + row * epilogue.y_stride;
  unrolled<kVectors>([&](int v) {
    whole(v) ? store(y + at(v), values[v]) : store_first(y + at(v), values[v], last);
  });
}

[[gnu::flatten]] void scale_sums(const nnp_scaled_sums* operands) {
  // Enough to hide the tests of which operands there are.
  constexpr int kVectors = kWideVectors ? 4 : 8;
  constexpr int kWidth = kVectors * kLanes;
  const nnp_scaled_sums job = *operands;
  for (int64_t row = 0; row < job.rows; ++row) {
    int64_t column = 0;
    for (; column + kWidth <= job.columns; column += kWidth) {
      scale_vectors<kVectors>(job, row, column, kLanes);
    }
    for (; column < job.columns; column += kLanes) {
      scale_vectors<1>(job, row, column, std::min<int64_t>(job.columns - column, kLanes));
    }
  }
}

/// A block whose rows follow each other on both sides, as one row.
nnp_rows joined(const nnp_rows& block) {
  if (block.x_stride != block.columns || block.y_stride != block.columns) return block;
  return {1, block.rows * block.columns, 0, 0};
}

[[gnu::flatten]] void quantize_row(const float* x, int64_t count, nnp_quant_params params,
                                   uint8_t* y) {
  const ByteRounder round(params.zero, 0, UINT8_MAX);
  const Vector scale(params.scale);
  const auto steps_of = [&](Vector numbers) {
    const Vector steps = numbers / scale;
    return xsimd::select(xsimd::isnan(steps), Vector(0.0F), steps);
  };
  int64_t j = 0;
  for (; j + kByteLanes <= count; j += kByteLanes) {
    const auto at = [&](int64_t v) { return steps_of(load(x + j + v * kLanes)); };
    store_part<kByteVectors>(y + j, round(at(0), at(1), at(2), at(3)), 0);
  }
  for (; j + kLanes <= count; j += kLanes) {
    const Vector steps = steps_of(load(x + j));
    store_part<1>(y + j, round(steps, steps, steps, steps), 0);
  }
  if (j == count) return;
  const Vector steps = steps_of(load_first(x + j, count - j));
  store_first(y + j, round(steps, steps, steps, steps), count - j);
}

void quantize(const nnp_rows* rows, nnp_quant_params params, const float* x, uint8_t* y) {
  const nnp_rows block = joined(*rows);
  for (int64_t row = 0; row < block.rows; ++row) {
    quantize_row(x + row * block.x_stride, block.columns, params, y + row * block.y_stride);
  }
}

void dequantize(const nnp_rows* rows, nnp_quant_params params, const uint8_t* x, float* y) {
  const nnp_rows block = joined(*rows);
  const ByteDecoder decode(params);
  for (int64_t row = 0; row < block.rows; ++row) {
    const uint8_t* from = x + row * block.x_stride;
    float* to = y + row * block.y_stride;
    int64_t j = 0;
    for (; j + kLanes <= block.columns; j += kLanes) store(to + j, decode(from + j));
    if (kWideVectors && j < block.columns) {
      store_first(to + j, decode(load_first_bytes(from + j, block.columns - j)), block.columns - j);
      continue;
    }
    for (; j < block.columns; ++j) to[j] = static_cast<float>(from[j] - params.zero) * params.scale;
  }
}

[[gnu::flatten]] void add_bytes(const nnp_byte_sum* operands, int64_t count) {
  const nnp_byte_sum sum = *operands;
  const ByteDecoder first(sum.term_params[0]);
  const ByteDecoder second(sum.term_params[1]);
  const ByteRounder round(sum.y_params.zero, 0, UINT8_MAX);
  int64_t j = 0;
  for (; j + kByteLanes <= count; j += kByteLanes) {
    const auto at = [&](int64_t v) {
      const int64_t i = j + v * kLanes;
      return (first(sum.terms[0] + i) + second(sum.terms[1] + i)) / Vector(sum.y_params.scale);
    };
    store_part<kByteVectors>(sum.y + j, round(at(0), at(1), at(2), at(3)), 0);
  }
  for (; j < count; j += kLanes / 2) {
    const int64_t few = std::min<int64_t>(count - j, kLanes / 2);
    const Vector steps = (first(load_first_bytes(sum.terms[0] + j, few)) +
                          second(load_first_bytes(sum.terms[1] + j, few))) /
                         Vector(sum.y_params.scale);
    store_first(sum.y + j, round(steps, steps, steps, steps), few);
  }
}

nnp_quant_params params_of_row(const float* x, int64_t count) {
  Vector lowest(0.0F);
  Vector highest(0.0F);
  // x - x has no bit set unless x is not finite.
  Vector flaws(0.0F);
  const auto include = [&](Vector a, Vector b) {
    lowest = xsimd::min(lowest, xsimd::min(a, b));
    highest = xsimd::max(highest, xsimd::max(a, b));
    flaws = flaws | (a - a) | (b - b);  // NOLINT(misc-redundant-expression)
  };
  int64_t j = 0;
  for (; j + int64_t{2} * kLanes <= count; j += int64_t{2} * kLanes) {
    include(load(x + j), load(x + j + kLanes));
  }
  for (; j < count; j += kLanes) {
    include(load_first(x + j, std::min<int64_t>(count - j, kLanes)), Vector(0.0F));
  }
  const auto lower = [](Vector a, Vector b) { return xsimd::min(a, b); };
  const auto higher = [](Vector a, Vector b) { return xsimd::max(a, b); };
  return nnp_quant_params_for(first_lane(reduce_lanes(lowest, lower)),
                              first_lane(reduce_lanes(highest, higher)),
                              nan_lanes(flaws) == 0 ? 1 : 0);
}

void quantize_rows(const nnp_rows* block, const float* x, uint8_t* y, float* scales,
                   int32_t* zeros) {
  for (int64_t row = 0; row < block->rows; ++row) {
    const float* numbers = x + row * block->x_stride;
    const nnp_quant_params params = params_of_row(numbers, block->columns);
    quantize_row(numbers, block->columns, params, y + row * block->y_stride);
    scales[row] = params.scale;
    zeros[row] = params.zero;
  }
}

constexpr nnp_product_tiling kTiling = NNP_INTEGER_TILING;

template <void (*kMultiply)(const nnp_integer_product*)>
constexpr nnp_product_kernel kList[] = {NNP_INTEGER_KERNEL(&kTiling, kMultiply), {}};

constexpr nnp_integer_kernels table_with(const nnp_product_kernel* list) {
  return {NNP_IF_BUILT(INTEGER, list),
          NNP_IF_BUILT(INTEGER, convolve_integer_depthwise),
          sum_rows,
          scale_sums,
          quantize,
          dequantize,
          quantize_rows,
          add_bytes};
}

}  // namespace

extern const nnp_integer_kernels kIntegerKernels = table_with(kList<multiply_integers>);
#if defined(NNP_ISA_DOT_TABLE)
extern const nnp_integer_kernels kDotIntegerKernels = table_with(kList<multiply_integers_by_dots>);
#endif

}  // namespace nnplay::NNP_ISA

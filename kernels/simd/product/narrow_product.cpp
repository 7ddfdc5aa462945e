// Products with narrow weights.
//
// A few rows wait for memory alone, so they widen each weight in a register and use it at once.
// More rows pay for a panel to be widened into the cache, from where the float tiles take it.
#include "kernels/simd/product/narrow_product.h"

#include <algorithm>

#include "kernels/simd/epilogue.h"
#include "kernels/simd/product/product_passes.h"
#include "kernels/simd/product/product_tiles.h"
#include "kernels/simd/vector.h"

namespace nnplay::NNP_ISA {

extern const nnp_product_kernels kProductKernels;

namespace {

constexpr int kPanelVectors = NNP_PANEL_WIDTH / kLanes;
/// How many bytes ahead each stream of weights is prefetched: what arrives during one miss.
constexpr int64_t kPrefetchDistance = kWideVectors ? 2048 : 1024;
/// Small panels are widened several at a time, up to these floats, which is half of L1.
constexpr int64_t kSlabFloats = 4096;

#if defined(__AVX512F__)
Vector bf16_vector(const uint8_t* row, int /*v*/) { return load_bf16_pairs(row); }
Vector int4_vector(const uint8_t* row, int /*v*/) { return load_nibble_pairs(row); }
#else
// Vector v of a row of pairs holds low halves or high ones.
constexpr int kPairVectors = NNP_NARROW_PAIRS / kLanes;

[[gnu::always_inline]] inline Vector bf16_vector(const uint8_t* row, int v) {
  const Integers pairs =
      bits_of(load(reinterpret_cast<const float*>(row) + v % kPairVectors * kLanes));
  return from_bits(v >= kPairVectors ? pairs & Integers(-0x10000) : pairs << 16);
}

[[gnu::always_inline]] inline Vector int4_vector(const uint8_t* row, int v) {
  const Integers bytes =
      load_bytes(reinterpret_cast<const int8_t*>(row) + v % kPairVectors * kLanes);
  if (v >= kPairVectors) return xsimd::to_float(bytes >> 4);
  // Plus 8, the low four bits become the fraction of 2^23: two more shifts would wait for the few
  // ports that also widen the bytes.
  const Vector biased(0x1p23F + 8);
  return from_bits((bytes & Integers(15)) ^ bits_of(biased)) - biased;
}
#endif

/// A format, with all that an inner loop must know of it as constants.
template <nnp_weight_format kType, bool kHasZeros = false>
struct Format {
  static constexpr bool kScaled = kType >= NNP_WEIGHTS_INT8;
  static constexpr bool kWords = kType == NNP_WEIGHTS_INT16;
  static constexpr int64_t kHeaderBytes =
      int64_t{NNP_NARROW_SCALE_BYTES} * (kScaled + (kHasZeros || kWords));
  static constexpr int64_t kRowBytes = kType == NNP_WEIGHTS_INT4   ? 8
                                       : kType == NNP_WEIGHTS_INT8 ? 16
                                                                   : 32;

  static Vector scales(const uint8_t* header, int v) {
    return load(reinterpret_cast<const float*>(header) + v * kLanes);
  }

  static Vector times_row_scale(Vector x, const nnp_narrow_weights& b, int64_t row) {
    return kWords && b.row_scales != nullptr ? x * Vector(b.row_scales[row]) : x;
  }

  /// Vector v of a row, but for its scales.
  [[gnu::always_inline]] static Vector unscaled(const uint8_t* header, const uint8_t* row, int v) {
    if constexpr (kType == NNP_WEIGHTS_FLOAT16) {
      return load_f16(reinterpret_cast<const uint16_t*>(row) + v * kLanes);
    } else if constexpr (kType == NNP_WEIGHTS_BFLOAT16) {
      return bf16_vector(row, v);
    } else if constexpr (kWords) {
      const int64_t second = (row - header) & kRowBytes;
      const Integers twos = bits_of(scales(row - second, v));
      return xsimd::to_float((second != 0 ? twos : twos << 16) >> 16);
    } else {
      const auto* bytes = reinterpret_cast<const int8_t*>(row);
      const Vector steps = kType == NNP_WEIGHTS_INT8
                               ? xsimd::to_float(load_bytes(bytes + v * kLanes))
                               : int4_vector(row, v);
      return kHasZeros ? steps - scales(header + NNP_NARROW_SCALE_BYTES, v) : steps;
    }
  }
};

template <class Visit>
void with_format(const nnp_packing& format, const Visit& visit) {
  switch (format.type) {
    case NNP_WEIGHTS_FLOAT16: return visit(Format<NNP_WEIGHTS_FLOAT16>());
    case NNP_WEIGHTS_BFLOAT16: return visit(Format<NNP_WEIGHTS_BFLOAT16>());
    case NNP_WEIGHTS_INT8:
      return format.has_zeros ? visit(Format<NNP_WEIGHTS_INT8, true>())
                              : visit(Format<NNP_WEIGHTS_INT8>());
    case NNP_WEIGHTS_INT4:
      return format.has_zeros ? visit(Format<NNP_WEIGHTS_INT4, true>())
                              : visit(Format<NNP_WEIGHTS_INT4>());
    case NNP_WEIGHTS_INT16: return visit(Format<NNP_WEIGHTS_INT16>());
    default: return;  // no list gives these kernels any other
  }
}

/// Widens some rows of a panel, of which it keeps the first `kColumns`.
template <class Format, int kColumns>
[[gnu::flatten]] void widen_rows(const nnp_narrow_weights& b, const uint8_t* __restrict panel,
                                 int64_t first, int64_t count, float* __restrict to) {
  const int64_t block = b.format.block;
  constexpr int kVectors = vectors_in(kColumns);
  const uint8_t* header =
      panel + first / block * (Format::kHeaderBytes + block * Format::kRowBytes);
  for (int64_t skipped = first % block; count > 0; skipped = 0) {
    const uint8_t* row = header + Format::kHeaderBytes + skipped * Format::kRowBytes;
    const int64_t rows = std::min(count, block - skipped);
    Vector scales[kVectors];
    if constexpr (Format::kScaled) {
      unrolled<kVectors>([&](int v) { scales[v] = Format::scales(header, v); });
    }
#pragma GCC unroll 2
    for (int64_t i = 0; i < rows; ++i, ++first, row += Format::kRowBytes, to += kColumns) {
      unrolled<kVectors>([&](int v) {
        Vector weights = Format::unscaled(header, row, v);
        if constexpr (Format::kScaled) weights *= scales[v];
        weights = Format::times_row_scale(weights, b, first);
        kColumns < kLanes ? store_first(to, weights, kColumns) : store(to + v * kLanes, weights);
      });
    }
    count -= rows;
    header = row;
  }
}

/// One pass, as a product of its own for each slab of panels.
void run_pass(const nnp_product& product, const nnp_narrow_weights& b, const Pass& pass,
              float* scratch) {
  const nnp_packing& format = b.format;
  const int64_t depth = product.runs * product.run_length;
  const int64_t panel_bytes = nnp_narrow_panel_bytes(&format, depth);
  const int64_t begin = pass.begin(product);
  const int64_t terms = pass.terms();
  const int64_t slab = std::max<int64_t>(kSlabFloats / kStripWidth / terms, 1) * kStripWidth;
  const int64_t skipped_bytes = nnp_narrow_panel_bytes(&format, begin);
  const int64_t slab_bytes = nnp_narrow_panel_bytes(&format, terms) * (slab / NNP_PANEL_WIDTH);
  const nnp_epilogue epilogue = pass.epilogue(product);
  nnp_product part{.rows = product.rows,
                   .runs = pass.runs,
                   .run_length = pass.length,
                   .a = product.a + (product.run_stride != 0 ? 0 : pass.first_run * product.rows),
                   .a_offset = product.a_offset + pass.first_run * product.run_stride + pass.offset,
                   .b = scratch,
                   .epilogue = epilogue,
                   .run_stride = product.run_stride,
                   .rows_ahead = product.rows_ahead};
  const uint8_t* panel = b.panels;
  for (int64_t column = 0; column < product.columns; column += slab) {
    part.columns = std::min(slab, product.columns - column);
    for (int64_t at = 0; at < part.columns; at += NNP_PANEL_WIDTH, panel += panel_bytes) {
      with_format(format, [&]<class Format>(Format) {
        const bool whole = nnp_panel_width(part.columns, at) == NNP_PANEL_WIDTH;
        (whole ? widen_rows<Format, NNP_PANEL_WIDTH>
               : widen_rows<Format, NNP_HALF_PANEL_WIDTH>)(b, panel, begin, terms,
                                                           scratch + at * terms);
      });
    }
    part.epilogue.y = epilogue.y + column;
    if (epilogue.bias != nullptr) part.epilogue.bias = epilogue.bias + column;
    if (epilogue.residual != nullptr) part.epilogue.residual = epilogue.residual + column;
    // The tiles fetch the next slab while they work on this one.
    part.next_a = {reinterpret_cast<const float*>(panel + skipped_bytes),
                   slab_bytes / int64_t{sizeof(float)}};
    kProductKernels.multiply(&part);
  }
}

/// Ends the sums of one row of a panel. All tiles share it, since it runs once for a whole sum.
[[gnu::noinline]] void finish_panel(const nnp_product& product, int64_t row, int64_t column,
                                    const Vector* sums) {
  const nnp_epilogue& epilogue = product.epilogue;
  for (int v = 0; v < kPanelVectors && column < product.columns; ++v, column += kLanes) {
    const int64_t count = std::min<int64_t>(kLanes, product.columns - column);
    Vector sum[1] = {sums[v]};
    if (epilogue.bias != nullptr) sum[0] += load_padded(epilogue.bias + column, count);
    if (epilogue.residual != nullptr) {
      sum[0] += load_first(epilogue.residual + row * epilogue.residual_stride + column, count);
    }
    activate_sums(epilogue.activation, sum);
    float* y = epilogue.y + row * epilogue.y_stride + column;
    count == kLanes ? store(y, sum[0]) : store_first(y, sum[0], count);
  }
}

/// The sums of `kRows` rows by `kPanels` panels, which lie `spacing` panels apart.
template <class Format, int kRows, int kPanels>
struct FewRows {
  static constexpr int kSums = kRows * kPanels * kPanelVectors;
  static constexpr int kRowsPerLine = kCacheLine / Format::kRowBytes;

  [[gnu::noinline, gnu::flatten]] static void run(const nnp_product& product,
                                                  const nnp_narrow_weights& b, int64_t row,
                                                  int64_t panel, int64_t spacing) {
    const int64_t depth = product.runs * product.run_length;
    const int64_t panel_bytes = nnp_narrow_panel_bytes(&b.format, depth);
    const int64_t stride = spacing * panel_bytes;
    const uint8_t* weights = b.panels + panel * panel_bytes;
    Vector totals[kSums];
    unrolled<kSums>([&](int i) { totals[i] = Vector(0.0F); });
    int64_t run = 0;
    int64_t at = 0;
    const uint8_t* header = nullptr;
    for (int64_t begin = 0, block_end = 0; begin < depth;) {
      if (begin == block_end) {
        header = weights;
        weights += Format::kHeaderBytes;
        block_end = std::min(begin + b.format.block, depth);
      }
      // A long block is added up in parts, lest its rounding errors pile up in one total.
      constexpr int64_t kLongestPart = 2048;
      int64_t left = std::min(block_end - begin, kLongestPart);
      begin += left;
      Vector sums[kSums];
      unrolled<kSums>([&](int i) { sums[i] = Vector(0.0F); });
      while (left > 0) {
        const int64_t count = std::min(left, product.run_length - at);
        const float* const* pointers =
            product.a + row + (product.run_stride != 0 ? 0 : run * product.rows);
        const float* a[kRows];
        unrolled<kRows>(
            [&](int r) { a[r] = pointers[r] + product.a_offset + run * product.run_stride + at; });
        add_terms(a, b, begin - left, count, header, weights, stride, sums);
        weights += count * Format::kRowBytes;
        left -= count;
        at += count;
        if (at < product.run_length) continue;
        at = 0;
        ++run;
      }
      unrolled<kSums>([&](int i) {
        if constexpr (Format::kScaled) {
          const uint8_t* own = header + i / kPanelVectors % kPanels * stride;
          totals[i] = fma(sums[i], Format::scales(own, i % kPanelVectors), totals[i]);
        } else {
          totals[i] += sums[i];
        }
      });
    }
#pragma GCC unroll 1
    for (int i = 0; i < kRows * kPanels; ++i) {
      finish_panel(product, row + i / kPanels, (panel + i % kPanels * spacing) * NNP_PANEL_WIDTH,
                   totals + i * kPanelVectors);
    }
  }

  static void add_terms(const float* const (&a)[kRows], const nnp_narrow_weights& b, int64_t first,
                        int64_t count, const uint8_t* header, const uint8_t* weights,
                        int64_t stride, Vector (&sums)[kSums]) {
#pragma GCC unroll 1
    for (int64_t k = 0; k < count; ++k, weights += Format::kRowBytes) {
      // One prefetch for each line that the streams use up between them. Wide vectors take 16-bit
      // weights as fast as the hardware's own prefetcher brings them, and ours would hinder it.
      constexpr int kPrefetches =
          kWideVectors && !Format::kScaled ? 0 : std::max(kPanels / kRowsPerLine, 1);
      unrolled<kPrefetches>([&](int i) {
        const auto stream =
            static_cast<int64_t>(static_cast<uint64_t>(k * kPrefetches + i) % kPanels);
        __builtin_prefetch(weights + stream * stride + kPrefetchDistance);
      });
      Vector elements[kRows];
      unrolled<kRows>([&](int r) {
        elements[r] = Format::times_row_scale(Vector::broadcast(a[r][k]), b, first + k);
      });
      unrolled<kPanels * kPanelVectors>([&](int i) {
        const int64_t offset = i / kPanelVectors * stride;
        const Vector weight =
            Format::unscaled(header + offset, weights + offset, i % kPanelVectors);
        unrolled<kRows>([&](int r) {
          Vector& sum = sums[r * kPanels * kPanelVectors + i];
          sum = fma(elements[r], weight, sum);
        });
      });
    }
  }
};

/// Takes enough panels at once to keep the multipliers busy. Each comes from its own part of the
/// matrix, so that the weights are a few long streams.
template <class Format, int kRows>
void run_rows(const nnp_product& product, const nnp_narrow_weights& b, int64_t row) {
  // Their sums may take half of the registers.
  constexpr int kMost = std::min<int>(NNP_PRODUCT_FEW_ROWS, kRegisters / 2 / kPanelVectors);
  constexpr int kPanels = std::max(kMost / kRows, 1);
  const int64_t panels = (product.columns + NNP_PANEL_WIDTH - 1) / NNP_PANEL_WIDTH;
  const int64_t spacing = panels / kPanels;
  for (int64_t panel = 0; panel < spacing; ++panel) {
    FewRows<Format, kRows, kPanels>::run(product, b, row, panel, spacing);
  }
  for (int64_t panel = spacing * kPanels; panel < panels; ++panel) {
    FewRows<Format, kRows, 1>::run(product, b, row, panel, 0);
  }
}

}  // namespace

void multiply_narrow(const nnp_product* product) {
  for_each_pass(*product, [&](const Pass& pass) {
    run_pass(*product, *product->narrow, pass, product->scratch);
  });
}

void multiply_few(const nnp_product* product) {
  const nnp_narrow_weights* b = product->narrow;
  with_format(b->format, [&]<class Format>(Format) {
#if defined(__x86_64__)
    if (Format::kWords) return;  // the list has kernels of their own for them
#endif
    for (int64_t row = 0; row < product->rows; row += NNP_PRODUCT_FEW_ROWS) {
      switch (product->rows - row) {
        case 1: run_rows<Format, 1>(*product, *b, row); break;
        case 2: run_rows<Format, 2>(*product, *b, row); break;
        case 3: run_rows<Format, 3>(*product, *b, row); break;
        default: run_rows<Format, NNP_PRODUCT_FEW_ROWS>(*product, *b, row);
      }
    }
  });
}

void widen(const nnp_narrow_weights* b, int64_t first, int64_t count, float* rows) {
  if (nnp_is_q(b->format.type) != 0)
    return nnp_kernels_portable.product->widen(b, first, count, rows);
  with_format(b->format, [&]<class Format>(Format) {
    widen_rows<Format, NNP_PANEL_WIDTH>(*b, b->panels, first, count, rows);
  });
}

}  // namespace nnplay::NNP_ISA

// One block of a few panels is unpacked into registers, and all the rows pass by it. Their float
// sums wait in L1. So a weight is read and unpacked once, and one loop serves any number of rows.
#include "kernels/simd/product/q_product.h"

#include <algorithm>
#include <cfloat>

#include "kernels/simd/epilogue.h"
#include "kernels/simd/product/product_tiles.h"
#include "kernels/simd/reducers.h"
#include "schema/q_blocks.h"

#if defined(__x86_64__)
#include "kernels/x86/byte_dots.h"
#elif defined(__wasm_simd128__)
#include "kernels/simd128/byte_dots.h"
#else
#include "kernels/neon/byte_dots.h"
#endif

namespace nnplay::NNP_ISA {
namespace {

constexpr int kQuads = int{NNP_Q_BLOCK} / NNP_Q_LINE_ROWS;
/// The vectors of columns whose block is in registers: it takes half of them.
constexpr int kHeld = kRegisters / 2 / kQuads;
constexpr int kHeldColumns = kHeld * kLanes;
constexpr int kQStrip = std::max<int>(kHeldColumns, NNP_PANEL_WIDTH);
static_assert(kQStrip <= kMostQColumns);
/// Enough independent sums to hide the latency of the dot products.
constexpr int kRowsAtOnce = 2;

/// With 4 bits, a block's step is a power of two, and its integer sum starts at the bits of this
/// times the step. Read as a float, the sum is then scaled already, which saves a multiplication.
constexpr float kFloatStart = 0x1.8p23F;

/// How the rows are to be rounded for a kernel.
struct RowFormat {
  bool for_nibbles;
  /// What the weights' codes have been raised by, as the instructions see them.
  float offset;
  int paired_terms;
};

/// For sizes, among which a NaN is to be the largest.
struct LargestBits {
  Vector operator()(Vector x, Vector y) const {
    return from_bits(xsimd::max(bits_of(x), bits_of(y)));
  }
};

/// NaN where the largest term is not finite.
Vector steps_for(Vector largest, bool for_nibbles) {
  // Beside a code of 4 bits, a paired term must still fit a byte.
  Vector steps = at_least(largest * Vector(for_nibbles ? 1 / 120.0F : 1 / 127.0F), Vector(FLT_MIN));
  if (for_nibbles)
    steps = from_bits((bits_of(steps) + Integers(0x007fffff)) & Integers(0x7f800000));
  return fma(largest, Vector(0.0F), steps);
}

/// Rounds as many blocks as a vector has lanes.
void round_blocks(const float* const (&terms)[kLanes], RowBlock* const (&blocks)[kLanes],
                  const RowFormat& format) {
  constexpr int kVectors = NNP_Q_BLOCK / kLanes;
  Vector parts[kLanes];
#pragma GCC unroll 1
  for (int i = 0; i < kLanes; ++i) {
    Vector largest = xsimd::abs(load(terms[i]));
    unrolled<kVectors - 1>([&](int v) {
      largest = LargestBits()(largest, xsimd::abs(load(terms[i] + (v + 1) * kLanes)));
    });
    parts[i] = largest;
  }
  const Vector steps = steps_for(reduce_each(parts, LargestBits()), format.for_nibbles);
  float inverses[kLanes];
  store(inverses, Vector(1.0F) / steps);

  const Vector offset(format.offset);
  Vector excesses[kLanes];
#pragma GCC unroll 1
  for (int i = 0; i < kLanes; ++i) {
    Vector codes[kVectors];
    Vector sum(0.0F);
    unrolled<kVectors>([&](int v) {
      codes[v] = round_to_even(load(terms[i] + v * kLanes) * Vector(inverses[i]));
      store_bytes(reinterpret_cast<uint8_t*>(blocks[i]->codes) + v * kLanes,
                  xsimd::to_int(codes[v]));
      sum += codes[v];
    });
    parts[i] = sum;
    excesses[i] = sum * offset;
    // A pair adds the product of its terms, and its first meets an offset of 128.
    if (kVectors == 2)
      excesses[i] =
          keep_first(codes[0] * (codes[1] + Vector(128.0F)), format.paired_terms, excesses[i]);
  }
  const Vector scales = format.for_nibbles ? steps * Vector(kFloatStart) : steps;
  const Integers zero = format.for_nibbles ? bits_of(scales) : Integers(0);
  float fields[3][kLanes];
  store(fields[0], fma(scales, Vector(0.0F), scales));
  store(fields[1], from_bits(zero - xsimd::to_int(reduce_each(excesses, SumReducer()))));
  store(fields[2], reduce_each(parts, SumReducer()) * steps);
#pragma GCC unroll 1
  for (int i = 0; i < kLanes; ++i) {
    blocks[i]->scale = fields[0][i];
    std::memcpy(&blocks[i]->start, &fields[1][i], sizeof(int32_t));
    blocks[i]->total = fields[2][i];
  }
}

/// Rounds `count` terms of each row, from the `first`, into blocks[block][row].
[[gnu::noinline]] void round_rows(const nnp_product& product, int64_t first, int64_t count,
                                  RowFormat format, RowBlock* blocks) {
  const float* terms[kLanes];
  RowBlock* places[kLanes];
  float padded[kLanes][NNP_Q_BLOCK];
  int lane = 0;
  for (int64_t row = 0; row < product.rows; ++row) {
    const float* x = nnp_run_of(&product, row, 0) + first;
    RowBlock* place = blocks + row;
    for (int64_t left = count; left > 0;
         left -= NNP_Q_BLOCK, x += NNP_Q_BLOCK, place += product.rows) {
      terms[lane] = x;
      places[lane] = place;
      if (left < NNP_Q_BLOCK) [[unlikely]] {
        std::memset(padded[lane], 0, sizeof padded[lane]);
        terms[lane] = static_cast<float*>(std::memcpy(padded[lane], x, left * sizeof(float)));
      }
      if (++lane < kLanes && (left > NNP_Q_BLOCK || row + 1 < product.rows)) continue;
      // The lanes that are left over repeat the first.
      for (; lane < kLanes; ++lane) {
        terms[lane] = terms[0];
        places[lane] = places[0];
      }
      round_blocks(terms, places, format);
      lane = 0;
    }
  }
}

/// A block of `kHeldColumns`, unpacked. The first `kPairs` quads are paired with those 4 further
/// on.
template <class Dots, int kPairs>
class HeldBlock {
 public:
  /// From `column` of a panel on, and into the next, which lies `stride` bytes further.
  HeldBlock(const uint8_t* block, int64_t header_bytes, int64_t stride, int column, float unit) {
    unrolled<kHeld>([&](int v) {
      const uint8_t* own = block + v * kLanes / NNP_PANEL_WIDTH * stride;
      const int first = column + v * kLanes % NNP_PANEL_WIDTH;
      scales_[v] = load_f16(reinterpret_cast<const uint16_t*>(own) + first) * Vector(unit);
      const auto line = [&](int index) {
        return bits_of(load(reinterpret_cast<const float*>(own + header_bytes) +
                            index * NNP_PANEL_WIDTH + first));
      };
      if constexpr (Dots::kNibbles) {
        const Integers low(0x0f0f0f0f);
        unrolled<kQuads / 2>([&](int q) {
          codes_[q][v] = line(q) & low;
          codes_[q + kQuads / 2][v] = (line(q) >> 4) & low;
        });
      } else {
        const Integers signs(Dots::kOffset == 0 ? static_cast<int32_t>(0x80808080) : 0);
        unrolled<kQuads>([&](int q) { codes_[q][v] = line(q) ^ signs; });
      }
      if constexpr (kPairs > 0) {
        // (w0 + a1) (w1 + a0) needs a first factor without a sign, and a second with one.
        Integers products(0);
        unrolled<kPairs>([&](int q) {
          codes_[q][v] = add_bytes(codes_[q][v], Integers(0x78787878));
          Integers& second = codes_[q + kQuads / 2][v];
          second = add_bytes(second, Integers(static_cast<int32_t>(0xf8f8f8f8)));
          Dots::add(products, codes_[q][v], second);
        });
        pair_sums_[v] = products;
      }
    });
  }

  template <int kRows>
  [[gnu::always_inline]] void add(const RowBlock* rows, float* sums) const {
    Integers dots[kRows][kHeld];
    const auto each = [](const auto& visit) {
      unrolled<kRows * kHeld>([&](int i) { visit(i / kHeld, i % kHeld); });
    };
    const auto start = [&](int r) { return bits_of(broadcast(&rows[r].start)); };
    each([&](int r, int v) {
      dots[r][v] = kPairs > 0 ? start(r) - pair_sums_[v] : Dots::begin(start(r));
    });
    unrolled<kQuads>([&](int q) {
      // NOLINTNEXTLINE(misc-redundant-expression): it is, where nothing is paired
      if (q >= kQuads / 2 && q < kQuads / 2 + kPairs) return;
      unrolled<kRows>([&](int r) {
        const auto terms = [&](int quad) {
          return bits_of(broadcast(rows[r].codes + quad * NNP_Q_LINE_ROWS));
        };
        const Integers first = terms(q);
        if (q >= kPairs)
          return unrolled<kHeld>([&](int v) { Dots::add(dots[r][v], codes_[q][v], first); });
        const int other = (q + kQuads / 2) % kQuads;
        const Integers second = terms(other);
        unrolled<kHeld>([&](int v) {
          Dots::add(dots[r][v], add_bytes(codes_[q][v], second),
                    add_bytes(codes_[other][v], first));
        });
      });
    });
    each([&](int r, int v) {
      float* sum = sums + r * kQStrip + v * kLanes;
      const Integers dot = Dots::end(dots[r][v], start(r));
      const Vector scale(rows[r].scale);
      store(sum, Dots::kNibbles ? fma(from_bits(dot) - scale, scales_[v], load(sum))
                                : fma(to_floats(dot), scales_[v] * scale, load(sum)));
    });
  }

 private:
  static Integers add_bytes(Integers x, Integers y) {
    using Octets = xsimd::batch<uint8_t, Arch>;
    return std::bit_cast<Integers>(std::bit_cast<Octets>(x) + std::bit_cast<Octets>(y));
  }

  Integers codes_[kQuads][kHeld];
  Vector scales_[kHeld];
  Integers pair_sums_[kHeld];
};

/// Some blocks of the panels that are taken together.
struct QStrip {
  const uint8_t* first;
  /// From one panel to the next, or 0 if there is only one.
  int64_t stride;
  int64_t blocks;
  int64_t header_bytes;
  int64_t block_bytes;
  float unit;
  /// As many bytes as these blocks have are fetched from here meanwhile.
  const uint8_t* upcoming;
  /// The strip's part of the residual, or else of y, which is fetched too.
  const float* y;
  int64_t y_stride;
};

using AddStrip = void (*)(const QStrip& strip, const RowBlock* blocks, int64_t rows, float* sums);

template <class Dots, int kPairs = 0>
[[gnu::flatten]] void add_strip(const QStrip& given, const RowBlock* blocks, int64_t rows,
                                float* sums) {
  QStrip strip = given;
  constexpr int kPanels = kQStrip / NNP_PANEL_WIDTH;
  constexpr int kLines = kPanels * (Dots::kNibbles ? 5 : 9);
  const int64_t y_share = rows / strip.blocks;
  for (; strip.blocks > 0; --strip.blocks, strip.first += strip.block_bytes, blocks += rows) {
#pragma GCC unroll 1
    for (int64_t row = 0; row < y_share; ++row, strip.y += strip.y_stride) {
      unrolled<kPanels>(
          [&](int i) { __builtin_prefetch(strip.y + ptrdiff_t{i} * NNP_PANEL_WIDTH, 0, 2); });
    }
    unrolled<kLines>([&](int i) { __builtin_prefetch(strip.upcoming + i * kCacheLine, 0, 2); });
    strip.upcoming += kPanels * strip.block_bytes;
#pragma GCC unroll 1
    for (int column = 0; column < kQStrip; column += kHeldColumns) {
      const HeldBlock<Dots, kPairs> held(strip.first, strip.header_bytes, strip.stride, column,
                                         strip.unit);
      const RowBlock* row = blocks;
      float* sum = sums + column;
      int64_t left = rows;
#pragma GCC unroll 1
      for (; left >= kRowsAtOnce;
           left -= kRowsAtOnce, row += kRowsAtOnce, sum += kRowsAtOnce * kQStrip) {
        held.template add<kRowsAtOnce>(row, sum);
      }
#pragma GCC unroll 1
      for (; left > 0; --left, ++row, sum += kQStrip) held.template add<1>(row, sum);
    }
  }
}

[[gnu::noinline]] void subtract_zeros(const QStrip& strip, const RowBlock* blocks, int64_t rows,
                                      float* sums) {
  for (int64_t block = 0; block < strip.blocks; ++block, blocks += rows) {
#pragma GCC unroll 1
    for (int column = 0; column < kQStrip; column += kLanes) {
      const auto* scales =
          reinterpret_cast<const uint16_t*>(strip.first + block * strip.block_bytes +
                                            column / NNP_PANEL_WIDTH * strip.stride) +
          column % NNP_PANEL_WIDTH;
      const Vector zeros =
          load_f16(scales + NNP_PANEL_WIDTH) * (load_f16(scales) * Vector(strip.unit));
      for (int64_t row = 0; row < rows; ++row) {
        float* sum = sums + row * kQStrip + column;
        store(sum, fnma(zeros, Vector(blocks[row].total), load(sum)));
      }
    }
  }
}

/// Writes a strip's sums to y from `first` on, and leaves zeros for the next.
[[gnu::noinline]] void finish_strip(const nnp_epilogue epilogue, int64_t first, int64_t columns,
                                    int64_t rows, float* sums) {
  const int64_t width = std::min<int64_t>(kQStrip, columns - first);
#pragma GCC unroll 1
  for (int at = 0; at < width; at += kLanes) {
    const int64_t column = first + at;
    const int64_t count = std::min<int64_t>(kLanes, columns - column);
    const Vector bias =
        epilogue.bias != nullptr ? load_padded(epilogue.bias + column, count) : Vector(0.0F);
    const auto finish = [&](auto place) {
      for (int64_t row = 0; row < rows; ++row) {
        Vector sum[] = {load(sums + row * kQStrip + at) + bias};
        store(sums + row * kQStrip + at, Vector(0.0F));
        if (epilogue.residual != nullptr)
          sum[0] += place.read(epilogue.residual + row * epilogue.residual_stride);
        if (epilogue.activation.function != NNP_Identity) [[unlikely]]
          activate_sums(epilogue.activation, sum);
        place.write(epilogue.y + row * epilogue.y_stride, sum[0]);
      }
    };
    count == kLanes ? finish(Whole{column}) : finish(Tail{column, count});
  }
}

[[gnu::noinline]] void multiply_strips_with(const nnp_product& product, const RowFormat& format,
                                            AddStrip add) {
  const nnp_packing& packing = product.narrow->format;
  const int64_t depth = product.run_length;
  const int64_t panel_bytes = nnp_narrow_panel_bytes(&packing, depth);
  const int64_t rows = product.rows;
  float* sums = product.scratch;
  auto* blocks = reinterpret_cast<RowBlock*>(sums + rows * kQStrip);
  QStrip strip{.header_bytes = nnp_narrow_header_bytes(&packing),
               .block_bytes = nnp_narrow_block_bytes(&packing),
               .unit = packing.unit};
  for (int64_t first = 0; first < depth; first += kQPassDepth) {
    const int64_t terms = std::min(kQPassDepth, depth - first);
    const nnp_epilogue epilogue = nnp_epilogue_of_terms(&product, first, terms);
    std::fill_n(sums, rows * kQStrip, 0.0F);
    round_rows(product, first, terms, format, blocks);
    strip.blocks = (terms + NNP_Q_BLOCK - 1) / NNP_Q_BLOCK;
    strip.first = product.narrow->panels + first / NNP_Q_BLOCK * strip.block_bytes;
    for (int64_t column = 0; column < product.columns; column += kQStrip) {
      strip.stride = column + NNP_PANEL_WIDTH < product.columns ? panel_bytes : 0;
      // After the last strip, that is most likely the next layer's weights.
      strip.upcoming = strip.first + kQStrip / NNP_PANEL_WIDTH * panel_bytes;
      strip.y = (epilogue.residual != nullptr ? epilogue.residual : epilogue.y) + column;
      strip.y_stride = epilogue.residual != nullptr ? epilogue.residual_stride : epilogue.y_stride;
      add(strip, blocks, rows, sums);
      if (packing.has_zeros != 0) subtract_zeros(strip, blocks, rows, sums);
      finish_strip(epilogue, column, product.columns, rows, sums);
      strip.first = strip.upcoming;
    }
  }
}

template <class Dots, int kPairs = 0>
void multiply_with(const nnp_product& product) {
  constexpr RowFormat kFormat{Dots::kNibbles, Dots::kOffset, kPairs * NNP_Q_LINE_ROWS};
  multiply_strips_with(product, kFormat, add_strip<Dots, kPairs>);
}

template <template <bool> class Dots>
void multiply_either(const nnp_product& product) {
  product.narrow->format.type == NNP_WEIGHTS_Q4 ? multiply_with<Dots<true>>(product)
                                                : multiply_with<Dots<false>>(product);
}

}  // namespace

int suits_q(const nnp_product_shape* shape) { return shape->runs == 1 ? 1 : 0; }

int suits_q_dots(const nnp_product_shape* shape) { return has_byte_dots() ? suits_q(shape) : 0; }

void multiply_q_by_dots(const nnp_product* product) { multiply_either<ByteDots>(*product); }

#if defined(__AVX512F__)
int pairs_q_dots(const nnp_product_shape* shape) {
  // On Intel's cores the adders share their ports with the multipliers.
  return cpu_features().amd && nnp_has_few_rows(shape) == 0 ? suits_q_dots(shape) : 0;
}

void multiply_q4_in_pairs(const nnp_product* product) {
  multiply_with<ByteDots<true>, 2>(*product);
}
#else
void multiply_q(const nnp_product* product) { multiply_either<WideningDots>(*product); }
#endif

}  // namespace nnplay::NNP_ISA

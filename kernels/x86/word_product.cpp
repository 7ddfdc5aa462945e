#include "kernels/x86/word_product.h"

#include <algorithm>

#include "kernels/simd/epilogue.h"
#include "kernels/word_panels.h"
#include "kernels/x86/vnni.h"

namespace nnplay::NNP_ISA {
namespace {

using enum WordInstructions;

template <WordInstructions kWith>
[[gnu::always_inline]] inline Register add_two(Register sum, Register x, Register b) {
  if constexpr (kWith != Plain) return add_word_dots(sum, x, b);
#if NNP_ASSEMBLY
  Register products;
  asm volatile("vpmaddwd %2, %3, %1\n\tvpaddd %1, %0, %0"
               : "+v"(sum), "=&v"(products)
               : "v"(x), "v"(b));
  return sum;
#else
  return NNP_MM(add_epi32)(sum, NNP_MM(madd_epi16)(x, b));
#endif
}

/// sum + (x0 + b1) (x1 + b0) + x2 b2
[[maybe_unused, gnu::always_inline]] inline Register add_six(Register sum, const Register* x,
                                                             const Register* b) {
#if NNP_ASSEMBLY
  Register left;
  Register right;
  asm volatile(
      "vpaddw %[x0], %[b1], %[left]\n\t"
      "vpaddw %[x1], %[b0], %[right]\n\t"
      "vpdpwssd %[x2], %[b2], %[sum]\n\t"
      "vpdpwssd %[left], %[right], %[sum]"
      : [sum] "+v"(sum), [left] "=&v"(left), [right] "=&v"(right)
      : [x0] "v"(x[0]), [x1] "v"(x[1]), [x2] "v"(x[2]), [b0] "v"(b[0]), [b1] "v"(b[1]),
        [b2] "v"(b[2]));
  return sum;
#else
  return add_word_dots(add_word_dots(sum, x[2], b[2]), NNP_MM(add_epi16)(x[0], b[1]),
                       NNP_MM(add_epi16)(x[1], b[0]));
#endif
}

/// One block of a product. The walk's terms are twos of codes, and its b is at the block's header.
struct WordBlock {
  TileWalk walk;
  const WordRows& rows;
  nnp_epilogue epilogue;

  const float* header(int64_t column) const {
    return walk.b + column / NNP_PANEL_WIDTH * walk.panel_stride;
  }
  /// Vector v of a line of the strip whose first panel has that line at `line`.
  const float* vector_of(const float* line, int v) const {
    return line + v / kPanelVectors * walk.panel_stride + v % kPanelVectors * kLanes;
  }
};

/// The lines that `finish` needs arrive while the sums are computed.
template <int kPanels>
[[gnu::noinline]] void prefetch_rows(const WordBlock& block, const TilePlace& place, int64_t rows) {
  const auto prefetch = [&](const float* matrix, int64_t stride) {
#pragma GCC unroll 1
    for (int64_t r = place.row; r < place.row + rows; ++r) {
      const float* row = matrix + block.rows.index(r) * stride + place.column;
      unrolled<kPanels>([&](int i) { __builtin_prefetch(row + i * NNP_PANEL_WIDTH); });
    }
  };
  const nnp_epilogue& epilogue = block.epilogue;
  prefetch(epilogue.y, epilogue.y_stride);
  if (epilogue.residual != nullptr) prefetch(epilogue.residual, epilogue.residual_stride);
}

/// Makes y of a tile's sums. Only its last panel can hang over the last column, and `kWhole` says
/// that it does not.
template <int kVectors, bool kWhole>
class Finisher {
 public:
  [[gnu::always_inline]] Finisher(const WordBlock& block, int64_t column)
      : rows_(block.rows),
        epilogue_(block.epilogue),
        column_(column),
        columns_(block.walk.columns - column) {
    unrolled<kVectors>([&](int v) {
      scales_[v] = load(block.vector_of(block.header(column), v));
      bias_[v] = epilogue_.bias != nullptr
                     ? load_terms(epilogue_.bias + column + v * kLanes, lanes(v))
                     : Vector(-0.0F);
    });
  }

  /// Of `kRows` rows, from the `first` on.
  template <int kRows, class Sums>
  [[gnu::always_inline]] void finish(int64_t first, const Sums* sums) const {
    Vector y[kRows * kVectors];
    unrolled<kRows>([&](int r) {
      const Vector step(rows_.step(first + r));
      unrolled<kVectors>([&](int v) {
        y[r * kVectors + v] = to_floats(sums[r * kVectors + v]) * scales_[v] * step + bias_[v];
      });
    });
    if (epilogue_.residual != nullptr) {
      unrolled<kRows>([&](int r) {
        const float* from =
            epilogue_.residual + rows_.index(first + r) * epilogue_.residual_stride + column_;
        unrolled<kVectors>(
            [&](int v) { y[r * kVectors + v] += load_terms(from + v * kLanes, lanes(v)); });
      });
    }
    activate_sums(epilogue_.activation, y);
    unrolled<kRows>([&](int r) {
      float* to = epilogue_.y + rows_.index(first + r) * epilogue_.y_stride + column_;
      unrolled<kVectors>([&](int v) {
        if (lanes(v) >= kLanes) return store(to + v * kLanes, y[r * kVectors + v]);
        if (lanes(v) > 0) store_first(to + v * kLanes, y[r * kVectors + v], lanes(v));
      });
    });
  }

 private:
  int64_t lanes(int v) const {
    return kWhole || v < kVectors - kPanelVectors ? kLanes : columns_ - int64_t{v} * kLanes;
  }

  const WordRows& rows_;
  nnp_epilogue epilogue_;
  int64_t column_;
  int64_t columns_;
  Vector scales_[kVectors];
  Vector bias_[kVectors];
};

/// The tiles of one width share this, a row at a time.
template <int kVectors, bool kWhole>
[[gnu::noinline, gnu::flatten]] void finish(const WordBlock& block, const TilePlace& place,
                                            const Register* sums, int64_t rows) {
  const Finisher<kVectors, kWhole> finisher(block, place.column);
#pragma GCC unroll 1
  for (int64_t r = 0; r < rows; ++r)
    finisher.template finish<1>(place.row + r, sums + r * kVectors);
}

template <WordInstructions kWith, int kRows, int kPanels>
class WordTile {
  static constexpr int kVectors = kPanels * kPanelVectors;

 public:
  /// Whether it is common enough to have code of its own that makes y, if it is given no `sums`.
  static constexpr bool kFinishes = kWith == PairedDots && kPanels > 1 &&
                                    kRows == tallest_tile(kPanels);

  [[gnu::noinline, gnu::flatten]] static void run(const WordBlock& block, TilePlace& place,
                                                  Register* sums) {
    WordTile tile(block, place);
    const int32_t* end = tile.a_ + block.walk.terms;
    const int32_t* threes_end = tile.a_ + block.walk.terms / 3 * 3;
    Stream weights = place.weights;
    Stream upcoming = place.upcoming;
#pragma GCC unroll 1
    for (; tile.a_ != threes_end; tile.advance(3)) {
      weights.advance_into_l1();
      upcoming.advance_into_l1();
      if constexpr (kWith == PairedDots) {
        tile.add_paired();
      } else {
        unrolled<3>([&](int term) { tile.add_plain(term); });
      }
    }
    place.upcoming = upcoming;
#pragma GCC unroll 1
    for (; tile.a_ != end; tile.advance(1)) tile.add_plain(0);
    if (kFinishes && sums == nullptr) {
      return Finisher<kVectors, true>(block, place.column)
          .template finish<kRows>(place.row, tile.sums_);
    }
    unrolled<kRows * kVectors>([&](int i) { sums[i] = tile.sums_[i]; });
  }

 private:
  WordTile(const WordBlock& block, const TilePlace& place) : a_(block.rows.twos(place.row)) {
    const float* header = block.header(place.column);
    unrolled<kPanels>([&](int i) {
      b_[i] = header + i * block.walk.panel_stride + NNP_WORD_HEADER_BYTES / sizeof(float);
    });
    unrolled<kRows * kVectors>([&](int i) { sums_[i] = Integers(0); });
    if constexpr (kWith == PairedDots) {
      unrolled<kVectors>([&](int v) {
        const Integers of_column = -bits_of(load(block.vector_of(header + NNP_PANEL_WIDTH, v)));
        unrolled<kRows>([&](int r) {
          sums_[r * kVectors + v] = of_column - Integers(block.rows.pair_sum(place.row + r));
        });
      });
    }
  }

  Register element(int r, int term) const {
    return broadcast<Register>(a_ + r * WordRows::kStride + term);
  }
  Register weight(int v, int term) const {
    return fetch<Register>(b_[v / kPanelVectors] + term * NNP_PANEL_WIDTH +
                           v % kPanelVectors * kLanes);
  }
  void advance(int64_t terms) {
    // To hide a member itself would put the whole tile in memory.
    const auto hidden = [](auto* pointer) {
      hide(pointer);
      return pointer;
    };
    a_ = hidden(a_ + terms);
    unrolled<kPanels>([&](int i) { b_[i] = hidden(b_[i] + terms * NNP_PANEL_WIDTH); });
  }

  void add_plain(int term) {
    Register held[kVectors];
    unrolled<kVectors>([&](int v) { held[v] = weight(v, term); });
    unrolled<kRows>([&](int r) {
      const Register x = element(r, term);
      unrolled<kVectors>([&](int v) {
        sums_[r * kVectors + v] = add_two<kWith>(sums_[r * kVectors + v], x, held[v]);
      });
    });
  }

  void add_paired() {
    Register held[3 * kVectors];
    unrolled<3 * kVectors>([&](int i) { held[i] = weight(i / 3, i % 3); });
    unrolled<kRows>([&](int r) {
      Register x[3];
      unrolled<3>([&](int term) { x[term] = element(r, term); });
      unrolled<kVectors>([&](int v) {
        sums_[r * kVectors + v] = add_six(sums_[r * kVectors + v], x, held + 3 * v);
      });
    });
  }

  const int32_t* a_;
  const float* b_[kPanels];
  Integers sums_[kRows * kVectors];
};

template <WordInstructions kWith>
struct WordTiles {
  const WordBlock& block;

  template <int kRows, int kPanels>
  int run(TilePlace& place) const {
    constexpr int kVectors = kPanels * kPanelVectors;
    const int64_t rows = std::min<int64_t>(block.walk.rows - place.row, kRows);
    const bool whole = place.column + int64_t{kPanels} * NNP_PANEL_WIDTH <= block.walk.columns;
    Register sums[kRows * kVectors];
    prefetch_rows<kPanels>(block, place, rows);
    using Tile = WordTile<kWith, kRows, kPanels>;
    const bool finishes = Tile::kFinishes && whole && rows == kRows;
    Tile::run(block, place, finishes ? nullptr : sums);
    if (!finishes)
      (whole ? finish<kVectors, true> : finish<kVectors, false>)(block, place, sums, rows);
    return kRows;
  }
};

}  // namespace

int has_word_dots(const nnp_product_shape* /*shape*/) { return has_vnni() ? 1 : 0; }

void code_panel(const float* rows, int64_t k, const nnp_packing* format, uint8_t* panel) {
  nnp_code_panel(rows, k, format, panel);
}

int pairs_word_dots(const nnp_product_shape* shape) {
  // On Intel's cores the adders share their ports with the multipliers.
  return has_word_dots(shape) != 0 && cpu_features().amd && nnp_has_few_rows(shape) == 0;
}

template <WordInstructions kWith>
void multiply_words(const nnp_product* product) {
  const nnp_packing& format = product->narrow->format;
  const int64_t depth = product->runs * product->run_length;
  const int64_t panel_stride = nnp_narrow_panel_bytes(&format, depth) / int64_t{sizeof(float)};
  const int64_t block_stride = nnp_narrow_block_bytes(&format) / int64_t{sizeof(float)};
  const auto* panels = reinterpret_cast<const float*>(product->narrow->panels);
  const float* end =
      panels + (product->columns + NNP_PANEL_WIDTH - 1) / NNP_PANEL_WIDTH * panel_stride;
  for (int64_t first = 0; first < depth; first += format.block, panels += block_stride) {
    const int64_t count = std::min(format.block, depth - first);
    const WordRows rows(*product, first, count, kWith == PairedDots);
    if (rows.size() == 0) continue;
    const WordBlock block{.walk = {.rows = rows.size(),
                                   .terms = (count + 1) / 2,
                                   .columns = product->columns,
                                   .b = panels,
                                   .panel_stride = panel_stride,
                                   .next_b = first + count == depth ? end : panels + block_stride,
                                   .next_a = product->next_a,
                                   .next_residual = product->next_residual},
                          .rows = rows,
                          .epilogue = nnp_epilogue_of_terms(product, first, count)};
    WordTiles<kWith> tiles{block};
    walk_tiles(block.walk, tiles);
  }
}

template void multiply_words<Dots>(const nnp_product* product);
#if defined(__AVX512F__)
template void multiply_words<PairedDots>(const nnp_product* product);

/// The few CPUs with AVX-512 and no VNNI take AVX2's.
template <>
void multiply_words<Plain>(const nnp_product* product) {
  constexpr nnp_product_shape kAny{};
  nnp_choose_kernel(nnp_kernels_avx2.product->list, NNP_WEIGHTS_INT16, &kAny)->multiply(product);
}
#else
template void multiply_words<Plain>(const nnp_product* product);
#endif

}  // namespace nnplay::NNP_ISA

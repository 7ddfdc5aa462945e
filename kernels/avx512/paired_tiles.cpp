// The main tile is 6 rows by 3 panels: 18 sums, 9 weights, 3 elements of a and 2 temporaries, which
// is every register. Assembly keeps the compiler from reordering them, and so from spilling.
//
// Columns that have scales are divided by them as a strip's first tile loads them. It leaves a copy
// for the other tiles, so the file's weights are those that every other kernel reads.
#include "kernels/avx512/paired_tiles.h"

#include <algorithm>

#include "kernels/simd/epilogue.h"
#include "kernels/simd/product/tile_frame.h"
#include "kernels/x86/registers.h"

namespace nnplay::avx512 {
namespace {

struct PairedStrip {
  const PairedJob& job;
  const TileRows& rows;
  int64_t column;
  const float* b;
  int64_t panel_stride;
  /// The reciprocals of the scales.
  Vector factors[kWalkedPanels];

  template <int kRows, int kPanels>
  int run(TilePlace& place);
};

/// sum + (x0 + b1) (x1 + b0) + x2 b2
[[gnu::always_inline]] inline Floats add_three(Floats sum, const Floats* x, const Floats* b) {
#if NNP_ASSEMBLY
  Floats left;
  Floats right;
  asm volatile(
      "vaddps %[x0], %[b1], %[left]\n\t"
      "vaddps %[x1], %[b0], %[right]\n\t"
      "vfmadd231ps %[x2], %[b2], %[sum]\n\t"
      "vfmadd231ps %[left], %[right], %[sum]"
      : [sum] "+v"(sum), [left] "=&v"(left), [right] "=&v"(right)
      : [x0] "v"(x[0]), [x1] "v"(x[1]), [x2] "v"(x[2]), [b0] "v"(b[0]), [b1] "v"(b[1]),
        [b2] "v"(b[2]));
  return sum;
#else
  return _mm512_fmadd_ps(_mm512_add_ps(x[0], b[1]), _mm512_add_ps(x[1], b[0]),
                         _mm512_fmadd_ps(x[2], b[2], sum));
#endif
}

template <int kRows, int kPanels, bool kScales = false>
class PairedTile {
 public:
  /// Computes the rows from the place on, as far as there are any.
  [[gnu::flatten, gnu::noinline]] static void run(const PairedStrip& strip, TilePlace& place) {
    const int64_t first = place.row;
    const int64_t count = std::min<int64_t>(strip.rows.count - first, kRows);
    prefetch_rows(strip, first, count);
    PairedTile tile;
    tile.accumulate(strip, place);
    tile.finish(strip, first, count);
  }

 private:
  /// The lines that `finish` needs arrive while the sums are computed.
  static void prefetch_rows(const PairedStrip& strip, int64_t first, int64_t count) {
    const nnp_epilogue& epilogue = strip.job.epilogue;
#pragma GCC unroll 1
    for (int64_t i = first; i < first + count; ++i) {
      const auto prefetch = [&](const float* matrix, int64_t stride) {
        const float* row = matrix + strip.rows.index[i] * stride + strip.column;
        unrolled<kPanels>([&](int v) { __builtin_prefetch(row + v * kLanes); });
      };
      prefetch(epilogue.y, epilogue.y_stride);
      if (epilogue.residual != nullptr) prefetch(epilogue.residual, epilogue.residual_stride);
    }
  }

  void accumulate(const PairedStrip& strip, TilePlace& place) {
    const PairedJob& job = strip.job;
    unrolled<kPanels>([&](int v) {
      const float* from = job.pair_sums + strip.column + int64_t{v} * kLanes;
      const Vector start = job.pair_sums != nullptr ? -load(from) : Vector(0.0F);
      unrolled<kRows>([&](int r) { sums_[r * kPanels + v] = start; });
    });
    const float* a = strip.rows.first + place.row * kPairedRowFloats;
    const auto element = [&](int r, int term) {
      return broadcast<Floats>(a + r * kPairedRowFloats + term);
    };
    const float* b[kPanels];
    unrolled<kPanels>([&](int v) { b[v] = strip.b + v * strip.panel_stride; });
    float* copy = job.scratch;
    const auto weight = [&](int v, int term) {
      auto value = fetch<Floats>(b[v] + term * kLanes);
      if constexpr (kScales) {
#if NNP_ASSEMBLY
        asm volatile("vmulps %1, %0, %0" : "+v"(value) : "m"(strip.factors[v]));
#else
        value = _mm512_mul_ps(value, strip.factors[v]);
#endif
        store(copy + (v * NNP_PAIRING_DEPTH + term) * kLanes, value);
      }
      return value;
    };
    const auto advance = [&](int64_t terms) {
      a += terms;
      hide(a);
      unrolled<kPanels>([&](int v) { hide(b[v] += terms * kLanes); });
      if (kScales) hide(copy += terms * kLanes);
    };

    const float* end = a + job.walk.terms;
    const float* pairs_end = job.pair_sums != nullptr ? a + job.walk.terms / 3 * 3 : a;
    Stream weights = place.weights;
    Stream upcoming = place.upcoming;
#pragma GCC unroll 1
    while (a != pairs_end) {
      Floats held[3 * kPanels];
      unrolled<3 * kPanels>([&](int i) { held[i] = weight(i / 3, i % 3); });
      weights.advance_into_l1();
      upcoming.advance_into_l1();
      unrolled<kRows>([&](int r) {
        Floats x[3];
        unrolled<3>([&](int term) { x[term] = element(r, term); });
        unrolled<kPanels>([&](int v) {
          sums_[r * kPanels + v] = add_three(sums_[r * kPanels + v], x, held + 3 * v);
        });
      });
      advance(3);
    }
    place.upcoming = upcoming;
#pragma GCC unroll 1
    while (a != end) {
      Floats held[kPanels];
      unrolled<kPanels>([&](int v) { held[v] = weight(v, 0); });
      unrolled<kRows>([&](int r) {
        const Vector x = element(r, 0);
        unrolled<kPanels>(
            [&](int v) { sums_[r * kPanels + v] = fma(x, held[v], sums_[r * kPanels + v]); });
      });
      advance(1);
    }
  }

  void finish(const PairedStrip& strip, int64_t first, int64_t count) {
    const nnp_epilogue& epilogue = strip.job.epilogue;
    const TileRows& rows = strip.rows;
    const int64_t column = strip.column;
    const auto for_each_sum = [&](const auto& visit) {
      unrolled<kRows * kPanels>([&](int i) { visit(sums_[i], first + i / kPanels, i % kPanels); });
    };
    for_each_sum([&](Vector& sum, int64_t i, int) { sum -= Vector(rows.pair_sums[i]); });
    // A scale of 0 leaves exactly the bias. A column's may be tiny, and so comes last.
    Vector bias[kPanels];
    unrolled<kPanels>([&](int v) {
      bias[v] = epilogue.bias != nullptr ? load(epilogue.bias + column + v * kLanes) : Vector(0.0F);
    });
    if (const float* scales = strip.job.scales) {
      for_each_sum([&](Vector& sum, int64_t i, int v) {
        sum = fma(sum * Vector(rows.scales[i]), load(scales + column + v * kLanes), bias[v]);
      });
    } else {
      for_each_sum(
          [&](Vector& sum, int64_t i, int v) { sum = fma(sum, Vector(rows.scales[i]), bias[v]); });
    }
    if (epilogue.residual != nullptr) {
      unrolled<kRows>([&](int r) {
        if (r >= count) return;
        const float* from = epilogue.residual + rows.index[first + r] * epilogue.residual_stride;
        unrolled<kPanels>(
            [&](int v) { sums_[r * kPanels + v] += load(from + column + v * kLanes); });
      });
    }
    activate_sums(epilogue.activation, sums_);
    float* y = epilogue.y + column;
    const int64_t y_stride = epilogue.y_stride;
    const int32_t* index = rows.index + first;
    unrolled<kRows>([&](int r) {
      if (r >= count) return;
      float* to = y + index[r] * y_stride;
      unrolled<kPanels>([&](int v) { store(to + v * kLanes, sums_[r * kPanels + v]); });
    });
  }

  Vector sums_[kRows * kPanels];
};

template <int kRows, int kPanels>
int PairedStrip::run(TilePlace& place) {
  if (place.row == 0) {
    column = place.column;
    b = job.walk.b + column / kLanes * job.walk.panel_stride;
    panel_stride = job.walk.panel_stride;
  }
  if (place.row > 0 || job.scales == nullptr) {
    PairedTile<kRows, kPanels>::run(*this, place);
    return kRows;
  }
  unrolled<kPanels>([&](int v) {
    const Vector scale = load(job.scales + column + v * kLanes);
    factors[v] = xsimd::select(scale > Vector(0.0F), Vector(1.0F) / scale, scale);
  });
  PairedTile<tallest_tile(kPanels), kPanels, true>::run(*this, place);
  b = job.scratch;
  panel_stride = int64_t{NNP_PAIRING_DEPTH} * kLanes;
  return tallest_tile(kPanels);
}

}  // namespace

void multiply_tiles(const PairedJob& job, const TileRows& rows) {
  if (rows.count == 0) return;
  TileWalk walk = job.walk;
  walk.rows = rows.count;
  PairedStrip strip{.job = job, .rows = rows};
  walk_tiles(walk, strip);
}

}  // namespace nnplay::avx512

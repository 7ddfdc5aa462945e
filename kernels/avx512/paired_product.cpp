// Winograd's inner product of 1968:
//
//   a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
//
// The sum of a0 a1 along a row serves all columns, and that of b0 b1 is in the file. So two terms
// cost two additions and one multiply-add. AMD's cores have two adders beside their two
// multipliers. A pair and one plain term keep all four busy, for up to 1.5 times the plain peak.
//
// Since a is added to b, they must be of like size, so each row is scaled by a power of two as it
// is copied. A row's bits depend on that row and the weights alone.
#include "kernels/avx512/paired_product.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "kernels/simd/epilogue.h"
#include "kernels/simd/product/product_passes.h"
#include "kernels/simd/product/tile_frame.h"

namespace nnplay::avx512 {
namespace {

constexpr int kTileRows = 6;
constexpr int kStripPanels = 3;

/// The rows of a block that are paired in one pass.
struct Rows {
  /// Scaled, kPairedRowFloats apart.
  float* copies;
  int64_t count;
  std::array<int32_t, NNP_PRODUCT_MOST_ROWS> index;
  std::array<float, NNP_PRODUCT_MOST_ROWS> pair_sum;
  std::array<float, NNP_PRODUCT_MOST_ROWS> unscale;

  /// The run-time guard. It turns down a row that is not finite or is near an end of float32's
  /// range, and one that is nearly all one element, which may be selecting a row of the weights.
  bool try_add(const float* a, int64_t terms, int32_t row, float weight_level) {
    constexpr uint32_t kEveryThirdLane = 0x49249249;
    constexpr int kLargerMagnitude = 0b1011;
    const int64_t paired = terms / 3 * 3;
    Vector squares(0.0F);
    Vector pairs(0.0F);
    Vector largest(0.0F);
    for (int64_t k = 0, phase = 0; k < terms; k += kLanes, phase = phase == 2 ? 0 : phase + 1) {
      const __mmask16 firsts =
          (kEveryThirdLane >> phase) & first_lanes(std::max<int64_t>(paired - k, 0));
      const Vector x = load_first(a + k, terms - k);
      squares = fma(x, x, squares);
      pairs = fma(x, _mm512_maskz_loadu_ps(firsts, a + k + 1), pairs);
      largest = _mm512_range_ps(largest, x, kLargerMagnitude);
    }
    const float square_sum = _mm512_reduce_add_ps(squares);
    const float most = _mm512_reduce_max_ps(largest);
    const bool zeros = most == 0 && square_sum == 0;
    if (!zeros && !(most >= 0x1p-40F && most <= 0x1p40F && most * most < 0.99F * square_sum)) {
      return false;
    }

    // The power of two that is nearest to the row's root mean square over that of the weights.
    constexpr uint32_t kExponentBits = 0x7f800000;
    const float ratio = std::sqrt(2 * square_sum / static_cast<float>(terms)) / weight_level;
    const auto power = std::bit_cast<float>(std::bit_cast<uint32_t>(ratio) & kExponentBits);
    const float scale = zeros ? 0 : 1 / power;
    float* copy = copies + count * kPairedRowFloats;
    for (int64_t k = 0; k < terms; k += kLanes) {
      store(copy + k, load_first(a + k, terms - k) * Vector(scale));
    }
    index[count] = row;
    pair_sum[count] = _mm512_reduce_add_ps(pairs) * scale * scale;
    // For a row of zeros this is 0, which leaves exactly the bias.
    unscale[count++] = power;
    return true;
  }
};

/// One pass over some adjacent panels.
template <int kPanels>
class PairedStrip {
 public:
  PairedStrip(const nnp_product& product, const Pass& pass, int64_t column)
      : product_(product), pass_(pass), epilogue_(pass.epilogue(product)), column_(column) {}

  void multiply(const Rows& rows) const {
    const int64_t tiles = (rows.count + kTileRows - 1) / kTileRows;
    for (int64_t tile = 0; tile < tiles; ++tile) {
      const int64_t first = tile * kTileRows;
      const int64_t count = std::min<int64_t>(rows.count - first, kTileRows);
      const auto accumulate = count > 4   ? &PairedStrip::accumulate<6>
                              : count > 2 ? &PairedStrip::accumulate<4>
                                          : &PairedStrip::accumulate<2>;
      Vector sums[kTileRows * kPanels];
      for (int64_t r = 0; r < count; ++r) prefetch_row(rows.index[first + r]);
      (this->*accumulate)(rows.copies + first * kPairedRowFloats, upcoming(tile, tiles), sums);
      for (int64_t r = 0; r < count; ++r) finish(rows, first + r, sums + r * kPanels);
    }
  }

 private:
  /// The pass's first weights in the panel at this column.
  const float* panel_at(int64_t column) const {
    return product_.b + column * product_.run_length + pass_.offset * kLanes;
  }

  /// Between them the tiles fetch the next strip's weights at an even pace, each a part of a panel.
  Stream upcoming(int64_t tile, int64_t tiles) const {
    const int64_t parts = std::max<int64_t>(tiles / kStripPanels, 3);
    const int64_t step = (3 * kCacheLine + parts - 1) / parts;
    const int64_t ahead = tile % kStripPanels * kLanes;
    const int64_t column = column_ + int64_t{kPanels} * kLanes;
    const float* panel = column < product_.columns ? panel_at(column + ahead)
                                                   : panel_at(ahead) + pass_.length * kLanes;
    const int64_t done = tile / kStripPanels * (pass_.length / 3) * step;
    return {reinterpret_cast<const char*>(panel) + done, step};
  }

  /// The lines that `finish` needs arrive while the sums are computed.
  void prefetch_row(int64_t row) const {
    const float* y = epilogue_.y + row * epilogue_.y_stride + column_;
    unrolled<kPanels>([&](int v) { __builtin_prefetch(y + v * kLanes); });
    if (epilogue_.residual == nullptr) return;
    const float* residual = epilogue_.residual + row * epilogue_.residual_stride + column_;
    unrolled<kPanels>([&](int v) { __builtin_prefetch(residual + v * kLanes); });
  }

  /// With 6 rows of 3 panels: 18 sums, 9 weights, 3 elements of a and 2 temporaries, which is every
  /// register. The assembly keeps the compiler from reordering them, and so from spilling.
  template <int kRows>
  [[gnu::noinline]] void accumulate(const float* a, Stream upcoming, Vector* results) const {
    __m512 sums[kRows * kPanels];
    unrolled<kRows * kPanels>([&](int i) { sums[i] = _mm512_setzero_ps(); });
    const float* b = panel_at(column_);
    const int64_t stride = product_.run_length * kLanes;
    const float* end = a + pass_.length;
    for (; end - a >= 3; a += 3, b += int64_t{3} * kLanes) {
      __m512 weights[3 * kPanels];
      unrolled<3 * kPanels>(
          [&](int i) { weights[i] = load_once(b + i / 3 * stride + i % 3 * kLanes); });
      upcoming.advance();
      unrolled<kRows>([&](int r) {
        __m512 x[3];
        unrolled<3>([&](int i) {
          __m512 element;
          asm volatile("vbroadcastss %1, %0" : "=v"(element) : "m"(a[r * kPairedRowFloats + i]));
          x[i] = element;
        });
        unrolled<kPanels>([&](int v) {
          __m512 sum = sums[r * kPanels + v];
          __m512 left;
          __m512 right;
          asm volatile(
              "vaddps %[x0], %[b1], %[left]\n\t"
              "vaddps %[x1], %[b0], %[right]\n\t"
              "vfmadd231ps %[x2], %[b2], %[sum]\n\t"
              "vfmadd231ps %[left], %[right], %[sum]"
              : [sum] "+v"(sum), [left] "=&v"(left), [right] "=&v"(right)
              : [x0] "v"(x[0]), [x1] "v"(x[1]), [x2] "v"(x[2]), [b0] "v"(weights[3 * v]),
                [b1] "v"(weights[3 * v + 1]), [b2] "v"(weights[3 * v + 2]));
          sums[r * kPanels + v] = sum;
        });
      });
    }
#pragma GCC unroll 1
    for (; a < end; ++a, b += kLanes) {
      unrolled<kRows * kPanels>([&](int i) {
        sums[i] = fma(Vector(a[i / kPanels * kPairedRowFloats]), load(b + i % kPanels * stride),
                      Vector(sums[i]));
      });
    }
    unrolled<kRows * kPanels>([&](int i) { results[i] = sums[i]; });
  }

  void finish(const Rows& rows, int64_t i, const Vector* sums) const {
    const int64_t row = rows.index[i];
    const int64_t parts = nnp_pairing_parts(product_.run_length);
    const float* pair_sums = product_.pairing.sums + pass_.offset / NNP_PAIRING_DEPTH * kLanes;
    Vector y[kPanels];
    unrolled<kPanels>([&](int v) {
      const int64_t column = column_ + int64_t{v} * kLanes;
      const Vector sum = sums[v] - Vector(rows.pair_sum[i]) - load(pair_sums + column * parts);
      const Vector bias = epilogue_.bias != nullptr ? load(epilogue_.bias + column) : Vector(0.0F);
      y[v] = fma(sum, Vector(rows.unscale[i]), bias);
      if (epilogue_.residual != nullptr) {
        y[v] += load(epilogue_.residual + row * epilogue_.residual_stride + column);
      }
    });
    activate_sums(epilogue_.activation, y);
    float* to = epilogue_.y + row * epilogue_.y_stride + column_;
    unrolled<kPanels>([&](int v) { store(to + v * kLanes, y[v]); });
  }

  const nnp_product& product_;
  const Pass& pass_;
  nnp_epilogue epilogue_;
  int64_t column_;
};

/// One pass over the rows from `begin` up to `end`, by the plain kernel.
void multiply_plainly(const nnp_product& product, const Pass& pass, int64_t begin, int64_t end) {
  if (begin == end) return;
  nnp_product part = product;
  part.rows = end - begin;
  part.a += begin;
  nnp_epilogue& epilogue = part.epilogue;
  epilogue.y += begin * epilogue.y_stride;
  if (epilogue.residual != nullptr) epilogue.residual += begin * epilogue.residual_stride;
  multiply_pass(part, pass);
}

void multiply_paired_pass(const nnp_product& product, const Pass& pass) {
  Rows rows;
  rows.copies = product.scratch;
  rows.count = 0;
  int64_t first_plain = 0;
  for (int32_t row = 0; row < product.rows; ++row) {
    const float* a = product.a[row] + product.a_offset + pass.offset;
    if (!rows.try_add(a, pass.length, row, product.pairing.weight_level)) continue;
    multiply_plainly(product, pass, first_plain, row);
    first_plain = row + 1;
  }
  multiply_plainly(product, pass, first_plain, product.rows);
  // A tile has an even number of rows, and what the scratch held could be slow to compute on.
  if (rows.count % 2 != 0) std::fill_n(rows.copies + rows.count * kPairedRowFloats, pass.length, 0);

  for (int64_t column = 0, panels = 0; column < product.columns; column += panels * kLanes) {
    // Four panels go as two and two, since one alone waits for its own results.
    const int64_t left = (product.columns - column) / kLanes;
    panels = left == 4 ? 2 : std::min<int64_t>(left, kStripPanels);
    if (panels == 3) PairedStrip<3>(product, pass, column).multiply(rows);
    if (panels == 2) PairedStrip<2>(product, pass, column).multiply(rows);
    if (panels == 1) PairedStrip<1>(product, pass, column).multiply(rows);
  }
}

}  // namespace

int suits_pairing(const nnp_product_shape* shape) {
  // Rows that come from memory are copied while nothing is multiplied. That shows unless each float
  // of a and y takes part in many multiplications.
  constexpr double kCachedFloats = 512 << 10;
  constexpr double kLeastMultipliesPerFloat = 192;
  const auto terms = static_cast<double>(shape->run_length);
  const auto columns = static_cast<double>(shape->columns);
  if (static_cast<double>(shape->rows) * (terms + columns) > kCachedFloats &&
      terms * columns < kLeastMultipliesPerFloat * (terms + columns)) {
    return 0;
  }
  // On Intel's cores the adders share their ports with the multipliers.
  return shape->may_pair != 0 && __builtin_cpu_is("amd") && shape->runs == 1 &&
         shape->rows >= NNP_PAIRING_LEAST_ROWS;
}

void multiply_paired(const nnp_product* product) {
  for (int64_t offset = 0; offset < product->run_length; offset += NNP_PAIRING_DEPTH) {
    const int64_t length = std::min<int64_t>(product->run_length - offset, NNP_PAIRING_DEPTH);
    multiply_paired_pass(*product, {.runs = 1, .offset = offset, .length = length});
  }
}

}  // namespace nnplay::avx512

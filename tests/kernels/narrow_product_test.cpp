// The products with narrow weights, against the layout's definition and plain formulas in double.
#include <cmath>
#include <cstring>

#include "kernels/product.h"
#include "tests/kernels/kernel_sets.h"
#include "tests/kernels/layer_reference.h"

namespace nnplay::test {
namespace {

constexpr nnp_packing kFormats[] = {{NNP_WEIGHTS_FLOAT16, 0, 0}, {NNP_WEIGHTS_BFLOAT16, 0, 0},
                                    {NNP_WEIGHTS_INT8, 0, 0},    {NNP_WEIGHTS_INT8, 5, 1},
                                    {NNP_WEIGHTS_INT4, 32, 0},   {NNP_WEIGHTS_INT4, 7, 1}};

/// Random panels, and the k x n floats that they stand for.
class Weights {
 public:
  Weights(nnp_packing format, int64_t k, int64_t n)
      : format_(with_block(format, k)),
        panels_((n + 15) / 16 * nnp_narrow_panel_bytes(&format_, k)),
        values_((n + 15) / 16 * 16 * k),
        k_(k) {
    uint8_t* next = panels_.data();
    for (int64_t column = 0; column < n; column += 16) {
      for (int64_t row = 0; row < k; ++row) {
        if (format_.type >= NNP_WEIGHTS_INT8 && row % format_.block == 0) next = add_header(next);
        for (int j = 0; j < 16; ++j) values_[(column + j) * k + row] = add_weight(next, j);
        next += nnp_narrow_row_bytes(format_.type);
      }
    }
  }

  nnp_narrow_weights narrow() const { return {format_, panels_.data()}; }
  float at(int64_t row, int64_t column) const { return values_[column * k_ + row]; }

 private:
  static nnp_packing with_block(nnp_packing format, int64_t k) {
    format.block = format.block > 0 ? std::min(format.block, k) : k;
    return format;
  }

  int pick(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }

  uint8_t* add_header(uint8_t* to) {
    const float unit = format_.type == NNP_WEIGHTS_INT8 ? 1e-4F : 1e-3F;
    for (float& scale : scales_) scale = static_cast<float>(pick(-70, 70)) * unit;
    std::memcpy(to, scales_, sizeof scales_);
    if (format_.has_zeros == 0) return to + sizeof scales_;
    for (float& zero : zeros_) zero = static_cast<float>(pick(-9, 9)) / 2;
    std::memcpy(to + sizeof scales_, zeros_, sizeof zeros_);
    return to + sizeof scales_ + sizeof zeros_;
  }

  float add_weight(uint8_t* row, int j) {
    if (format_.type >= NNP_WEIGHTS_INT8) {
      const bool whole = format_.type == NNP_WEIGHTS_INT8;
      const int code = whole ? pick(-128, 127) : pick(-8, 7);
      row[whole ? j : j % 8] |= whole ? code & 255 : (code & 15) << (j / 8 * 4);
      return (static_cast<float>(code) - zeros_[j]) * scales_[j];
    }
    const bool brain = format_.type == NNP_WEIGHTS_BFLOAT16;
    const int bits = brain ? 7 : 10;
    const int sign = pick(0, 1);
    const int exponent = pick(-15, -1);
    const int fraction = pick(0, (1 << bits) - 1);
    const auto half =
        static_cast<uint16_t>(sign << 15 | (exponent + (brain ? 127 : 15)) << bits | fraction);
    std::memcpy(row + (brain ? j % 8 * 4 + j / 8 * 2 : j * 2), &half, sizeof half);
    const bool denormal = !brain && exponent == -15;
    const int units = denormal ? 2 * fraction : fraction + (1 << bits);
    return std::ldexp(static_cast<float>(sign != 0 ? -units : units), exponent - bits);
  }

  nnp_packing format_;
  Guarded<uint8_t> panels_;
  std::vector<float> values_;
  int64_t k_;
  float scales_[16] = {};
  float zeros_[16] = {};
  std::mt19937 random_{7};
};

class NarrowProduct : public KernelTest {
 protected:
  struct Sizes {
    int64_t rows;
    int64_t columns;
    int64_t runs;
    int64_t length;
  };

  void check(const nnp_packing& format, const Sizes& sizes) {
    const auto [rows, columns, runs, length] = sizes;
    const int64_t depth = runs * length;
    const Weights b(format, depth, columns);
    const nnp_narrow_weights narrow = b.narrow();
    const Guarded<float> a(rows * depth);
    const Guarded<float> bias(padded(columns));
    const Guarded<float> residual(rows * columns);
    const Guarded<float> y(span_of(rows, columns + 3, columns));
    const Guarded<float> scratch(named(kernels().product->list, "widening").scratch_bytes /
                                 sizeof(float));
    for (const std::span<float> values : {std::span<float>(a), {bias}, {residual}})
      randomise(values);

    const bool strided = ++variant_ % 2 == 0;
    std::vector<const float*> table(strided ? rows : runs * rows);
    for (int64_t i = 0; i < std::ssize(table); ++i) {
      table[i] = a.data() + i % rows * depth + i / rows * length;
    }
    nnp_product product{.rows = rows,
                        .columns = columns,
                        .runs = runs,
                        .run_length = length,
                        .a = table.data(),
                        .epilogue = {variant_ % 3 != 0 ? bias.data() : nullptr,
                                     variant_ % 7 < 4 ? residual.data() : nullptr, columns,
                                     kFusedActivations[variant_ % std::size(kFusedActivations)],
                                     y.data(), columns + 3},
                        .run_stride = strided ? length : 0,
                        .narrow = &narrow,
                        .scratch = scratch.data()};
    const auto expected = [&](int64_t row, int64_t column) {
      double sum = product.epilogue.bias != nullptr ? bias[column] : 0;
      if (product.epilogue.residual != nullptr) sum += residual[row * product.columns + column];
      for (int64_t k = 0; k < depth; ++k) sum += double{a[row * depth + k]} * b.at(k, column);
      return activated(product.epilogue.activation, sum);
    };
    for (const bool few : {true, false}) {
      std::ranges::fill(y, kUntouched);
      named(kernels().product->list, few ? "few" : "widening").multiply(&product);
      for (int64_t i = 0; i < std::ssize(y); ++i) {
        const int64_t row = i / (columns + 3);
        const int64_t column = i % (columns + 3);
        ASSERT_NEAR(y[i], column < columns ? expected(row, column) : kUntouched,
                    1e-6 + 1e-7 * static_cast<double>(depth))
            << "few " << few << ", type " << format.type << ", at " << row << ", " << column
            << " of " << rows << " x " << columns << ", with " << runs << " runs of " << length;
      }
    }

    std::vector<float> wide(depth * padded(columns));
    for (int64_t i = 0; i < depth * columns; ++i) {
      wide[packed_index(depth, columns, i / columns, i % columns)] = b.at(i / columns, i % columns);
    }
    const std::vector<float> from_narrow(y.begin(), y.end());
    product.b = wide.data();
    kernels().product->multiply(&product);
    ASSERT_TRUE(std::ranges::equal(y, from_narrow)) << "type " << format.type;
  }

 private:
  int variant_ = 0;
};

TEST_P(NarrowProduct, MatchesTheFormulaForEveryFormatTileAndTail) {
  for (const nnp_packing& format : kFormats) {
    for (const int64_t rows : {1, 2, 3, 4, 7}) {
      for (const int64_t columns : {1, 9, 20, 32, 149}) {
        for (const auto& [runs, length] : {std::pair{1, 1}, {1, 70}, {5, 9}}) {
          ASSERT_NO_FATAL_FAILURE(check(format, {rows, columns, runs, length}));
        }
      }
    }
  }
}

TEST_P(NarrowProduct, FindsItsBlocksInASumOfSeveralPasses) {
  constexpr int kPass = NNP_PRODUCT_PASS_DEPTH;
  for (const nnp_packing& format : kFormats) {
    for (const auto& [runs, length] : {std::pair{1, 2 * kPass + 5}, {2, kPass + 1}, {11, 85}}) {
      ASSERT_NO_FATAL_FAILURE(check(format, {5, 37, runs, length}));
    }
  }
}

TEST_P(NarrowProduct, GivesAFewRowsTheSameBitsInAnyTile) {
  constexpr int64_t kDepth = 75;
  constexpr int64_t kColumns = 130;
  std::vector<float> a(kDepth);
  randomise(a);
  const std::vector<const float*> table(NNP_PRODUCT_FEW_ROWS, a.data());
  for (const nnp_packing& format : kFormats) {
    const Weights b(format, kDepth, kColumns);
    const nnp_narrow_weights narrow = b.narrow();
    const auto last_row = [&](int64_t rows) {
      std::vector<float> y(kColumns);
      const nnp_product product{.rows = rows,
                                .columns = kColumns,
                                .runs = 1,
                                .run_length = kDepth,
                                .a = table.data(),
                                .epilogue = {.y = y.data()},
                                .narrow = &narrow};
      named(kernels().product->list, "few").multiply(&product);
      return y;
    };
    for (const int64_t rows : {2, 3, 4}) EXPECT_EQ(last_row(rows), last_row(1));
  }
}

TEST_P(NarrowProduct, WidensAnyRangeOfRowsExactly) {
  for (const nnp_packing& format : kFormats) {
    const Weights b(format, 70, 16);
    const nnp_narrow_weights narrow = b.narrow();
    for (const auto& [first, count] : {std::pair<int64_t, int64_t>{0, 70}, {3, 1}, {31, 39}}) {
      const Guarded<float> rows(count * 16);
      kernels().product->widen(&narrow, first, count, rows.data());
      for (int64_t i = 0; i < count * 16; ++i) ASSERT_EQ(rows[i], b.at(first + i / 16, i % 16));
    }
  }
}

NNP_TEST_EVERY_SET(NarrowProduct);

}  // namespace
}  // namespace nnplay::test

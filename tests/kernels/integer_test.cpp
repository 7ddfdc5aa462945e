// The integer kernels on what the step's test does not reach: ties, numbers that are not finite,
// sums that wrap, uneven headroom and the ends of buffers.
#include "kernels/integer.h"

#include <cmath>
#include <limits>

#include "tests/kernels/kernel_sets.h"

namespace nnplay::test {
namespace {

constexpr float kLargest = std::numeric_limits<float>::max();

int byte_of(float steps, int zero, int low = 0, int high = UINT8_MAX) {
  const double whole = std::isnan(steps) ? 0 : std::nearbyint(steps);
  return static_cast<int>(std::clamp<double>(whole + zero, low, high));
}

/// A product of one run, every operand of which ends at a guard page.
struct IntegerCase {
  IntegerCase(int64_t rows, int64_t depth, int64_t columns)
      : a(rows * depth),
        b(depth * nnp_padded_columns(columns)),
        column_sums(nnp_padded_columns(columns)),
        offsets(column_sums.size()),
        table(rows),
        job{.rows = rows,
            .columns = columns,
            .runs = 1,
            .run_length = depth,
            .a = table.data(),
            .b = b.data(),
            .column_sums = column_sums.data(),
            .epilogue = {.offsets = offsets.data(), .y_stride = columns}} {
    for (int64_t row = 0; row < rows; ++row) table[row] = &a[row * depth];
  }

  int8_t& weight(int64_t k, int64_t column) const {
    const int64_t lane = column % NNP_PANEL_WIDTH;
    const int64_t width = nnp_panel_width(job.columns, column - lane);
    return b[(column - lane) * job.run_length + nnp_integer_position(k, lane, width)];
  }

  void set_weight(int64_t k, int64_t column, int value) const {
    weight(k, column) = static_cast<int8_t>(value);
    column_sums[column] += value;
  }

  /// Wrapped to 32 bits.
  int32_t sum(int64_t row, int64_t column) const {
    int64_t total = offsets[column];
    for (int64_t k = 0; k < job.run_length; ++k) {
      total += int64_t{table[row][k] - job.a_zero} * weight(k, column);
    }
    return static_cast<int32_t>(total);
  }

  void expect_sums(const nnp_integer_kernels& kernels) {
    const Guarded<int32_t> y(job.rows * job.columns);
    job.epilogue.y = y.data();
    kernels.list->multiply_bytes(&job);
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      ASSERT_EQ(y[i], sum(i / job.columns, i % job.columns)) << "element " << i;
    }
  }

  Guarded<uint8_t> a;
  Guarded<int8_t> b;
  Guarded<int32_t> column_sums;
  Guarded<int32_t> offsets;
  Guarded<const uint8_t*> table;
  nnp_integer_product job;
};

class Integer : public KernelTest {
 protected:
  static const nnp_integer_kernels& integer() { return *kernels().integer; }
  int between(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }
  void fill_bytes(std::span<uint8_t> bytes) {
    for (uint8_t& byte : bytes) byte = between(0, UINT8_MAX);
  }
};

TEST_P(Integer, StaysExactWhereHeadroomChangesAlongAPanel) {
  constexpr int64_t kDepth = 96;
  constexpr int64_t kGroups = kDepth / NNP_TERM_MULTIPLE;
  for (int64_t rows = 1; rows <= 9; ++rows) {
    IntegerCase product(rows, kDepth, 85);
    const Guarded<uint8_t> headrooms(6 * kGroups);
    for (uint8_t& headroom : headrooms) headroom = between(NNP_NO_HEADROOM, NNP_QUAD_HEADROOM);
    for (uint8_t& byte : product.a) byte = between(250, UINT8_MAX);
    for (int64_t column = 0; column < product.job.columns; ++column) {
      for (int64_t k = 0; k < kDepth; ++k) {
        // At the limit of this headroom, and so beyond that of the next.
        const int size = NNP_HEADROOM_LIMIT >>
                         headrooms[column / NNP_PANEL_WIDTH * kGroups + k / NNP_TERM_MULTIPLE];
        product.set_weight(k, column, column % 2 == 0 ? -size : std::min(size, INT8_MAX));
      }
    }
    product.job.headrooms = headrooms.data();
    product.expect_sums(integer());
  }
}

TEST_P(Integer, WrapsSumsThatPass32Bits) {
  for (const int zero : {0, 255}) {
    IntegerCase product(2, 70000, 9);
    std::ranges::fill(product.a, UINT8_MAX - zero);
    std::ranges::fill(product.offsets, INT32_MAX);
    product.job.a_zero = zero;
    for (int64_t column = 0; column < product.job.columns; ++column) {
      for (int64_t k = 0; k < product.job.run_length; ++k) {
        product.set_weight(k, column, column % 2 == 0 ? INT8_MIN : INT8_MAX);
      }
    }
    product.expect_sums(integer());
  }
}

TEST_P(Integer, RoundsTiesToEvenAndSaturatesInEveryTile) {
  constexpr float kScales[] = {0.5F, -0.5F, 0.25F, 700, 1e9F, kLargest, -kLargest, 0};
  for (int64_t columns = 1; columns <= 83; ++columns) {
    const int64_t rows = 1 + columns % 9;
    IntegerCase product(rows, NNP_TERM_MULTIPLE, columns);
    const Guarded<float> scales(nnp_padded_columns(columns));
    const Guarded<uint8_t> y(rows * columns);
    fill_bytes(product.a);
    fill_bytes(y);
    for (int64_t column = 0; column < columns; ++column) {
      product.set_weight(column % NNP_TERM_MULTIPLE, column, 1);
      product.offsets[column] = between(-200, 0);
      scales[column] = kScales[between(0, 7)];
    }
    const std::vector<uint8_t> residual(y.begin(), y.end());
    const float residual_scale = columns % 4 == 0 ? 0 : 0.5F;
    nnp_integer_epilogue& epilogue = product.job.epilogue;
    epilogue.scales = scales.data();
    epilogue.residual = residual_scale != 0 ? y.data() : nullptr;
    epilogue.residual_stride = columns;
    epilogue.residual_params = {residual_scale, 100};
    epilogue.zero = between(0, UINT8_MAX);
    epilogue.low = between(0, 1) * 20;
    epilogue.high = UINT8_MAX - between(0, 1) * 20;
    epilogue.y = y.data();
    integer().list->multiply_bytes(&product.job);
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      const auto sum = static_cast<float>(product.sum(i / columns, i % columns));
      const float steps =
          sum * scales[i % columns] + static_cast<float>(residual[i] - 100) * residual_scale;
      ASSERT_EQ(y[i], byte_of(steps, epilogue.zero, epilogue.low, epilogue.high))
          << columns << " columns, element " << i;
    }
  }
}

TEST_P(Integer, QuantizesTiesAndNumbersThatAreNotFinite) {
  constexpr float kOdd[] = {NAN, INFINITY, -INFINITY, kLargest, -kLargest, 3e9F, -1e5F, -0.0F};
  for (int64_t columns = 1; columns <= 75; ++columns) {
    const nnp_rows block{2, columns, columns + columns % 2, columns};
    const nnp_quant_params params{3, between(0, UINT8_MAX)};
    const Guarded<float> x(block.x_stride + columns);
    const Guarded<uint8_t> y(2 * columns);
    for (float& number : x) {
      number = between(0, 3) == 0 ? kOdd[between(0, 7)] : 1.5F * between(-300, 300);
    }
    integer().quantize(&block, params, x.data(), y.data());
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      const float number = x[i / columns * block.x_stride + i % columns];
      ASSERT_EQ(y[i], byte_of(number / params.scale, params.zero)) << number;
    }
  }
}

TEST_P(Integer, DequantizesRowsOfAnyLength) {
  for (int64_t columns = 1; columns <= 19; ++columns) {
    const nnp_rows block{2, columns, columns + columns % 2, columns};
    const Guarded<uint8_t> x(block.x_stride + columns);
    const Guarded<float> y(2 * columns);
    fill_bytes(x);
    integer().dequantize(&block, {0.3F, 77}, x.data(), y.data());
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      ASSERT_EQ(y[i],
                static_cast<float>(x[i / columns * block.x_stride + i % columns] - 77) * 0.3F);
    }
  }
}

TEST_P(Integer, AddsBytesThroughTheirNumbers) {
  for (int64_t count = 1; count <= 150; ++count) {
    const Guarded<uint8_t> a(count);
    const Guarded<uint8_t> b(count);
    fill_bytes(a);
    fill_bytes(b);
    const std::vector<uint8_t> before(b.begin(), b.end());
    // The sums have ties, and pass both ends.
    const nnp_byte_sum sum{{a.data(), b.data()}, {{1.5F, 100}, {4.5F, 130}}, b.data(), {3, 120}};
    integer().add(&sum, count);
    for (int64_t i = 0; i < count; ++i) {
      ASSERT_EQ(b[i], byte_of(((a[i] - 100) * 1.5F + (before[i] - 130) * 4.5F) / 3, 120));
    }
  }
}

TEST_P(Integer, MarksARowWithANumberThatIsNotFiniteAnywhere) {
  constexpr int64_t kColumns = 43;
  const nnp_rows block{kColumns, kColumns, kColumns, kColumns};
  for (const float flaw : {NAN, INFINITY, -INFINITY}) {
    const Guarded<float> x(kColumns * kColumns);
    const Guarded<uint8_t> y(x.size(), 1);
    const Guarded<float> scales(kColumns);
    const Guarded<int32_t> zeros(kColumns, 1);
    randomise(x);
    for (int64_t row = 0; row < kColumns; ++row) x[row * kColumns + row] = flaw;
    integer().quantize_rows(&block, x.data(), y.data(), scales.data(), zeros.data());
    EXPECT_TRUE(std::ranges::all_of(scales, [](float scale) { return std::isnan(scale); }));
    EXPECT_EQ(std::ranges::count(zeros, 0), kColumns);
    EXPECT_EQ(std::ranges::count(y, 0), std::ssize(y));
  }
}

TEST_P(Integer, CodesRowsOfEveryMagnitude) {
  for (const float size : {0.0F, 1e-42F, 1e-30F, 1.0F, kLargest}) {
    for (int64_t columns = 1; columns <= 37; ++columns) {
      const nnp_rows block{1, columns, 0, 0};
      const Guarded<float> x(columns);
      const Guarded<uint8_t> y(columns);
      randomise(x, columns % 3 == 0 ? 0 : -1, columns % 3 == 1 ? 0 : 1);
      for (float& number : x) number *= size;
      float scale = 0;
      int32_t zero = 0;
      integer().quantize_rows(&block, x.data(), y.data(), &scale, &zero);

      const float lowest = std::min(std::ranges::min(x), 0.0F);
      const float span = (std::max(std::ranges::max(x), 0.0F) / 2 - lowest / 2) / 127.5F;
      ASSERT_EQ(scale, std::isnormal(span) ? span : 1);
      ASSERT_EQ(zero, byte_of(-lowest / scale, 0));
      for (int64_t j = 0; j < columns; ++j) ASSERT_EQ(y[j], byte_of(x[j] / scale, zero));
    }
  }
}

TEST_P(Integer, ScalesSumsAsThePortableSetDoes) {
  constexpr int64_t kRows = 3;
  for (const int64_t columns : {1, 7, 8, 29, 64, 77, 128}) {
    const int64_t padded = nnp_padded_columns(columns);
    const Guarded<int32_t> sums(kRows * padded);
    const Guarded<float> factors(padded);
    const Guarded<float> y(kRows * columns);
    for (int32_t& sum : sums) sum = between(INT32_MIN, INT32_MAX);
    randomise(factors);
    randomise(y);
    std::vector<float> expected(y.begin(), y.end());
    const float row_scales[kRows] = {1e-9F, NAN, 3e-9F};
    const auto scale = [&](const nnp_integer_kernels& set, float* to) {
      // Any numbers serve as terms, whose products then wrap.
      const nnp_scaled_sums job{.rows = kRows,
                                .columns = columns,
                                .sums = sums.data(),
                                .sums_stride = padded,
                                .row_terms = sums.data(),
                                .column_terms = sums.last(padded).data(),
                                .scales = factors.data(),
                                .row_scales = row_scales,
                                .epilogue = {.bias = factors.data(),
                                             .residual = to,
                                             .residual_stride = columns,
                                             .activation = {NNP_Clamp, -1, 2},
                                             .y = to,
                                             .y_stride = columns}};
      set.scale_sums(&job);
    };
    scale(integer(), y.data());
    scale(nnp_portable_integer, expected.data());
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      ASSERT_TRUE(i / columns == 1 ? std::isnan(y[i]) : y[i] == expected[i]) << "element " << i;
    }
  }
}

NNP_TEST_EVERY_TABLE(Integer);

}  // namespace
}  // namespace nnplay::test

// The product and the packing of its weights, against plain formulas in double.
#include "kernels/product.h"

#include <cmath>
#include <cstring>

#include "schema/pairing.h"
#include "tests/kernels/kernel_sets.h"
#include "tests/kernels/layer_reference.h"

namespace nnplay::test {
namespace {

/// Random operands, with a gap after each row of y and of the residual.
struct Problem {
  Problem(int64_t rows, int64_t columns, int64_t runs, int64_t length)
      : a(kOffset + rows * runs * length),
        b(runs * length * padded(columns)),
        bias(padded(columns)),
        residual(span_of(rows, columns + 1, columns)),
        y(span_of(rows, columns + 3, columns), kUntouched) {
    std::mt19937 random(rows * 1000 + columns);
    std::uniform_real_distribution<float> uniform(-1, 1);
    for (auto* values : {&a, &b, &bias, &residual}) {
      for (float& value : *values) value = uniform(random);
    }
    for (int64_t i = 0; i < runs * rows; ++i) table.push_back(a.data() + i * length);
    product = {
        rows,         columns,
        runs,         length,
        table.data(), kOffset,
        b.data(),     {bias.data(), residual.data(), columns + 1, {}, y.data(), columns + 3}};
  }

  double expected(int64_t row, int64_t column) const {
    const int64_t depth = product.runs * product.run_length;
    double sum = product.epilogue.bias != nullptr ? bias[column] : 0;
    if (product.epilogue.residual != nullptr) sum += residual[row * (product.columns + 1) + column];
    for (int64_t k = 0; k < depth; ++k) {
      const float* run = table[k / product.run_length * product.rows + row] + kOffset;
      sum +=
          double{run[k % product.run_length]} * b[packed_index(depth, product.columns, k, column)];
    }
    return activated(product.epilogue.activation, sum);
  }

  /// All of the first run, and stretches of the others.
  void zero_some_runs() {
    zeros.assign(kOffset + product.run_length, 0);
    for (int64_t i = 0; i < std::ssize(table); ++i) {
      if (i < product.rows || i % 11 < 4) table[i] = zeros.data();
    }
    product.zeros = zeros.data();
    product.epilogue.activation = {NNP_Clamp, -5, 20};
  }

  void check() const {
    const double tolerance = 1e-6 + 1e-7 * product.runs * product.run_length;
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      const int64_t row = i / product.epilogue.y_stride;
      const int64_t column = i % product.epilogue.y_stride;
      ASSERT_NEAR(y[i], column < product.columns ? expected(row, column) : kUntouched, tolerance)
          << "at " << row << ", " << column << " of " << product.rows << " x " << product.columns
          << ", with " << product.runs << " runs of " << product.run_length;
    }
  }

  static constexpr int64_t kOffset = 3;
  Guarded<float> a, b, bias, residual, y;
  std::vector<const float*> table;
  std::vector<float> zeros;
  nnp_product product;
};

class Product : public KernelTest {
 protected:
  static void multiply(const nnp_product& product) { kernels().product->multiply(&product); }
};

TEST_P(Product, MatchesTheFormulaForEveryTileTailAndEpilogue) {
  int variant = 0;
  for (const int64_t rows : {1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 24, 49}) {
    for (const int64_t columns : {1, 7, 8, 9, 15, 16, 17, 24, 31, 32, 58, 64, 72, 116, 141}) {
      for (const auto& [runs, length] : {std::pair{0, 0}, {1, 1}, {1, 16}, {3, 9}, {9, 6}}) {
        Problem problem(rows, columns, runs, length);
        nnp_epilogue& epilogue = problem.product.epilogue;
        epilogue.activation = kFusedActivations[++variant % std::size(kFusedActivations)];
        if (variant % 3 == 1) epilogue.bias = nullptr;
        if (variant % 7 < 3) epilogue.residual = nullptr;
        multiply(problem.product);
        ASSERT_NO_FATAL_FAILURE(problem.check());
      }
    }
  }
}

TEST_P(Product, AppliesTheEpilogueOnceToASumOfSeveralPasses) {
  constexpr int kPass = NNP_PRODUCT_PASS_DEPTH;
  for (const auto& [runs, length] :
       {std::pair{1, 2 * kPass + 5}, {2, kPass + 1}, {25, kPass / 9}}) {
    for (const int64_t rows : {1, 11}) {
      for (const int64_t columns : {69, 77, 84}) {
        Problem problem(rows, columns, runs, length);
        problem.product.epilogue.activation = {NNP_Clamp, -5, 20};
        multiply(problem.product);
        ASSERT_NO_FATAL_FAILURE(problem.check());
      }
    }
  }
}

TEST_P(Product, MayLeaveOutRunsOfZeros) {
  for (const int64_t rows : {1, 3, 29, int{NNP_PRODUCT_MOST_ROWS}}) {
    for (const int64_t length : {33, NNP_PRODUCT_PASS_DEPTH + 1}) {
      Problem problem(rows, 53, 3, length);
      problem.zero_some_runs();
      multiply(problem.product);
      ASSERT_NO_FATAL_FAILURE(problem.check());
    }
  }
}

TEST_P(Product, NeverReadsWhatItIsToldComesNext) {
  for (const int64_t columns : {9, 16, 20, 72}) {
    Problem problem(13, columns, 1, 21);
    // Beyond each lies a guard page.
    problem.product.next_a = {problem.a.data() + problem.a.size(), 4096};
    problem.product.next_residual = {problem.residual.data() + problem.residual.size(), 4096};
    multiply(problem.product);
    ASSERT_NO_FATAL_FAILURE(problem.check());
  }
}

TEST_P(Product, TakesItsResidualFromY) {
  Problem problem(7, 21, 1, NNP_PRODUCT_PASS_DEPTH + 1);
  nnp_epilogue& epilogue = problem.product.epilogue;
  for (int64_t row = 0; row < 7; ++row) {
    std::copy_n(epilogue.residual + row * epilogue.residual_stride, 21,
                epilogue.y + row * epilogue.y_stride);
  }
  epilogue.residual = epilogue.y;
  epilogue.residual_stride = epilogue.y_stride;
  multiply(problem.product);
  problem.check();
}

TEST_P(Product, GivesARowTheSameBitsInAnyTile) {
  Problem whole(13, 85, 1, NNP_PRODUCT_PASS_DEPTH + 7);
  multiply(whole.product);
  for (int64_t rows = 1; rows < 13; ++rows) {
    std::vector<float> y(span_of(rows, whole.product.epilogue.y_stride, 85), kUntouched);
    nnp_product part = whole.product;
    part.rows = rows;
    part.epilogue.y = y.data();
    multiply(part);
    EXPECT_EQ(std::memcmp(y.data(), whole.y.data(), y.size() * sizeof(float)), 0) << rows;
  }
}

TEST_P(Product, FindsEvenlySpacedRunsFromOnePointer) {
  for (const int64_t length : {5, NNP_PRODUCT_PASS_DEPTH / 2}) {
    Problem problem(11, 21, 3, length);
    const std::vector<const float*> firsts(problem.table.begin(), problem.table.begin() + 11);
    problem.product.a = firsts.data();
    problem.product.run_stride = 11 * length;
    multiply(problem.product);
    problem.check();
  }
}

/// On every CPU that can run the kernel, and not only on those that choose it.
class PairedProduct : public KernelTest {
 protected:
  void SetUp() override {
    if (std::string_view(kernels().name) != "avx512") GTEST_SKIP() << "only AVX-512 pairs terms";
  }

  /// With `scaled`, column j is said to be 2^(j % 3) times the level of the others.
  static void multiply(nnp_product product, bool scaled = false) {
    const nnp_product_kernel& kernel = named(kernels().product->list, "paired");
    const Guarded<float> scratch(kernel.scratch_bytes / sizeof(float), NAN);
    const int64_t k = product.runs * product.run_length;
    const int64_t n = product.columns;
    const nnp_pairing_parts parts = nnp_parts_of(product.runs, product.run_length);
    const Guarded<float> sums(nnp_part_count(&parts) * n);
    const Guarded<float> scales(n);
    const Guarded<float> live(k, 1);
    for (int64_t column = 0; column < n; ++column) {
      scales[column] = scaled ? static_cast<float>(1 << column % 3) : 1;
      const auto b = [&](int64_t i) {
        return product.b[packed_index(k, n, i, column)] / scales[column];
      };
      for (int64_t first = 0, part = 0, end = 0; first < k; first = end, ++part) {
        end = std::min(first + parts.part_rows,
                       (first / parts.segment_rows + 1) * parts.segment_rows);
        for (int64_t i = first; i + 2 < end; i += 3) sums[part * n + column] += b(i) * b(i + 1);
      }
    }
    const nnp_pairing pairing{.parts = parts,
                              .sums = sums.data(),
                              .sums_stride = n,
                              .scales = scaled ? scales.data() : nullptr,
                              .live = scaled ? live.data() : nullptr,
                              .weight_level = 0.4F};
    product.scratch = scratch.data();
    product.pairing = &pairing;
    kernel.multiply(&product);
  }
};

TEST_P(PairedProduct, MatchesTheFormulaForEveryTileTailPassAndEpilogue) {
  int variant = 0;
  for (const int64_t rows : {1, 2, 3, 4, 5, 6, 9, 15, int{NNP_PRODUCT_MOST_ROWS}}) {
    for (const int64_t columns : {16, 32, 48, 64, 80, 112}) {
      for (const auto& [runs, length] :
           {std::pair{1, 1}, {1, 2}, {1, 49}, {1, 768}, {1, 769}, {7, 21}, {9, 100}, {2, 800}}) {
        if (rows > 15 && columns != 16) continue;
        Problem problem(rows, columns, runs, length);
        nnp_epilogue& epilogue = problem.product.epilogue;
        epilogue.activation = kFusedActivations[++variant % std::size(kFusedActivations)];
        if (variant % 5 == 1) epilogue.bias = nullptr;
        if (variant % 7 < 3) epilogue.residual = nullptr;
        multiply(problem.product, variant % 3 == 0);
        ASSERT_NO_FATAL_FAILURE(problem.check());
      }
    }
  }
}

TEST_P(PairedProduct, LeavesOutRunsOfZeros) {
  Problem problem(29, 80, 3, 300);
  problem.zero_some_runs();
  multiply(problem.product);
  problem.check();
}

TEST_P(PairedProduct, GivesAnElementTheSameBitsInAnyBlock) {
  constexpr int64_t kLength = 1100;
  Problem whole(13, 96, 1, kLength);
  // These rows go to the plain kernel, in one of their two passes.
  for (const int64_t row : {0, 5, 6, 12}) whole.a[Problem::kOffset + row * (kLength + 70)] = 1e4F;
  multiply(whole.product);
  for (int64_t first = 0; first < 13; ++first) {
    const int64_t column = first % 6 * NNP_PANEL_WIDTH;
    std::vector<float> y(whole.y.begin(), whole.y.end());
    nnp_product part = whole.product;
    part.rows -= first;
    part.columns -= column;
    part.a += first;
    part.b += column * kLength;
    part.epilogue.bias += column;
    part.epilogue.residual += first * part.epilogue.residual_stride + column;
    part.epilogue.y = y.data() + first * part.epilogue.y_stride + column;
    *part.epilogue.y = NAN;
    multiply(part);
    EXPECT_EQ(std::memcmp(y.data(), whole.y.data(), y.size() * sizeof(float)), 0) << first;
  }
}

NNP_TEST_EVERY_SET(PairedProduct);

TEST_P(Product, ThinMatchesTheFormula) {
  for (int64_t columns = 1; columns <= NNP_PRODUCT_THIN_COLUMNS; ++columns) {
    for (const auto& [rows, runs, length] : {std::tuple{1, 1, 3}, {8, 3, 16}, {13, 2, 21}}) {
      Problem problem(rows, columns, runs, length);
      const int64_t depth = int64_t{runs} * length;
      const Guarded<float> transposed(depth * columns);
      for (int64_t i = 0; i < depth * columns; ++i) {
        transposed[i] = problem.b[packed_index(depth, columns, i % depth, i / depth)];
      }
      problem.product.b = transposed.data();
      problem.product.epilogue.activation = kFusedActivations[columns - 1];
      named(kernels().product->list, "thin").multiply(&problem.product);
      ASSERT_NO_FATAL_FAILURE(problem.check());
    }
  }
}

TEST_P(Product, ASeriesIsItsProductsInTurn) {
  constexpr int64_t kRows = 7;
  constexpr int64_t kColumns = 21;
  for (const int64_t depth : {9, NNP_PRODUCT_PASS_DEPTH + 1}) {
    // Its two runs and the two halves of its weights serve as the operands of two products.
    const Problem problem(kRows, kColumns, 2, depth);
    const nnp_product_series series{2, kRows * depth, depth * padded(kColumns), kRows * kColumns};
    std::vector<float> together(2 * series.y_step);
    std::vector<float> apart(together.size());
    nnp_product product = problem.product;
    product.runs = 1;
    product.epilogue = {.y = together.data(), .y_stride = kColumns};
    kernels().product->multiply_series(&product, &series);
    for (int64_t i = 0; i < series.count; ++i, product.b += depth * padded(kColumns)) {
      product.epilogue.y = apart.data() + i * series.y_step;
      multiply(product);
      product.a_offset += series.a_step;
    }
    EXPECT_EQ(together, apart);
  }
}

TEST_P(Product, KeepsNaNThroughTheActivation) {
  for (const nnp_activation& activation : kFusedActivations) {
    Problem problem(1, 19, 1, 4);
    problem.a.back() = NAN;
    problem.product.epilogue.activation = activation;
    multiply(problem.product);
    for (const float value : problem.y) EXPECT_TRUE(std::isnan(value));
  }
}

TEST_P(Product, PacksAnyStridesAndPadsWithZeros) {
  for (const int64_t k : {1, 7, 8, 19}) {
    for (const int64_t n : {1, 8, 9, 16, 21, 24, 43}) {
      for (const auto& [k_stride, n_stride] :
           {std::pair<int64_t, int64_t>{n + 2, 1}, {1, k + 1}, {2 * n, 2}, {0, 1}, {1, 0}}) {
        Guarded<float> b((k - 1) * k_stride + (n - 1) * n_stride + 1);
        Guarded<float> packed(k * padded(n), kUntouched);
        randomise(b);
        kernels().product->pack(b.data(), k, n, k_stride, n_stride, packed.data());
        for (int64_t i = 0; i < k * padded(n); ++i) {
          const int64_t row = i / padded(n);
          const int64_t column = i % padded(n);
          ASSERT_EQ(packed[packed_index(k, n, row, column)],
                    column < n ? b[row * k_stride + column * n_stride] : 0)
              << k << " x " << n << " with strides " << k_stride << ", " << n_stride;
        }
      }
    }
  }
}

NNP_TEST_EVERY_SET(Product);

}  // namespace
}  // namespace nnplay::test

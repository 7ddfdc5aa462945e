// The products in 16-bit integers, against plain formulas in double and against each other's bits.
#include <cmath>
#include <cstring>

#include "kernels/word_panels.h"
#include "tests/kernels/kernel_sets.h"
#include "tests/kernels/layer_reference.h"

namespace nnplay::test {
namespace {

const nnp_product_kernel& words_of(const nnp_kernels& kernels, int64_t rows) {
  const nnp_product_shape shape{.rows = rows};
  return *nnp_choose_kernel(kernels.product->list, NNP_WEIGHTS_INT16, &shape);
}

/// A product with a bias and a residual, whose operands a test may change before it runs.
struct WordCase {
  int64_t rows;
  int64_t columns;
  int64_t runs;
  int64_t length;
  nnp_activation activation{NNP_Identity, 0, 0};
  int64_t depth = runs * length;
  Guarded<float> a{static_cast<size_t>(rows * depth)};
  /// Column after column.
  std::vector<float> b = std::vector<float>(depth * columns);
  Guarded<float> bias{static_cast<size_t>(padded(columns))};
  Guarded<float> residual{static_cast<size_t>(rows * columns)};
  /// Empty, or one for each term.
  std::vector<float> row_scales;

  nnp_packing format() const { return {NNP_WEIGHTS_INT16, nnp_word_block(depth)}; }

  /// Rows of y are three floats longer than its columns.
  std::vector<float> run(const nnp_product_kernel& kernel) const {
    const nnp_packing packing = format();
    const int64_t panel_bytes = nnp_narrow_panel_bytes(&packing, depth);
    const Guarded<uint8_t> panels((columns + 15) / 16 * panel_bytes);
    for (int64_t first = 0; first < columns; first += 16) {
      std::vector<float> floats((depth + 1) * 16);
      for (int64_t i = first * depth; i < std::min(first + 16, columns) * depth; ++i) {
        floats[i % depth * 16 + i / depth - first] = b[i];
      }
      (kernel.code_panel != nullptr ? kernel.code_panel : nnp_code_panel)(
          floats.data(), depth, &packing, &panels[first / 16 * panel_bytes]);
    }
    std::vector<const float*> table(runs * rows);
    for (int64_t i = 0; i < std::ssize(table); ++i) {
      table[i] = &a[i % rows * depth + i / rows * length];
    }
    const Guarded<float> y(span_of(rows, columns + 3, columns), kUntouched);
    const Guarded<float> scratch(kernel.scratch_bytes / sizeof(float), NAN);
    const nnp_narrow_weights narrow{packing, panels.data(),
                                    row_scales.empty() ? nullptr : row_scales.data()};
    const nnp_product product{
        .rows = rows,
        .columns = columns,
        .runs = runs,
        .run_length = length,
        .a = table.data(),
        .epilogue = {bias.data(), residual.data(), columns, activation, y.data(), columns + 3},
        .run_stride = rows % 2 == 0 ? length : 0,
        .narrow = &narrow,
        .scratch = scratch.data()};
    kernel.multiply(&product);
    return {y.begin(), y.end()};
  }

  /// Within a small part of the two norms' product.
  void expect_near(const std::vector<float>& y) const {
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      const int64_t row = i / (columns + 3);
      const int64_t column = i % (columns + 3);
      if (column >= columns) {
        ASSERT_EQ(y[i], kUntouched);
        continue;
      }
      const double start = double{bias[column]} + residual[row * columns + column];
      double sum = start;
      double a_squares = 0;
      double b_squares = 0;
      for (int64_t k = 0; k < depth; ++k) {
        const double x = a[row * depth + k] * (row_scales.empty() ? 1 : row_scales[k]);
        const double weight = b[column * depth + k];
        sum += x * weight;
        a_squares += x * x;
        b_squares += weight * weight;
      }
      ASSERT_NEAR(y[i], activated(activation, sum),
                  7e-4 * std::sqrt(a_squares * b_squares) + 1e-6 * std::abs(start))
          << "at " << row << ", " << column << " of " << rows << " x " << columns << ", with "
          << runs << " runs of " << length;
    }
  }
};

class WordProduct : public KernelTest {
 protected:
  /// Those of the set that run here, and whichever it would choose.
  static std::vector<const nnp_product_kernel*> kernels_for(int64_t rows) {
    std::vector<const nnp_product_kernel*> found = {&words_of(kernels(), rows)};
    const nnp_product_shape many{.rows = 100};
    for (const nnp_product_kernel* each = kernels().product->list; each->name != nullptr; ++each) {
      const bool runs_here = each->suits == nullptr || each->suits(&many) != 0;
      const bool takes_words =
          each->code_panel != nullptr || std::string_view(each->name) == "widening";
      if (takes_words && runs_here && each != found[0]) found.push_back(each);
    }
    return found;
  }

  static void check(const WordCase& product) {
    const std::vector<float> portable = product.run(words_of(nnp_kernels_portable, product.rows));
    for (const nnp_product_kernel* kernel : kernels_for(product.rows)) {
      SCOPED_TRACE(kernel->name);
      const std::vector<float> y = product.run(*kernel);
      ASSERT_NO_FATAL_FAILURE(product.expect_near(y));
      // Only the vector sets fuse HardSwish's multiplication and addition.
      if (kernel->code_panel != nullptr && product.activation.function != NNP_HardSwish) {
        ASSERT_EQ(y, portable);
      }
    }
  }

  void check_random(int64_t rows, int64_t columns, int64_t runs, int64_t length) {
    WordCase product{rows, columns, runs, length,
                     kFusedActivations[variant_++ % std::size(kFusedActivations)]};
    product.row_scales.resize(variant_ % 3 != 0 ? product.depth : 0);
    for (const std::span<float> values : {std::span<float>(product.a),
                                          {product.b},
                                          {product.row_scales},
                                          {product.bias},
                                          {product.residual}}) {
      randomise(values);
    }
    check(product);
  }

 private:
  size_t variant_ = 0;
};

TEST_P(WordProduct, MatchesTheFormulaAndThePortableBitsForEveryTileAndTail) {
  for (const int64_t rows : {1, 2, 5, 6, 7, 8, 17}) {
    for (const int64_t columns : {1, 9, 20, 32, 48, 57, 100}) {
      for (const auto& [runs, length] : {std::pair{1, 1}, {1, 6}, {1, 70}, {5, 9}, {3, 35}}) {
        ASSERT_NO_FATAL_FAILURE(check_random(rows, columns, runs, length));
      }
    }
  }
}

TEST_P(WordProduct, FindsItsBlocksInALongSum) {
  for (const auto& [runs, length] : {std::pair{1, 768}, {1, 1541}, {2, 769}, {11, 85}, {900, 1}}) {
    ASSERT_NO_FATAL_FAILURE(check_random(5, 37, runs, length));
  }
  check_random(NNP_PRODUCT_MOST_ROWS, 16, 1, 767);
}

TEST_P(WordProduct, CannotOverflow) {
  // Equal terms meet the bound of Cauchy-Schwarz, and a few of them the limit of an element.
  for (const int64_t depth : {2, 6, 8, 9, 500, 768, 100000}) {
    WordCase product{6, 3, 1, depth};
    constexpr float kRows[] = {1, -1, 3e30F, -1e-25F, 0, 1};
    constexpr float kColumns[] = {0.7F, -3, 1};
    for (int64_t i = 0; i < 6 * depth; ++i) product.a[i] = kRows[i / depth];
    for (int64_t i = 0; i < 3 * depth; ++i) product.b[i] = kColumns[i / depth];
    product.a[5 * depth + 1] = 1e9F;
    product.b[2 * depth + 1] = 1e2F;
    ASSERT_NO_FATAL_FAILURE(check(product));
  }
}

TEST_P(WordProduct, SpoilsJustTheRowThatIsNotFinite) {
  for (const float bad : {NAN, INFINITY, -INFINITY}) {
    WordCase product{7, 20, 1, 800};
    randomise(product.a);
    randomise(product.b);
    product.a[3 * 800 + 5] = bad;
    for (const nnp_product_kernel* kernel : kernels_for(product.rows)) {
      const std::vector<float> y = product.run(*kernel);
      for (int64_t i = 0; i < 7 * 20; ++i) {
        ASSERT_EQ(std::isfinite(y[i / 20 * 23 + i % 20]), i / 20 != 3) << kernel->name;
      }
    }
  }
}

NNP_TEST_EVERY_SET(WordProduct);

}  // namespace
}  // namespace nnplay::test

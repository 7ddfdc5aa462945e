// The products with Q4 and Q8 weights, against the layout's definition and formulas in double.
#include <cfloat>
#include <cmath>
#include <cstring>
#include <utility>

#include "kernels/portable/conversions.h"
#include "kernels/product.h"
#include "tests/kernels/kernel_sets.h"
#include "tests/kernels/layer_reference.h"

namespace nnplay::test {
namespace {

constexpr int64_t kBlock = 32;
constexpr nnp_packing kQFormats[] = {{NNP_WEIGHTS_Q4, kBlock, 0, 0x1p-9F},
                                     {NNP_WEIGHTS_Q4, kBlock, 1, 1},
                                     {NNP_WEIGHTS_Q8, kBlock, 0, 0x1p-20F},
                                     {NNP_WEIGHTS_Q8, kBlock, 1, 0x1p-6F}};

/// Panels as schema/q_blocks.h describes them, and the k x n numbers that they stand for.
class QWeights {
 public:
  /// With `extreme`, each column has only the least code or only the largest.
  QWeights(const nnp_packing& format, int64_t k, int64_t n, bool extreme = false)
      : format_(format),
        panels_((n + 15) / 16 * ((k + kBlock - 1) / kBlock) *
                ((format.has_zeros != 0 ? 64 : 32) + (has_nibbles() ? 256 : 512))),
        values_((n + 15) / 16 * 16 * k),
        k_(k),
        extreme_(extreme) {
    uint8_t* next = panels_.data();
    for (int64_t column = 0; column < n; column += 16) {
      for (int64_t row = 0; row < k; row += kBlock) next = add_block(next, row, column);
    }
  }

  bool has_nibbles() const { return format_.type == NNP_WEIGHTS_Q4; }
  nnp_narrow_weights narrow() const { return {format_, panels_.data()}; }
  float at(int64_t row, int64_t column) const { return values_[column * k_ + row]; }

 private:
  int pick(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }

  uint8_t* add_block(uint8_t* to, int64_t first, int64_t column) {
    uint16_t header[2][16] = {};
    const size_t header_bytes = format_.has_zeros != 0 ? 64 : 32;
    const int offset = has_nibbles() ? 8 : 128;
    for (int j = 0; j < 16; ++j) {
      const float scale = static_cast<float>(pick(-70, 70)) / 128 / static_cast<float>(offset);
      const float zero = format_.has_zeros != 0 ? static_cast<float>(pick(-9, 9)) / 2 : 0;
      header[0][j] = nnp_to_f16(scale / format_.unit);
      header[1][j] = nnp_to_f16(zero);
      for (int row = 0; row < kBlock; ++row) {
        int code = extreme_ ? (j % 2 == 0 ? -offset : offset - 1) : pick(-offset, offset - 1);
        if (first + row >= k_) code = 0;
        const int line = (has_nibbles() ? row % 16 : row) / 4;
        to[header_bytes + line * 64 + j * 4 + row % 4] |= (code + offset)
                                                          << (has_nibbles() ? row / 16 * 4 : 0);
        if (first + row < k_)
          values_[(column + j) * k_ + first + row] = (static_cast<float>(code) - zero) * scale;
      }
    }
    std::memcpy(to, header, header_bytes);
    return to + header_bytes + (has_nibbles() ? 256 : 512);
  }

  nnp_packing format_;
  Guarded<uint8_t> panels_;
  std::vector<float> values_;
  int64_t k_;
  bool extreme_;
  std::mt19937 random_{7};
};

class QProduct : public KernelTest {
 protected:
  /// Every kernel of the set for such weights that this CPU can run, and not only its choice.
  static std::vector<const nnp_product_kernel*> kernels_for(const QWeights& b, int64_t rows) {
    const nnp_product_shape shape{rows, 64, 1, 64, 0};
    const auto suits = [&](const nnp_product_kernel& kernel) {
      return kernel.suits == nullptr || kernel.suits(&shape) != 0;
    };
    std::vector<const nnp_product_kernel*> found;
    const nnp_product_kernel* list = kernels().product->list;
    for (const nnp_product_kernel* kernel = list; kernel->name != nullptr; ++kernel) {
      if ((kernel->formats >> b.narrow().format.type & 1) == 0) continue;
      const bool pairs = std::string_view(kernel->name) == "paired q4 dots";
      if (suits(pairs ? named(list, "q dots") : *kernel)) found.push_back(kernel);
    }
    EXPECT_FALSE(found.empty());
    return found;
  }

  static void multiply(const nnp_product_kernel& kernel, const QWeights& b,
                       std::span<const float> a, int64_t depth, int64_t columns,
                       const nnp_epilogue& epilogue) {
    const nnp_narrow_weights narrow = b.narrow();
    const Guarded<float> scratch(kernel.scratch_bytes / sizeof(float), NAN);
    std::vector<const float*> table;
    for (size_t at = 0; at < a.size(); at += depth) table.push_back(&a[at]);
    const nnp_product product{.rows = std::ssize(table),
                              .columns = columns,
                              .runs = 1,
                              .run_length = depth,
                              .a = table.data(),
                              .epilogue = epilogue,
                              .narrow = &narrow,
                              .scratch = scratch.data()};
    kernel.multiply(&product);
  }

  static std::vector<float> plain_product(const nnp_product_kernel& kernel, const QWeights& b,
                                          std::span<const float> a, int64_t depth,
                                          int64_t columns) {
    std::vector<float> y(a.size() / depth * columns);
    multiply(kernel, b, a, depth, columns, {.y = y.data(), .y_stride = columns});
    return y;
  }

  static double dot(const float* row, const QWeights& b, int64_t depth, int64_t column) {
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) sum += double{row[k]} * b.at(k, column);
    return sum;
  }

  /// Terms that rounding to bytes leaves as they are, under a step that differs between blocks.
  void make_roundable(std::span<float> a, int64_t depth, const QWeights& b) {
    const int most = b.has_nibbles() ? 120 : 127;
    for (int64_t at = 0; at < std::ssize(a);) {
      const int64_t count = std::min(kBlock, depth - at % depth);
      const float step = std::ldexp(1.0F, -7 - static_cast<int>(random_() % 4));
      for (int64_t i = 0; i < count; ++i)
        a[at + i] = static_cast<float>(static_cast<int>(random_() % (2 * most + 1)) - most) * step;
      a[at + random_() % count] = static_cast<float>(random_() % 2 == 0 ? most : -most) * step;
      at += count;
    }
  }

  void check(const nnp_packing& format, int64_t rows, int64_t columns, int64_t depth) {
    const QWeights b(format, depth, columns);
    const Guarded<float> a(rows * depth);
    const Guarded<float> bias(padded(columns));
    const Guarded<float> residual(rows * columns);
    const Guarded<float> y(span_of(rows, columns + 3, columns));
    make_roundable(a, depth, b);
    randomise(bias);
    randomise(residual);
    ++variant_;
    const nnp_epilogue epilogue{variant_ % 3 != 0 ? bias.data() : nullptr,
                                variant_ % 7 < 4 ? residual.data() : nullptr,
                                columns,
                                kFusedActivations[variant_ % std::size(kFusedActivations)],
                                y.data(),
                                columns + 3};
    std::vector<double> expected(y.size(), kUntouched);
    for (int64_t i = 0; i < rows * columns; ++i) {
      double sum = dot(&a[i / columns * depth], b, depth, i % columns);
      if (epilogue.bias != nullptr) sum += bias[i % columns];
      if (epilogue.residual != nullptr) sum += residual[i];
      expected[i + i / columns * 3] = activated(epilogue.activation, sum);
    }
    for (const nnp_product_kernel* kernel : kernels_for(b, rows)) {
      std::ranges::fill(y, kUntouched);
      multiply(*kernel, b, a, depth, columns, epilogue);
      for (size_t i = 0; i < y.size(); ++i) {
        ASSERT_NEAR(y[i], expected[i], 2e-6 + 1e-7 * static_cast<double>(depth))
            << kernel->name << ", type " << format.type << ", zeros " << format.has_zeros << ", at "
            << i << " of " << rows << " x " << columns << ", with " << depth << " terms";
      }
    }
  }

 private:
  int variant_ = 0;
};

TEST_P(QProduct, MatchesTheFormulaForEveryTileAndTail) {
  for (const nnp_packing& format : kQFormats) {
    for (const int64_t rows : {1, 2, 3, 5, 18}) {
      for (const int64_t columns : {1, 9, 16, 20, 32, 37, 83}) {
        for (const int64_t depth : {1, 31, 32, 70, 160})
          ASSERT_NO_FATAL_FAILURE(check(format, rows, columns, depth));
      }
    }
  }
}

TEST_P(QProduct, FindsItsBlocksInASumOfSeveralPassesAndHasRoomForTheMostRows) {
  for (const nnp_packing& format : kQFormats) {
    for (const int64_t depth : {2048, 2049, 4200})
      ASSERT_NO_FATAL_FAILURE(check(format, 5, 37, depth));
    ASSERT_NO_FATAL_FAILURE(check(format, NNP_PRODUCT_MOST_ROWS, 2, 2048));
  }
}

TEST_P(QProduct, TheLargestCodesDoNotSaturate) {
  constexpr int64_t kRows = 6;
  for (const nnp_packing& format : kQFormats) {
    const QWeights b(format, kBlock, 16, true);
    // The first three round to the largest byte of Q4, to just past it, and to half of it.
    std::vector<float> a;
    for (const float term : {120.0F, 120.00001F, 60.0F, -120.0F, -120.00001F, -60.0F})
      a.insert(a.end(), kBlock, term);
    for (const nnp_product_kernel* kernel : kernels_for(b, kRows)) {
      const std::vector<float> y = plain_product(*kernel, b, a, kBlock, 16);
      for (int64_t i = 0; i < kRows * 16; ++i)
        ASSERT_NEAR(y[i], dot(&a[i / 16 * kBlock], b, kBlock, i % 16), 5e-3) << kernel->name;
    }
  }
}

TEST_P(QProduct, RoundsEachTermByAtMostHalfAStepOfItsOwnBlock) {
  constexpr int64_t kDepth = 3 * kBlock;
  constexpr int64_t kRows = 5;
  for (const nnp_packing& format : kQFormats) {
    const QWeights b(format, kDepth, 20);
    for (const float size : {0.0F, 1e-28F, 1.0F, 1e30F}) {
      std::vector<float> a(kRows * kDepth);
      const float sizes[] = {size, size / 300, size / 7};
      for (int64_t i = 0; i < kRows * 3; ++i)
        randomise(std::span(a).subspan(i * kBlock, kBlock), -sizes[i % 3], sizes[i % 3]);
      for (const nnp_product_kernel* kernel : kernels_for(b, kRows)) {
        const std::vector<float> y = plain_product(*kernel, b, a, kDepth, 20);
        for (int64_t i = 0; i < kRows * 20; ++i) {
          double bound = 0;
          for (int64_t k = 0; k < kDepth; ++k)
            bound += std::abs(b.at(k, i % 20)) * sizes[k / kBlock] / (b.has_nibbles() ? 120 : 254);
          ASSERT_NEAR(y[i], dot(&a[i / 20 * kDepth], b, kDepth, i % 20), bound) << kernel->name;
        }
      }
    }
  }
}

TEST_P(QProduct, ATermThatIsNotFiniteSpoilsItsRowAndNoOther) {
  constexpr int64_t kDepth = 70;
  constexpr int64_t kRows = 3;
  for (const nnp_packing& format : kQFormats) {
    const QWeights b(format, kDepth, 20);
    for (const nnp_product_kernel* kernel : kernels_for(b, kRows)) {
      std::vector<float> a(kRows * kDepth);
      randomise(a);
      const std::vector<float> clean = plain_product(*kernel, b, a, kDepth, 20);
      for (const float term : {NAN, -NAN, INFINITY, -INFINITY}) {
        for (const int64_t at : {0, 7, 17, 31, 69}) {
          const float old = std::exchange(a[kDepth + at], term);
          const std::vector<float> y = plain_product(*kernel, b, a, kDepth, 20);
          a[kDepth + at] = old;
          for (int64_t i = 0; i < kRows * 20; ++i)
            ASSERT_TRUE(i / 20 == 1 ? !std::isfinite(y[i]) : y[i] == clean[i]) << kernel->name;
        }
      }
    }
  }
}

TEST_P(QProduct, AHugeTermGivesTheProductOrNoNumber) {
  for (const nnp_packing& format : kQFormats) {
    const QWeights b(format, kBlock, 16);
    for (const nnp_product_kernel* kernel : kernels_for(b, 1)) {
      for (const float term : {0x1p110F, 0x1.fp110F, 0x1p111F, 0x1p120F, -FLT_MAX}) {
        std::vector<float> a(kBlock);
        a[5] = term;
        const std::vector<float> y = plain_product(*kernel, b, a, kBlock, 16);
        for (int64_t j = 0; j < 16; ++j) {
          if (std::isnan(y[j]) && b.has_nibbles() && std::abs(term) > 0x1p110F) continue;
          ASSERT_NEAR(y[j] / term, b.at(5, j), 0.02) << kernel->name << ", " << term;
        }
      }
    }
  }
}

TEST_P(QProduct, GivesARowTheSameBitsAmongAnyOthers) {
  constexpr int64_t kDepth = 75;
  constexpr int64_t kColumns = 40;
  std::vector<float> a(19 * kDepth);
  randomise(a);
  for (const nnp_packing& format : kQFormats) {
    const QWeights b(format, kDepth, kColumns);
    for (const nnp_product_kernel* kernel : kernels_for(b, 19)) {
      const std::vector<float> all = plain_product(*kernel, b, a, kDepth, kColumns);
      for (const int64_t rows : {1, 2, 7}) {
        const std::vector<float> last =
            plain_product(*kernel, b, std::span(a).last(rows * kDepth), kDepth, kColumns);
        EXPECT_TRUE(std::ranges::equal(last, std::span(all).last(last.size()))) << kernel->name;
      }
    }
  }
}

TEST_P(QProduct, WidensAnyRangeOfRowsExactly) {
  for (const nnp_packing& format : kQFormats) {
    const QWeights b(format, 70, 16);
    const nnp_narrow_weights narrow = b.narrow();
    for (const auto& [first, count] : {std::pair<int64_t, int64_t>{0, 70}, {3, 1}, {31, 39}}) {
      const Guarded<float> rows(count * 16);
      kernels().product->widen(&narrow, first, count, rows.data());
      for (int64_t i = 0; i < count * 16; ++i) ASSERT_EQ(rows[i], b.at(first + i / 16, i % 16));
    }
  }
}

NNP_TEST_EVERY_SET(QProduct);

}  // namespace
}  // namespace nnplay::test

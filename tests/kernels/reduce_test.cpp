// The reduction, softmax and norm kernels against their formulas in double.
#include "kernels/reduce.h"

#include <cfenv>
#include <cmath>
#include <limits>

#include "tests/kernels/kernel_sets.h"

namespace nnplay::test {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr int64_t kSizes[] = {1, 2, 3, 7, 8, 9, 15, 31, 32, 33, 45, 64, 77, 130};

double reduce_pair(nnp_reduce_op op, double x, double y) {
  if (op == NNP_REDUCE_SUM) return x + y;
  if (op == NNP_REDUCE_PRODUCT) return x * y;
  return op == NNP_REDUCE_MAX ? std::max(x, y) : std::min(x, y);
}

class ReduceKernel : public KernelTest {
 protected:
  static const nnp_reduce_kernels& reduce() { return *kernels().reduce; }

  /// Calls `transform` on rows with gaps between them, and compares each with `formula(row)`.
  template <class Transform, class Formula>
  void check_rows(int64_t count, int64_t length, float centre, double tolerance,
                  Transform transform, Formula formula) {
    const int64_t x_stride = length + 3;
    const int64_t y_stride = length + 1;
    Guarded<float> x((count - 1) * x_stride + length);
    Guarded<float> y((count - 1) * y_stride + length, kUntouched);
    randomise(x, centre - 5, centre + 5);
    transform(nnp_float_rows{x.data(), y.data(), count, length, x_stride, y_stride});
    for (int64_t row = 0; row < count; ++row) {
      const float* values = &x[row * x_stride];
      const std::vector<double> expected = formula(std::vector<double>(values, values + length));
      double scale = 0;
      for (const double value : expected) scale = std::max(scale, std::abs(value));
      for (int64_t i = 0; i < length; ++i) {
        ASSERT_NEAR(y[row * y_stride + i], expected[i], tolerance * scale)
            << count << " rows of " << length << ", at " << row << ", " << i;
      }
      if (row > 0) {
        ASSERT_EQ(y[row * y_stride - 1], kUntouched);
      }
    }
  }
};

TEST_P(ReduceKernel, ReducesAlongRowsAndAcrossColumns) {
  for (const nnp_reduce_op op :
       {NNP_REDUCE_SUM, NNP_REDUCE_PRODUCT, NNP_REDUCE_MAX, NNP_REDUCE_MIN}) {
    for (const int64_t rows : kSizes) {
      for (const int64_t columns : kSizes) {
        const int64_t stride = columns + 2;
        Guarded<float> x((rows - 1) * stride + columns);
        // Of one sign, so that a zero from an idle lane would show.
        const float sign = op == NNP_REDUCE_MAX ? -1 : 1;
        randomise(x, sign - 0.2F, sign + 0.2F);
        for (const bool along : {true, false}) {
          const nnp_reduction reduction = {op, along ? rows : columns, along ? columns : rows,
                                           stride, 3};
          Guarded<float> y(reduction.count);
          (along ? reduce().along : reduce().across)(&reduction, x.data(), y.data());
          for (int64_t j = 0; j < reduction.count; ++j) {
            const auto value = [&](int64_t i) {
              return x[along ? j * stride + i : i * stride + j];
            };
            double total = value(0);
            for (int64_t i = 1; i < reduction.length; ++i) total = reduce_pair(op, total, value(i));
            ASSERT_NEAR(y[j], total / 3, 1e-6 * std::abs(total))
                << "op " << op << " of " << rows << "x" << columns << ", along " << along;
          }
        }
      }
    }
  }
}

TEST_P(ReduceKernel, ALongSumDoesNotDrift) {
  constexpr int64_t kLength = 8'000'003;
  Guarded<float> x(kLength, 0.1F);
  const nnp_reduction mean = {NNP_REDUCE_SUM, 1, kLength, 0, kLength};
  float y = 0;
  reduce().along(&mean, x.data(), &y);
  EXPECT_NEAR(y, 0.1, 2e-7);  // one running float is off by 1e-2
  x[5] = kInfinity;
  reduce().along(&mean, x.data(), &y);
  EXPECT_EQ(y, kInfinity);
}

TEST_P(ReduceKernel, ExtremesKeepANanWhereverItIs) {
  constexpr int64_t kLength = 45;
  for (const nnp_reduce_op op : {NNP_REDUCE_MAX, NNP_REDUCE_MIN}) {
    for (int64_t position = 0; position < kLength; ++position) {
      Guarded<float> x(kLength);
      randomise(x);
      x[position] = kNan;
      const nnp_reduction reduction = {op, 1, kLength, 1, 1};
      for (const auto kernel : {reduce().along, reduce().across}) {
        float y = 0;
        kernel(&reduction, x.data(), &y);
        EXPECT_TRUE(std::isnan(y)) << position;
      }
      EXPECT_EQ(reduce().find_extreme(op, 0, x.data(), kLength), position);
      EXPECT_EQ(reduce().find_extreme(op, 1, x.data(), kLength), position);
    }
  }
}

TEST_P(ReduceKernel, FindsTheFirstAndTheLastOfTiedExtremes) {
  for (const int64_t length : kSizes) {
    for (int trial = 0; trial < 20; ++trial) {
      Guarded<float> x(length);
      for (float& value : x) value = -static_cast<float>(random_() % 5);
      const auto find = [&](nnp_reduce_op op, int last) {
        return reduce().find_extreme(op, last, x.data(), length);
      };
      EXPECT_EQ(find(NNP_REDUCE_MAX, 0), std::max_element(x.begin(), x.end()) - x.begin());
      EXPECT_EQ(find(NNP_REDUCE_MIN, 0), std::min_element(x.begin(), x.end()) - x.begin());
      EXPECT_EQ(find(NNP_REDUCE_MAX, 1), x.rend() - std::max_element(x.rbegin(), x.rend()) - 1);
      EXPECT_EQ(find(NNP_REDUCE_MIN, 1), x.rend() - std::min_element(x.rbegin(), x.rend()) - 1);
    }
  }
}

TEST_P(ReduceKernel, SoftmaxIsStableFarFromZero) {
  for (const int logarithm : {0, 1}) {
    const auto kernel = [&](const nnp_float_rows& rows) { reduce().softmax(&rows, logarithm); };
    const auto formula = [&](std::vector<double> row) {
      const double largest = *std::max_element(row.begin(), row.end());
      double total = 0;
      for (const double value : row) total += std::exp(value - largest);
      for (double& value : row) {
        value =
            logarithm != 0 ? value - largest - std::log(total) : std::exp(value - largest) / total;
      }
      return row;
    };
    for (const float centre : {-1000.0F, 0.0F, 1000.0F}) {
      for (const int64_t length : kSizes) {
        for (const int64_t count : {1, 9, 131}) {
          check_rows(count, length, centre, 2e-6, kernel, formula);
        }
      }
      check_rows(2, 50'001, centre, 2e-6, kernel, formula);
    }
  }
}

TEST_P(ReduceKernel, SoftmaxOfInfinitiesAndNanFollowsTheFormula) {
  for (const int64_t length : {2, 13, 40}) {
    Guarded<float> x(4 * length, -kInfinity);
    x[length + 1] = 3;
    x[2 * length] = kNan;
    x[2 * length + 1] = 3;
    x[3 * length] = kInfinity;
    const nnp_float_rows in_place = {x.data(), x.data(), 4, length, length, length};
    reduce().softmax(&in_place, 0);
    for (int64_t i = 0; i < length; ++i) {
      EXPECT_EQ(x[length + i], i == 1 ? 1 : 0);
      for (const int row : {0, 2, 3}) EXPECT_TRUE(std::isnan(x[row * length + i])) << row;
    }
  }
}

TEST_P(ReduceKernel, SoftmaxGivesDenormalsButComputesNoneForAMask) {
  for (const int64_t length : {2, 13, 40}) {
    for (const float low : {-95.0F, -105.0F, -1e4F, -kInfinity}) {
      Guarded<float> x(length, low);
      x[0] = 0;
      const nnp_float_rows in_place = {x.data(), x.data(), 1, length, length, length};
      const auto expected = static_cast<float>(std::exp(double{low}));
      std::feclearexcept(FE_UNDERFLOW);
      reduce().softmax(&in_place, 0);
      EXPECT_EQ(std::fetestexcept(FE_UNDERFLOW) != 0, expected != 0) << low;
      EXPECT_EQ(x[length - 1], expected) << low;
    }
  }
}

TEST_P(ReduceKernel, NormMakesZerosOfAConstantRow) {
  const nnp_norm norm = {nullptr, nullptr, 1e-12F, 0};
  for (const int64_t length : {3, 45, 768, 1'000'003}) {
    for (const float value : {0.1F, -1234.56F, 3.3e12F}) {
      Guarded<float> x(length, value);
      const nnp_float_rows in_place = {x.data(), x.data(), 1, length, length, length};
      reduce().norm(&in_place, &norm);
      EXPECT_EQ(std::ranges::count(x, 0.0F), length) << value;
    }
  }
}

TEST_P(ReduceKernel, NormTakesEachOptionAndSurvivesALargeMean) {
  for (int options = 0; options < 8; ++options) {
    for (const int64_t length : kSizes) {
      Guarded<float> scale(length);
      Guarded<float> bias(length);
      randomise(scale, 1, 2);
      randomise(bias);
      const nnp_norm norm = {(options & 1) != 0 ? scale.data() : nullptr,
                             (options & 2) != 0 ? bias.data() : nullptr, 0.01F, options / 4};
      const auto kernel = [&](const nnp_float_rows& rows) { reduce().norm(&rows, &norm); };
      const auto formula = [&](std::vector<double> row) {
        double mean = 0;
        double variance = 0;
        for (const double value : row) mean += norm.rms != 0 ? 0 : value / length;
        for (const double value : row) variance += (value - mean) * (value - mean) / length;
        for (int64_t i = 0; i < length; ++i) {
          row[i] = (row[i] - mean) / std::sqrt(variance + norm.epsilon);
          row[i] = row[i] * (norm.scale ? scale[i] : 1) + (norm.bias ? bias[i] : 0);
        }
        return row;
      };
      check_rows(3, length, 0, 1e-5, kernel, formula);
      // The mean of squares less the squared mean would be off by a percent here.
      if (length > 8) check_rows(3, length, 1000, 3e-4, kernel, formula);
    }
  }
}

NNP_TEST_EVERY_SET(ReduceKernel);

}  // namespace
}  // namespace nnplay::test

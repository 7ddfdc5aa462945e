// The Reduce, Prefix, Softmax and Norm steps against their formulas, over random shapes and
// strides.
#include <cmath>

#include "tests/player/strided_step.h"

namespace nnplay::test {
namespace {

using schema::ReduceOp;
using enum ElementType;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

schema::ReduceT reduction(ReduceOp op, uint32_t axes) { return {{}, op, axes}; }

double reduced(ReduceOp op, const std::vector<double>& values) {
  const auto begin = values.begin();
  const auto end = values.end();
  const auto from_end = [&](const auto& found) {
    return static_cast<double>(values.rend() - found - 1);
  };
  switch (op) {
    case ReduceOp::Sum: return std::accumulate(begin, end, 0.0);
    case ReduceOp::Mean: return std::accumulate(begin, end, 0.0) / values.size();
    case ReduceOp::Product: return std::accumulate(begin, end, 1.0, std::multiplies());
    case ReduceOp::Max: return *std::max_element(begin, end);
    case ReduceOp::Min: return *std::min_element(begin, end);
    case ReduceOp::ArgMax: return std::max_element(begin, end) - begin;
    case ReduceOp::ArgMin: return std::min_element(begin, end) - begin;
    case ReduceOp::ArgMaxLast: return from_end(std::max_element(values.rbegin(), values.rend()));
    default: return from_end(std::min_element(values.rbegin(), values.rend()));
  }
}

class ReduceSteps : public StridedStepTest {
 protected:
  void check_reduction(ReduceOp op, uint32_t axes, const Strided& x, double tolerance) {
    Extents kept = x.shape();
    Extents window = x.shape();
    for (size_t axis = 0; axis < kept.size(); ++axis) (axes >> axis & 1 ? kept : window)[axis] = 1;
    const Strided y = scrambled(op >= ReduceOp::ArgMax ? I64 : x.tensor().type, kept);
    run(reduction(op, axes), {{x}, y});
    for_each_index(kept, [&](const Extents& index) {
      std::vector<double> values;
      Extents at = index;
      for_each_index(window, [&](const Extents& offset) {
        for (size_t axis = 0; axis < at.size(); ++axis) at[axis] = index[axis] + offset[axis];
        values.push_back(x.get(at));
      });
      if (values.empty() || HasFailure()) return;
      double expected = reduced(op, values);
      if (!is_float(y.tensor().type)) expected = std::trunc(expected);
      EXPECT_NEAR(y.get(index), expected, tolerance * std::abs(expected))
          << EnumNameReduceOp(op) << " over " << axes << " of "
          << testing::PrintToString(x.shape());
    });
  }

  /// Compares each row of y with `formula(row of x)`.
  template <class Formula>
  static void check_rows(const Strided& x, const Strided& y, double tolerance, Formula formula) {
    Extents starts = x.shape();
    starts.back() = std::min<int64_t>(starts.back(), 1);
    for_each_index(starts, [&](Extents index) {
      std::vector<double> row(x.shape().back());
      int64_t& i = index.back();
      for (i = 0; i < row.size(); ++i) row[i] = x.get(index);
      formula(row);
      for (i = 0; i < row.size() && !HasFailure(); ++i) {
        EXPECT_NEAR(y.get(index), row[i], tolerance) << testing::PrintToString(x.shape());
      }
    });
  }

  /// The first is large enough to be split over threads, in the middle of an axis.
  Extents rows_shape(int trial) {
    return trial == 0 ? Extents{7, 101, 67} : random_shape(between(1, 4));
  }
};

TEST_P(ReduceSteps, ReducesAnyAxesOfAnyLayout) {
  for (int trial = 0; trial < 1000; ++trial) {
    const auto op = static_cast<ReduceOp>(trial % 9);
    const ElementType type = any_of({F32, F32, F32, F32, F64, I32, I64, U64});
    const int64_t rank = between(op >= ReduceOp::ArgMax ? 1 : 0, 4);
    const uint32_t axes =
        op >= ReduceOp::ArgMax ? 1 << between(0, rank - 1) : between(0, (1 << rank) - 1);
    const Strided x = scrambled(type, random_shape(rank), kMayRepeat);
    x.fill([&]() -> double {
      if (op != ReduceOp::Product) return between(type == U64 ? 0 : -9, 9);
      return is_float(type) ? 1 + real() / 100 : type == U64 || one_in(2) ? 1 : -1;
    });
    check_reduction(op, axes, x, op == ReduceOp::Product ? 1e-4 : 1e-7);
  }
}

TEST_P(ReduceSteps, LargeSumsAreAccurateAndTheSameOnAnyThreads) {
  const std::pair<Extents, uint32_t> cases[] = {
      {{200'003}, 0b1},  {{2, 70'001}, 0b10}, {{30'001, 5}, 0b1},
      {{301, 515}, 0b1}, {{515, 301}, 0b10},  {{700, 9, 21}, 0b101},
  };
  for (const auto& [shape, axes] : cases) {
    const Strided x(F32, shape);
    x.fill([&] { return 2 + real(); });
    check_reduction(ReduceOp::Mean, axes, x, 2e-6);
  }
  const Strided integers(I32, {50'001, 3});
  integers.fill([&] { return between(-100'000, -1); });
  check_reduction(ReduceOp::Max, 0b1, integers, 0);
}

TEST_P(ReduceSteps, ReducingNothingGivesTheIdentity) {
  const auto of_nothing = [&](ReduceOp op, ElementType type) {
    const Strided y(op >= ReduceOp::ArgMax ? I64 : type, {2, 1});
    run(reduction(op, 0b10), {{Strided(type, {2, 0})}, y});
    return y.get({1, 0});
  };
  EXPECT_EQ(of_nothing(ReduceOp::Sum, F32), 0);
  EXPECT_TRUE(std::isnan(of_nothing(ReduceOp::Mean, F32)));
  EXPECT_EQ(of_nothing(ReduceOp::Mean, I32), 0);
  EXPECT_EQ(of_nothing(ReduceOp::Product, I64), 1);
  EXPECT_EQ(of_nothing(ReduceOp::Max, F32), -kInfinity);
  EXPECT_EQ(of_nothing(ReduceOp::Min, F64), kInfinity);
  EXPECT_EQ(of_nothing(ReduceOp::Max, I32), INT32_MIN);
  EXPECT_EQ(of_nothing(ReduceOp::ArgMax, F32), 0);
  EXPECT_EQ(of_nothing(ReduceOp::ArgMinLast, I64), 0);
}

TEST_P(ReduceSteps, NanWinsAnExtremeInEveryLayout) {
  for (int trial = 0; trial < 40; ++trial) {
    const Strided x = scrambled(any_of({F32, F32, F64}), {300, 3});
    x.fill([&] { return real(); });
    const int64_t position = between(0, 299);
    x.set({position, 1}, NAN);
    const Strided y(x.tensor().type, {1, 3});
    run(reduction(any_of({ReduceOp::Max, ReduceOp::Min}), 0b1), {{x}, y});
    EXPECT_TRUE(std::isnan(y.get({0, 1})));
    EXPECT_FALSE(std::isnan(y.get({0, 2})));
    const Strided found(I64, {1, 3});
    run(reduction(any_of({ReduceOp::ArgMax, ReduceOp::ArgMinLast}), 0b1), {{x}, found});
    EXPECT_EQ(found.get({0, 1}), position);
  }
}

TEST_P(ReduceSteps, IntegerSumsKeepEveryBitAndWrap) {
  const Strided x(I64, {2});
  const Strided y(I64, {1});
  x.at<int64_t>({0}) = INT64_MAX;
  x.at<int64_t>({1}) = 2;
  run(reduction(ReduceOp::Sum, 0b1), {{x}, y});
  EXPECT_EQ(y.at<int64_t>({0}), INT64_MIN + 1);
}

TEST_P(ReduceSteps, PrefixRunsAlongTheLastAxis) {
  for (int trial = 0; trial < 300; ++trial) {
    const schema::PrefixT prefix = {{}, any_of({ReduceOp::Sum, ReduceOp::Product}), one_in(2)};
    const bool sums = prefix.op == ReduceOp::Sum;
    const ElementType type = any_of({F32, F64, I32, I64, U64});
    const Extents shape = trial == 1 ? Extents{150, 9} : rows_shape(trial);
    const Strided x =
        trial == 1 ? Strided(type, shape, {1, 150}) : scrambled(type, shape, kMayRepeat);
    const Strided y = scrambled(type, shape);
    x.fill([&] { return sums ? between(0, 9) : one_in(8) && shape.back() < 30 ? 2 : 1; });
    run(prefix, {{x}, y});
    check_rows(x, y, 0, [&](std::vector<double>& row) {
      double total = sums ? 0 : 1;
      for (double& value : row) {
        const double before = total;
        total = sums ? total + value : total * value;
        value = prefix.exclusive ? before : total;
      }
    });
  }
}

TEST_P(ReduceSteps, SoftmaxReachesEveryRow) {
  for (int trial = 0; trial < 100; ++trial) {
    const schema::SoftmaxT softmax = {{}, one_in(2)};
    const Extents shape = trial == 1 ? Extents{3, 5001, 2} : rows_shape(trial);
    const Strided x = scrambled(F32, shape, kMayRepeat | kLastIsContiguous);
    const Strided y = scrambled(F32, shape, kLastIsContiguous);
    x.fill([&] { return real(); });
    run(softmax, {{x}, y});
    check_rows(x, y, 2e-6, [&](std::vector<double>& row) {
      double total = 0;
      for (const double value : row) total += std::exp(value);
      for (double& value : row) {
        value = softmax.logarithm ? value - std::log(total) : std::exp(value) / total;
      }
    });
  }
}

TEST_P(ReduceSteps, NormReachesEveryRow) {
  for (int trial = 0; trial < 100; ++trial) {
    const schema::NormT norm = {{}, 0.1F, one_in(2)};
    const Strided x = scrambled(F32, rows_shape(trial), kMayRepeat | kLastIsContiguous);
    const Strided y = scrambled(F32, x.shape(), kLastIsContiguous);
    const Strided scale(F32, {x.shape().back()});
    const Strided bias(F32, {x.shape().back()});
    for (const Strided& operand : {x, scale, bias}) operand.fill([&] { return real(); });
    const bool scales = one_in(2);
    const bool shifts = one_in(2);
    run(norm, {{x, scales ? scale : Strided(), shifts ? bias : Strided()}, y});
    check_rows(x, y, 2e-6, [&](std::vector<double>& row) {
      const double mean = norm.rms ? 0 : reduced(ReduceOp::Mean, row);
      double variance = 0;
      for (const double value : row) variance += (value - mean) * (value - mean) / row.size();
      for (int64_t i = 0; i < row.size(); ++i) {
        row[i] = (row[i] - mean) / std::sqrt(variance + norm.epsilon);
        row[i] = row[i] * (scales ? scale.get({i}) : 1) + (shifts ? bias.get({i}) : 0);
      }
    });
  }
}

TEST_P(ReduceSteps, OperandsThatDisagreeAreRejected) {
  const Strided x(F32, {2, 3});
  const Strided column(F32, {2, 1});
  EXPECT_FALSE(rejects(reduction(ReduceOp::Sum, 0b10), {{x}, column}));
  EXPECT_TRUE(rejects(reduction(ReduceOp::Sum, 0b01), {{x}, column}));
  EXPECT_TRUE(rejects(reduction(ReduceOp::Sum, 0b110), {{x}, column}));
  EXPECT_TRUE(rejects(reduction(ReduceOp::ArgMax, 0b10), {{x}, column}));
  EXPECT_TRUE(rejects(reduction(ReduceOp::ArgMax, 0b11), {{x}, Strided(I64, {1, 1})}));
  EXPECT_TRUE(rejects(reduction(ReduceOp::Sum, 0b1), {{Strided(I8, {2})}, Strided(I8, {1})}));
  EXPECT_TRUE(rejects(reduction(static_cast<ReduceOp>(99), 0b10), {{x}, column}));
  EXPECT_TRUE(rejects(schema::PrefixT{{}, ReduceOp::Max}, {{x}, x}));
  EXPECT_TRUE(rejects(schema::PrefixT{}, {{x}, column}));
  EXPECT_TRUE(rejects(schema::SoftmaxT{}, {{Strided(F32, {})}, Strided(F32, {})}));
  EXPECT_TRUE(rejects(schema::SoftmaxT{}, {{Strided(F32, {2, 3}, {1, 0})}, x}));
  EXPECT_TRUE(rejects(schema::NormT{}, {{x, Strided(F32, {2})}, x}));
  EXPECT_TRUE(rejects(schema::NormT{}, {{x, Strided(), Strided(F32, {3}, {0})}, x}));
}

NNP_TEST_EVERY_SET(ReduceSteps);

}  // namespace
}  // namespace nnplay::test

// The cell and attention kernels against their formulas in double, at lengths around a vector's.
#include "kernels/sequence.h"

#include <cmath>

#include "kernels/portable/conversions.h"
#include "tests/kernels/kernel_sets.h"

namespace nnplay::test {
namespace {

constexpr int64_t kLengths[] = {1, 7, 8, 13, 32, 109};

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

class Sequence : public KernelTest {
 protected:
  void check_cell(nnp_cell_kind kind, int64_t gates, int64_t n) {
    Guarded<float> x(gates * n), s(gates * n), h(n), c(n), y(n);
    for (const auto* values : {&x, &s, &h, &c}) randomise(*values, -4, 4);
    const std::vector<float> old_h(h.begin(), h.end()), old_c(c.begin(), c.end());
    const nnp_cell cell{kind, n, {NNP_GATE_SIGMOID}, {NNP_GATE_TANH}, {NNP_GATE_TANH}};
    const nnp_cell_state state{x.data(), s.data(), h.data(), c.data(), y.data()};
    kernels().sequence->find_cell(&cell).update(&cell, &state);

    for (int64_t j = 0; j < n; ++j) {
      const auto gate = [&](int i) { return double{x[i * n + j]} + s[i * n + j]; };
      if (kind == NNP_CELL_LSTM) {
        const double next = sigmoid(gate(2)) * old_c[j] + sigmoid(gate(0)) * std::tanh(gate(3));
        EXPECT_NEAR(c[j], next, 3e-6);
        EXPECT_NEAR(h[j], sigmoid(gate(1)) * std::tanh(next), 3e-6);
      } else {
        const double fresh = std::tanh(x[2 * n + j] + sigmoid(gate(1)) * s[2 * n + j]);
        EXPECT_NEAR(h[j], std::lerp(fresh, double{old_h[j]}, sigmoid(gate(0))), 3e-6);
      }
      EXPECT_EQ(y[j], h[j]);
    }
  }
};

TEST_P(Sequence, CellsFollowTheirFormulas) {
  for (const int64_t n : kLengths) {
    check_cell(NNP_CELL_GRU, 3, n);
    check_cell(NNP_CELL_LSTM, 4, n);
  }
}

TEST_P(Sequence, WeighsScoresWithEitherMaskOrBoth) {
  for (const int64_t n : kLengths) {
    for (int masks = 0; masks < 4; ++masks) {
      Guarded<float> values(n), mask(n);
      Guarded<uint8_t> keep(n);
      randomise(values, -9, 9);
      randomise(mask);
      const nnp_scores scores{values.data(),
                              n,
                              -0.5F,
                              masks % 2 == 1 ? mask.data() : nullptr,
                              masks >= 2 ? keep.data() : nullptr,
                              -1};
      std::vector<double> expected(n);
      for (int64_t j = 0; j < n; ++j) {
        keep[j] = random_() % 2;
        expected[j] = scores.keep == nullptr || keep[j] != 0 ? -0.5 * values[j] : -1;
        if (scores.mask != nullptr) expected[j] += mask[j];
      }
      const double largest = *std::max_element(expected.begin(), expected.end());
      const nnp_weighing weighing = kernels().sequence->weigh(&scores);
      double total = 0;
      for (int64_t j = 0; j < n; ++j) {
        total += std::exp(expected[j] - largest);
        EXPECT_NEAR(values[j], std::exp(expected[j] - largest), 1e-6);
      }
      EXPECT_NEAR(weighing.largest, largest, 1e-6);
      EXPECT_NEAR(weighing.total, total, 1e-5 * total);
    }
  }
}

TEST_P(Sequence, TheWeightOfManyScoresDoesNotDrift) {
  constexpr int64_t kLength = 2'000'003;
  Guarded<float> values(kLength, -1);
  values[0] = 0;
  const nnp_scores scores{values.data(), kLength, 1};
  const float total = kernels().sequence->weigh(&scores).total;
  EXPECT_NEAR(total / (1 + (kLength - 1) * std::exp(-1.0)), 1, 3e-6);
}

TEST_P(Sequence, MultipliesByAMatrixThatLiesEitherWay) {
  for (const int64_t rows : kLengths) {
    for (const int64_t columns : kLengths) {
      Guarded<float> x(rows), values(rows * columns), y(columns);
      randomise(x);
      randomise(values);
      for (const nnp_matrix matrix : {nnp_matrix{values.data(), rows, columns, columns, 1},
                                      nnp_matrix{values.data(), rows, columns, 1, rows}}) {
        kernels().sequence->times_matrix(x.data(), &matrix, y.data());
        for (int64_t j = 0; j < columns; ++j) {
          double sum = 0;
          for (int64_t i = 0; i < rows; ++i) {
            sum += double{x[i]} * values[i * matrix.row_stride + j * matrix.column_stride];
          }
          ASSERT_NEAR(y[j], sum, 1e-5);
        }
      }
    }
  }
}

/// Rows that float16 holds exactly, with NaN between them, in memory that ends with the last.
class Cache {
 public:
  Cache(bool halves, int64_t count, int64_t length, std::mt19937& random)
      : floats_(count > 0 ? (count - 1) * (length + 5) + length : 0, NAN),
        halves_(floats_.size()),
        rows_{.first = halves ? static_cast<void*>(halves_.data()) : floats_.data(),
              .halves = halves ? 1 : 0,
              .count = count,
              .length = length,
              .stride = length + 5,
              // Only a hint, so it may be anywhere.
              .upcoming = reinterpret_cast<const char*>(floats_.data() + floats_.size()),
              .upcoming_step = count % 2 * 100} {
    for (int64_t i = 0; i < std::ssize(floats_); ++i) {
      if (i % rows_.stride < length) floats_[i] = static_cast<float>(random() % 2048) / 1024 - 1;
      halves_[i] = nnp_to_f16(floats_[i]);
    }
  }

  const nnp_cache_rows* rows() const { return &rows_; }
  double at(int64_t row, int64_t column) const { return floats_[row * rows_.stride + column]; }

 private:
  Guarded<float> floats_;
  Guarded<uint16_t> halves_;
  nnp_cache_rows rows_;
};

TEST_P(Sequence, ScoresAndSumsTheRowsOfACacheOfEitherType) {
  for (const bool halves : {false, true}) {
    for (const int64_t count : {0, 1, 2, 3, 5, 16, 17, 35}) {
      for (const int64_t length : {0, 1, 4, 7, 8, 16, 24, 64, 80, 144, 259, 528}) {
        SCOPED_TRACE(testing::Message() << count << " x " << length << ", halves " << halves);
        const Cache cache(halves, count, length, random_);
        Guarded<float> query(length), weights(count), scores(count, NAN), y(length, 2);
        randomise(query);
        randomise(weights);
        kernels().sequence->score_keys(query.data(), cache.rows(), scores.data());
        kernels().sequence->sum_values(weights.data(), cache.rows(), y.data());
        std::vector<double> sums(length, 2);
        for (int64_t i = 0; i < count; ++i) {
          double score = 0;
          for (int64_t j = 0; j < length; ++j) {
            score += query[j] * cache.at(i, j);
            sums[j] += weights[i] * cache.at(i, j);
          }
          ASSERT_NEAR(scores[i], score, 2e-5);
        }
        for (int64_t j = 0; j < length; ++j) ASSERT_NEAR(y[j], sums[j], 1e-5);
      }
    }
  }
}

NNP_TEST_EVERY_SET(Sequence);

}  // namespace
}  // namespace nnplay::test

// The Pool step against its formula, over random windows, paddings and strides.
#include <cmath>

#include "tests/player/strided_step.h"

namespace nnplay::test {
namespace {

using schema::PoolOp;
using enum ElementType;

/// `padding` is before d, h and w, then after them.
double pooled(const schema::PoolT& pool, const Extents& padding, const Strided& x,
              const Extents& output) {
  double largest = -std::numeric_limits<double>::infinity();
  double sum = 0;
  int on_input = 0;
  int on_padded = 0;
  Extents at = output;
  const Extents taps = {pool.window[0].taps(), pool.window[1].taps(), pool.window[2].taps()};
  for_each_index(taps, [&](const Extents& tap) {
    bool inside = true;
    bool padded = true;
    for (int i = 0; i < 3; ++i) {
      const schema::WindowAxis& axis = pool.window[i];
      at[1 + i] = output[1 + i] * axis.stride() + tap[i] * axis.dilation() - padding[i];
      inside = inside && at[1 + i] >= 0 && at[1 + i] < x.shape()[1 + i];
      padded = padded && at[1 + i] < x.shape()[1 + i] + padding[3 + i];
    }
    on_padded += padded;
    if (!inside) return;
    ++on_input;
    sum += x.get(at);
    largest = std::max(largest, x.get(at));
  });
  if (pool.op == PoolOp::Max) return largest;
  if (pool.op == PoolOp::Sum || on_input == 0) return sum;
  return sum / (pool.op == PoolOp::Average ? on_input : on_padded);
}

schema::PoolT pooling(PoolOp op, std::vector<schema::WindowAxis> window) {
  schema::PoolT pool;
  pool.op = op;
  pool.window = std::move(window);
  return pool;
}

class PoolStep : public StridedStepTest {
 protected:
  void check(const schema::PoolT& pool, const Extents& padding, const Extents& shape,
             bool overhangs) {
    Extents pooled_shape = shape;
    for (int i = 0; i < 3; ++i) {
      const schema::WindowAxis& axis = pool.window[i];
      const int64_t room = shape[1 + i] + padding[i] + padding[3 + i] - 1 -
                           (axis.taps() - 1) * axis.dilation() +
                           (overhangs ? axis.stride() - 1 : 0);
      pooled_shape[1 + i] = room < 0 ? 0 : room / axis.stride() + 1;
    }
    const bool dense = one_in(2);
    const Strided x =
        dense ? Strided(F32, shape) : scrambled(F32, shape, kLastIsContiguous | kMayRepeat);
    const Strided y =
        dense ? Strided(F32, pooled_shape) : scrambled(F32, pooled_shape, kLastIsContiguous);
    x.fill([&] { return real() - 1; });  // negative, so that padding with zeros would show
    run(pool, {{x}, y, padding});
    for_each_index(pooled_shape, [&](const Extents& index) {
      if (HasFailure()) return;
      const double expected = pooled(pool, padding, x, index);
      if (pool.op == PoolOp::Max) {
        EXPECT_EQ(y.get(index), expected) << testing::PrintToString(shape);
      } else {
        EXPECT_NEAR(y.get(index), expected, 1e-6 * -expected) << testing::PrintToString(shape);
      }
    });
  }
};

TEST_P(PoolStep, PoolsAnyWindowInOneToThreeDimensions) {
  for (int trial = 0; trial < 300; ++trial) {
    schema::PoolT pool = pooling(static_cast<PoolOp>(trial % 4), {{1, 1, 1}, {1, 1, 1}, {1, 1, 1}});
    Extents padding(6);
    Extents shape = {between(1, 2), 1, 1, 1, any_of<int64_t>({1, 1, 3, 9})};
    for (int64_t i = between(0, 2); i < 3; ++i) {
      pool.window[i] = schema::WindowAxis(between(1, 3), between(1, 3), one_in(4) ? 2 : 1);
      padding[i] = between(one_in(10) ? -1 : 0, 2);
      padding[3 + i] = between(0, 2);
      shape[1 + i] = between(one_in(10) ? 0 : 1, 3 + 3 * i);
    }
    check(pool, padding, shape, one_in(2));
  }
}

TEST_P(PoolStep, ThreadsMayCutRowsAnywhere) {
  check(pooling(PoolOp::Average, {{1, 1, 1}, {3, 1, 1}, {3, 1, 1}}), {0, 1, 1, 0, 1, 1},
        {1, 1, 23, 37, 43}, false);
  check(pooling(PoolOp::Max, {{1, 1, 1}, {1, 1, 1}, {11, 1, 1}}), {0, 0, 5, 0, 0, 5},
        {1, 1, 1, 5001, 5}, false);
}

TEST_P(PoolStep, WindowsAndOperandsThatCannotWorkAreRejected) {
  const auto pool = [](schema::WindowAxis last) {
    return pooling(PoolOp::Max, {{1, 1, 1}, {1, 1, 1}, last});
  };
  const Strided x(F32, {1, 1, 1, 4, 3});
  const Extents none(6);
  EXPECT_FALSE(rejects(pool({1, 1, 1}), {{x}, x, none}));
  EXPECT_TRUE(rejects(pool({0, 1, 1}), {{x}, x, none}));
  EXPECT_TRUE(rejects(pool({1, 0, 1}), {{x}, x, none}));
  EXPECT_TRUE(rejects(pool({1, 1, -1}), {{x}, x, none}));
  EXPECT_TRUE(rejects(pool({INT32_MAX, 1, INT32_MAX}), {{x}, x, none}));
  EXPECT_TRUE(rejects(pooling(PoolOp::Max, {{1, 1, 1}}), {{x}, x, none}));
  EXPECT_TRUE(rejects(pool({1, 1, 1}), {{x}, x, {0, 0, INT64_MIN, 0, 0, 0}}));
  EXPECT_TRUE(rejects(pool({1, 1, 1}), {{x}, Strided(F32, {1, 1, 1, 4, 4}), none}));
  EXPECT_TRUE(rejects(pool({1, 1, 1}), {{Strided(F32, x.shape(), {0, 0, 0, 1, 4})}, x, none}));
}

NNP_TEST_EVERY_SET(PoolStep);

}  // namespace
}  // namespace nnplay::test

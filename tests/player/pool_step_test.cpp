// The Pool step against its formula, over random windows, paddings and strides.
#include <cmath>

#include "tests/player/strided_step.h"

namespace nnplay::test {
namespace {

using schema::PoolOp;
using enum ElementType;

/// Bytes are averaged with the roundings that the schema gives.
double averaged_bytes(const schema::PoolT& pool, double sum, int taps, int divisor) {
  const float mean = static_cast<float>(sum - static_cast<double>(taps) * pool.x->zero()) *
                     pool.x->scale() / static_cast<float>(divisor);
  if (!pool.y) return mean;
  return std::clamp<double>(std::nearbyint(mean / pool.y->scale()) + pool.y->zero(), 0, 255);
}

/// `padding` is before d, h and w, then after them.
double pooled(const schema::PoolT& pool, const Extents& padding, const Strided& x,
              const Extents& output) {
  const bool bytes = x.tensor().type == U8;
  double largest = bytes ? 0 : -std::numeric_limits<double>::infinity();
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
  const int divisor = pool.op == PoolOp::Sum || on_input == 0 ? 1
                      : pool.op == PoolOp::Average            ? on_input
                                                              : on_padded;
  return bytes ? averaged_bytes(pool, sum, on_input, divisor) : sum / divisor;
}

schema::PoolT pooling(PoolOp op, std::vector<schema::WindowAxis> window) {
  schema::PoolT pool;
  pool.op = op;
  pool.window = std::move(window);
  return pool;
}

std::unique_ptr<schema::QuantParams> quant_params(float scale, uint8_t zero) {
  return std::make_unique<schema::QuantParams>(scale, zero);
}

class PoolStep : public StridedStepTest {
 protected:
  void check(const schema::PoolT& pool, const Extents& padding, const Extents& shape,
             bool overhangs, ElementType from = F32, ElementType to = F32) {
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
        dense ? Strided(from, shape) : scrambled(from, shape, kLastIsContiguous | kMayRepeat);
    const Strided y =
        dense ? Strided(to, pooled_shape) : scrambled(to, pooled_shape, kLastIsContiguous);
    // Floats are negative, so that padding with zeros would show.
    x.fill(
        [&] { return from == U8 ? std::clamp<int64_t>(between(-20, 275), 0, 255) : real() - 1; });
    run(pool, {{x}, y, padding});
    for_each_index(pooled_shape, [&](const Extents& index) {
      if (HasFailure()) return;
      const double expected = pooled(pool, padding, x, index);
      if (pool.op == PoolOp::Max || from == U8) {
        EXPECT_EQ(y.get(index), expected) << testing::PrintToString(shape);
      } else {
        EXPECT_NEAR(y.get(index), expected, 1e-6 * -expected) << testing::PrintToString(shape);
      }
    });
  }

  void check_random_window(schema::PoolT& pool, int64_t channels, ElementType from,
                           ElementType to) {
    Extents padding(6);
    Extents shape = {between(1, 2), 1, 1, 1, channels};
    for (int64_t i = between(0, 2); i < 3; ++i) {
      pool.window[i] = schema::WindowAxis(between(1, 3), between(1, 3), one_in(4) ? 2 : 1);
      padding[i] = between(one_in(10) ? -1 : 0, 2);
      padding[3 + i] = between(0, 2);
      shape[1 + i] = between(one_in(10) ? 0 : 1, 3 + 3 * i);
    }
    check(pool, padding, shape, one_in(2), from, to);
  }
};

TEST_P(PoolStep, PoolsAnyWindowInOneToThreeDimensions) {
  for (int trial = 0; trial < 300; ++trial) {
    schema::PoolT pool = pooling(static_cast<PoolOp>(trial % 4), {{1, 1, 1}, {1, 1, 1}, {1, 1, 1}});
    check_random_window(pool, any_of<int64_t>({1, 1, 3, 9}), F32, F32);
  }
}

TEST_P(PoolStep, PoolsBytesToTheBit) {
  for (int trial = 0; trial < 120; ++trial) {
    schema::PoolT pool = pooling(static_cast<PoolOp>(trial % 4), {{1, 1, 1}, {1, 1, 1}, {1, 1, 1}});
    const bool to_bytes = pool.op == PoolOp::Max || one_in(2);
    // Scales of 0.5 and 1 make ties, and a small one saturates.
    pool.x = quant_params(any_of({0.5F, 0.0371F}), any_of<uint8_t>({0, 77, 255}));
    if (to_bytes) pool.y = quant_params(any_of({1.0F, 0.0213F}), any_of<uint8_t>({0, 131, 255}));
    check_random_window(pool, any_of<int64_t>({1, 5, 9, 19, 35}), U8, to_bytes ? U8 : F32);
  }
  for (const int side : {2, 3}) {
    for (const int64_t channels : {3, 12, 70}) {
      check(pooling(PoolOp::Max, {{1, 1, 1}, {side, 2, 1}, {side, 2, 1}}), {0, 1, 1, 0, 1, 1},
            {1, 1, 7, 8, channels}, false, U8, U8);
    }
  }
}

TEST_P(PoolStep, ASumOfBytesMayPass32Bits) {
  constexpr int kSide = 3000;
  schema::PoolT pool = pooling(PoolOp::Average, {{1, 1, 1}, {kSide, 1, 1}, {kSide, 1, 1}});
  pool.x = quant_params(1, 0);
  const Strided x(U8, {1, 1, kSide, kSide, 8}, {0, 0, 0, 0, 1});
  std::ranges::fill(x.memory(), std::byte{255});
  const Strided y(F32, {1, 1, 1, 1, 8});
  run_on_threads(pool, {{x}, y, Extents(6)});
  EXPECT_FLOAT_EQ(y.at<float>({0, 0, 0, 0, 7}), 255);
}

TEST_P(PoolStep, TypesAndQuantParamsThatCannotWorkAreRejected) {
  const auto refuses = [](PoolOp op, ElementType x, ElementType y, float x_scale, bool y_coded) {
    schema::PoolT pool = pooling(op, {{1, 1, 1}, {1, 1, 1}, {1, 1, 1}});
    pool.x = quant_params(x_scale, 0);
    if (y_coded) pool.y = quant_params(1, 0);
    return rejects(pool, {{Strided(x, {1, 1, 1, 4, 3})}, Strided(y, {1, 1, 1, 4, 3}), Extents(6)});
  };
  EXPECT_FALSE(refuses(PoolOp::Average, U8, U8, 1, true));
  EXPECT_TRUE(refuses(PoolOp::Average, U8, U8, 1, false));
  EXPECT_TRUE(refuses(PoolOp::Average, U8, F32, NAN, false));
  EXPECT_TRUE(refuses(PoolOp::Average, F32, U8, 1, true));
  EXPECT_TRUE(refuses(PoolOp::Max, U8, F32, 1, true));
  EXPECT_TRUE(refuses(PoolOp::Max, I8, I8, 1, true));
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

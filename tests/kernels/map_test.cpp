// The element-wise kernels against plain formulas: every function, lane and cast.
#include "kernels/map.h"

#include <array>
#include <cfenv>

#include "tests/kernels/kernel_sets.h"
#include "tests/kernels/map_reference.h"

namespace nnplay::test {
namespace {

using Numbers = std::vector<Number>;

struct Function {
  nnp_function code;
  const char* name;
};

#define NNP_ROW(name, number) {NNP_##name, #name},
constexpr Function kFunctions[] = {NNP_FUNCTIONS(NNP_ROW)};
constexpr nnp_element kLanes[] = {NNP_ElementF32, NNP_ElementF64, NNP_ElementI32, NNP_ElementI64,
                                  NNP_ElementU64};
constexpr float kAlpha = 0.25f;
constexpr float kBeta = 0.5f;

bool is_comparison(nnp_function function) {
  return function >= NNP_Equal && function <= NNP_LessEqual;
}

bool exists(nnp_function function, const Format& lane) {
  if (lane.fraction != 0) return function < NNP_And || function > NNP_ShiftRight;
  return function < NNP_Floor || function > NNP_Dequantize;
}

/// Limits, ties, the edges of each type, and values that round twice if a cast takes two steps.
Numbers special_values(const Format& format) {
  Numbers values;
  for (const Number size : {0.0L,
                            1e-42L,
                            1e-30L,
                            0x1p-25L,
                            3e-6L,
                            0.5L,
                            1.0L,
                            1 + 0x1p-11L,
                            1 + 0x1p-11L + 0x1p-40L,
                            1.5L,
                            2.0L,
                            2.5L,
                            3.0L,
                            7.0L,
                            31.0L,
                            32.0L,
                            63.0L,
                            64.0L,
                            88.7L,
                            88.8L,
                            95.0L,
                            103.5L,
                            104.5L,
                            355.0L,
                            127.0L,
                            128.0L,
                            255.0L,
                            256.0L,
                            65519.0L,
                            65520.0L,
                            1e6L,
                            0x1p30L + 0x1p22L + 1,
                            0x1p31L - 1,
                            0x1p31L,
                            0x1p32L,
                            0x1p63L - 1,
                            0x1p63L,
                            0x1p64L,
                            3e38L,
                            kInfinity,
                            kNan}) {
    values.push_back(cast(format, size, true));
    values.push_back(cast(format, -size, true));
  }
  return values;
}

/// The error allowed: none where the arithmetic is exact or correctly rounded.
Number tolerance(nnp_function function, const Format& lane, Number x, Number expected) {
  const Number epsilon = std::ldexp(Number{1}, -lane.fraction);
  // The spacing of the denormals.
  const Number floor = lane.size == 4 ? 0x1p-149L : 0x1p-1074L;
  const Number size = std::abs(expected);
  if (lane.fraction == 0 || std::isinf(expected)) return 0;
  switch (function) {
    // Their formulas subtract nearly equal numbers.
    case NNP_Gelu:
    case NNP_GeluTanh:
    case NNP_HardSwish: return 3 * epsilon * std::abs(x) + floor;
    case NNP_Affine:
    case NNP_HardSigmoid: return epsilon * std::max<Number>(size, kBeta);
    case NNP_Silu: return 4 * epsilon * size + floor * std::max<Number>(1, std::abs(x));
    case NNP_Dequantize:
    case NNP_Add:
    case NNP_Sub:
    case NNP_Mul:
    case NNP_Div:
    case NNP_Mod:
    case NNP_Sqrt:
    case NNP_Reciprocal:
    case NNP_PRelu: return lane.size == 4 ? 0 : epsilon * size;  // the reference rounds twice
    case NNP_Pow: return epsilon * size + floor;
    default:
      return function >= NNP_Exp && function <= NNP_Softplus ? 4 * epsilon * size + floor : 0;
  }
}

class MapKernels : public KernelTest {
 protected:
  /// Runs one row of operands, in guarded buffers.
  static Numbers apply(nnp_function function, const Format& lane, const Format& result_type,
                       const std::array<Numbers, 3>& operands) {
    const auto count = static_cast<int64_t>(operands[0].size());
    const Format& result_lane = format_of(result_type.lane);
    const Format& first = function == NNP_Select ? format_of(NNP_ElementI32) : lane;
    Guarded<char> memory[] = {Guarded<char>(count * first.size), Guarded<char>(count * lane.size),
                              Guarded<char>(count * lane.size)};
    Guarded<char> result(count * result_lane.size);
    nnp_map_block block = {function, lane.type, result_type.type,     kAlpha, kBeta,
                           1,        count,     {result.data(), 0, 1}};
    for (int i = 0; i < 3 && !operands[i].empty(); ++i) {
      const Format& format = i == 0 ? first : lane;
      for (int64_t at = 0; at < count; ++at)
        encode(format, operands[i][at], &memory[i][at * format.size]);
      block.operand[i] = {memory[i].data(), 0, 1};
    }
    kernels().map->find(function, lane.type, result_type.type)(&block);
    Numbers results;
    for (int64_t at = 0; at < count; ++at)
      results.push_back(decode(result_lane, &result[at * result_lane.size]));
    return results;
  }

  /// Of sizes from 2^-10 to 2^17.
  Numbers random_values(const Format& format, int count) {
    std::uniform_real_distribution<double> unit(-1, 1);
    Numbers values;
    for (int i = 0; i < count; ++i) {
      const int exponent = i % 2 == 0 ? 3 : static_cast<int>(random_() % 28) - 10;
      values.push_back(cast(format, std::ldexp(unit(random_), exponent), true));
    }
    return values;
  }

  /// Random operands, and then each special value or each pair of them.
  std::array<Numbers, 3> operands_for(nnp_function function, const Format& lane) {
    const Numbers specials = special_values(lane);
    Numbers x = random_values(lane, 3001);
    if (function < NNP_Add) {
      x.insert(x.end(), specials.begin(), specials.end());
      return {x, {}, {}};
    }
    Numbers y = random_values(lane, 3001);
    for (const Number special : specials) {
      x.insert(x.end(), specials.begin(), specials.end());
      y.insert(y.end(), specials.size(), special);
    }
    if (function != NNP_Select) return {x, y, {}};
    Numbers conditions(x.size());
    for (Number& condition : conditions) condition = random_() % 2;
    return {conditions, x, y};
  }

  void check(const Function& function, const Format& lane, const Format& result_type) {
    const auto operands = operands_for(function.code, lane);
    const Numbers results = apply(function.code, lane, result_type, operands);
    for (size_t at = 0; at < results.size(); ++at) {
      const auto value = [&](int i) { return operands[i].empty() ? 0 : operands[i][at]; };
      const Number expected = expected_result(function.code, lane, result_type, value(0), value(1),
                                              value(2), kAlpha, kBeta);
      if (same(results[at], expected)) continue;
      ASSERT_LE(std::abs(results[at] - expected),
                tolerance(function.code, lane, value(0), expected))
          << function.name << " from type " << lane.type << " to " << result_type.type << " of "
          << value(0) << ", " << value(1) << " is " << results[at] << ", not " << expected;
    }
  }
};

TEST_P(MapKernels, FunctionsMatchTheirFormulasOnEveryLane) {
  for (const nnp_element type : kLanes) {
    const Format& lane = format_of(type);
    for (const Function& function : kFunctions) {
      const Format& result = is_comparison(function.code) ? format_of(NNP_ElementBool) : lane;
      const bool found = kernels().map->find(function.code, type, result.type) != nullptr;
      ASSERT_EQ(found, exists(function.code, lane)) << function.name << " on type " << type;
      if (found) check(function, lane, result);
    }
  }
}

TEST_P(MapKernels, CastsSaturateWrapAndRoundOnce) {
  for (const nnp_element lane : kLanes) {
    for (const Format& result : kFormats) check({NNP_Cast, "Cast"}, format_of(lane), result);
  }
}

TEST_P(MapKernels, UnknownFunctionsAndLanesHaveNoKernel) {
  for (const nnp_element lane : kLanes)
    EXPECT_EQ(kernels().map->find(static_cast<nnp_function>(NNP_Sign + 1), lane, lane), nullptr);
  EXPECT_EQ(kernels().map->find(NNP_Add, NNP_ElementI16, NNP_ElementI16), nullptr);
}

TEST_P(MapKernels, ExactResultsAreExact) {
  const Format& f32 = format_of(NNP_ElementF32);
  const auto of = [&](nnp_function function, const Numbers& x, const Numbers& y = {}) {
    return apply(function, f32, f32, {x, y, {}});
  };
  EXPECT_EQ(of(NNP_Pow, {10, 2, 81, 7, 5, -2}, {4, -20, 0.5, 1, 0, 5}),
            Numbers({10000, 0x1p-20, 9, 7, 1, -32}));
  EXPECT_EQ(of(NNP_Exp, {0, -kInfinity, -1000}), Numbers({1, 0, 0}));
  EXPECT_EQ(of(NNP_Log, {1}), Numbers{0});
  EXPECT_EQ(of(NNP_Cos, {0}), Numbers{1});
  EXPECT_EQ(of(NNP_Sigmoid, {0, 100, -1000}), Numbers({0.5, 1, 0}));
  EXPECT_EQ(of(NNP_Tanh, {0, 20, -20}), Numbers({0, 1, -1}));
  EXPECT_EQ(of(NNP_Gelu, {-1000, 1000}), Numbers({0, 1000}));
}

// The reference leans on the C library, and some of those are wrong here.
TEST_P(MapKernels, HugeAnglesAreReducedExactly) {
  const std::pair<nnp_function, Numbers> cases[] = {{NNP_Sin, {0.4963965152, -0.8721836054}},
                                                    {NNP_Cos, {0.8680959047, 0.4891786570}},
                                                    {NNP_Tan, {0.5718222060, -1.7829551494}}};
  for (const nnp_element type : {NNP_ElementF32, NNP_ElementF64}) {
    const Format& lane = format_of(type);
    for (const auto& [function, expected] : cases) {
      const Numbers results = apply(function, lane, lane, {Numbers{0x1p50, 0x1p100}, {}, {}});
      for (const int i : {0, 1}) EXPECT_LT(std::abs(results[i] - expected[i]), 3e-7) << function;
    }
  }
}

TEST_P(MapKernels, AffineRoundsItsProduct) {
  const nnp_activation affine = {NNP_Affine, 0.1F, -(0.1F * 3)};
  float x = 3;
  kernels().map->activate(&affine, &x, &x, 1, 1, 0, 0);
  EXPECT_EQ(x, 0);
}

TEST_P(MapKernels, GeluOfANegativeNumberKeepsItsDigits) {
  const nnp_activation gelu = {NNP_Gelu, 0, 0};
  for (int sixteenths = -72; sixteenths < 0; ++sixteenths) {
    const double x = sixteenths / 16.0;
    auto y = static_cast<float>(x);
    kernels().map->activate(&gelu, &y, &y, 1, 1, 0, 0);
    EXPECT_NEAR(y / (x / 2 * std::erfc(-x / std::sqrt(2.0))), 1, 4e-4) << x;
  }
}

TEST_P(MapKernels, SiluKeepsItsTailBesideANan) {
  const nnp_activation silu = {NNP_Silu, 1, 0};
  for (size_t at = 0; at < 128; at += 7) {
    std::vector<float> x(128, NAN);
    x[at] = -95;
    kernels().map->activate(&silu, x.data(), x.data(), 1, 128, 0, 0);
    EXPECT_NEAR(x[at] / (-95 * std::exp(-95.0)), 1, 1e-3) << at;
  }
}

/// A result that underflows takes Intel's CPUs a hundred cycles. The portable set leaves these
/// functions to the C library.
TEST_P(MapKernels, SaturatedFunctionsDoNotUnderflow) {
  if (kernels().map == &nnp_portable_map) GTEST_SKIP();
  for (const nnp_function function :
       {NNP_Exp, NNP_Sigmoid, NNP_Silu, NNP_Gelu, NNP_GeluTanh, NNP_Softplus}) {
    const nnp_activation activation = {function, 1, 0};
    std::vector<float> x = {-INFINITY, -1e9, -1e4, -105, 10.3F, 88, 95, 103, 1e4};
    std::feclearexcept(FE_UNDERFLOW);
    kernels().map->activate(&activation, x.data(), x.data(), 1, std::ssize(x), 0, 0);
    EXPECT_EQ(std::fetestexcept(FE_UNDERFLOW), 0) << function;
  }
}

TEST_P(MapKernels, AResultDoesNotDependOnItsPlaceOrItsNeighbours) {
  const Format& f32 = format_of(NNP_ElementF32);
  for (const Function& function : kFunctions) {
    if (!exists(function.code, f32) || function.code >= NNP_Equal) continue;
    Numbers x = random_values(f32, 37);
    Numbers y = random_values(f32, 37);
    x[2] = 1e6;
    x[9] = -380;
    y[5] = 2;
    y[6] = 3;
    const Numbers together = apply(function.code, f32, f32, {x, y, {}});
    for (size_t at = 0; at < x.size(); ++at) {
      const Numbers alone = apply(function.code, f32, f32, {Numbers{x[at]}, Numbers{y[at]}, {}});
      ASSERT_TRUE(same(alone[0], together[at])) << function.name << " of " << x[at];
    }
  }
}

TEST_P(MapKernels, BlocksTakeAnyMixtureOfRowsAndScalars) {
  constexpr int64_t kRows = 3;
  for (int64_t columns = 1; columns <= 25; ++columns) {
    for (int mixture = 0; mixture < 16; ++mixture) {
      const int64_t x_step = mixture & 1, y_step = mixture >> 1 & 1;
      const int64_t x_stride = (mixture >> 2 & 1) * (columns + 2),
                    y_stride = (mixture >> 3) * columns;
      Guarded<float> x((kRows - 1) * x_stride + (columns - 1) * x_step + 1);
      Guarded<float> y((kRows - 1) * y_stride + (columns - 1) * y_step + 1);
      Guarded<float> result(kRows * (columns + 1) - 1, 9);
      randomise(x);
      randomise(y);
      const nnp_map_block block = {NNP_Sub,
                                   NNP_ElementF32,
                                   NNP_ElementF32,
                                   0,
                                   0,
                                   kRows,
                                   columns,
                                   {result.data(), columns + 1, 1},
                                   {{x.data(), x_stride, x_step}, {y.data(), y_stride, y_step}}};
      kernels().map->find(NNP_Sub, NNP_ElementF32, NNP_ElementF32)(&block);
      for (int64_t at = 0; at < result.size(); ++at) {
        const int64_t row = at / (columns + 1), column = at % (columns + 1);
        ASSERT_EQ(result[at], column == columns ? 9
                                                : x[row * x_stride + column * x_step] -
                                                      y[row * y_stride + column * y_step]);
      }
    }
  }
}

TEST_P(MapKernels, ActivateWorksInPlaceAndSparesTheGaps) {
  const nnp_activation leaky = {NNP_LeakyRelu, 0.5f, 0};
  for (int64_t columns = 1; columns <= 25; ++columns) {
    for (const int64_t stride : {columns, columns + 3}) {
      Guarded<float> x(2 * stride + columns);
      Guarded<float> dense(3 * columns);
      randomise(x);
      const std::vector<float> before(x.begin(), x.end());
      kernels().map->activate(&leaky, x.data(), dense.data(), 3, columns, stride, columns);
      kernels().map->activate(&leaky, x.data(), x.data(), 3, columns, stride, stride);
      for (int64_t at = 0; at < x.size(); ++at) {
        const bool gap = at % stride >= columns;
        ASSERT_EQ(x[at], gap || before[at] >= 0 ? before[at] : before[at] / 2);
        ASSERT_TRUE(gap || dense[at / stride * columns + at % stride] == x[at]);
      }
    }
  }
}

TEST_P(MapKernels, WidenKeepsEveryValue) {
  for (const Format& format : kFormats) {
    const Format& lane = format_of(format.lane);
    for (const int64_t stride : {1, 3}) {
      const int64_t count = format.size == 2 && stride == 1 ? 65539 : 301;
      Guarded<char> x(((count - 1) * stride + 1) * format.size);
      Guarded<char> lanes(count * lane.size);
      for (int64_t i = 0; i < count; ++i) {
        const uint64_t bits = i * 0x9e3779b97f4a7c15;  // odd, so the low bits take every value
        std::memcpy(&x[i * stride * format.size], &bits, format.size);
      }
      kernels().map->to_lanes(format.type, x.data(), stride, lanes.data(), count);
      for (int64_t i = 0; i < count; ++i) {
        Number expected = decode(format, &x[i * stride * format.size]);
        if (format.type == NNP_ElementBool) expected = expected != 0 ? 1 : 0;
        ASSERT_TRUE(same(decode(lane, &lanes[i * lane.size]), expected))
            << format.type << " " << expected;
      }
    }
  }
}

TEST_P(MapKernels, FromLanesWrapsAndRoundsToNearest) {
  for (const Format& format : kFormats) {
    const Format& lane = format_of(format.lane);
    Numbers values = special_values(lane);
    for (const Number value : random_values(lane, 1001)) values.push_back(value);
    const auto count = static_cast<int64_t>(values.size());
    Guarded<char> lanes(count * lane.size);
    for (int64_t i = 0; i < count; ++i) encode(lane, values[i], &lanes[i * lane.size]);
    for (const int64_t stride : {1, 3}) {
      Guarded<char> y(((count - 1) * stride + 1) * format.size);
      kernels().map->from_lanes(format.type, lanes.data(), y.data(), stride, count);
      for (int64_t at = 0; at * format.size < y.size(); ++at) {
        const Number expected = at % stride == 0 ? cast(format, values[at / stride], false) : 0;
        ASSERT_TRUE(same(decode(format, &y[at * format.size]), expected))
            << format.type << " " << expected;
      }
    }
  }
}

NNP_TEST_EVERY_SET(MapKernels);

}  // namespace
}  // namespace nnplay::test

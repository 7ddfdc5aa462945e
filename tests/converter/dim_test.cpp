// The algebra of Dims, against plain integers.
#include "converter/ir/graph/dim.h"

#include <gtest/gtest.h>

#include <random>

#include "converter/backend/emit/registers.h"

namespace nnplay::converter {
namespace {

/// An expression, and its value in this trial.
using Known = std::pair<Dim, int64_t>;

Dim size(int id) { return Dim(Symbol{.id = id, .name = "s" + std::to_string(id), .min = 0}); }

int64_t floored(int64_t x, int64_t y) {
  return y == 0 ? 0 : x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
}

/// The value that the player's register code would give.
int64_t evaluate(const Dim& dim, const std::vector<Known>& symbols) {
  Registers registers;
  const uint32_t result = registers.of(dim);
  for (const auto& [symbol, value] : symbols) registers.of_symbol(symbol);
  std::vector<int64_t> values = registers.initial_values();
  for (const auto& [symbol, value] : symbols) values[registers.of_symbol(symbol)] = value;
  for (const schema::RegisterInstruction& instruction : registers.code()) {
    const int64_t x = values[instruction.x()];
    const int64_t y = values[instruction.y()];
    const int64_t results[] = {x + y,          x * y, floored(x, y), std::min(x, y),
                               std::max(x, y), x < y, x == y};
    values[instruction.result()] = results[static_cast<int>(instruction.op())];
  }
  return values[result];
}

Known combine(int op, const Known& left, const Known& right) {
  const auto& [x, a] = left;
  const auto& [y, b] = right;
  switch (op) {
    case 0: return {x + y, a + b};
    case 1: return {x - y, a - b};
    case 2: return {x * y, a * b};
    case 3: return {min(x, y), std::min(a, b)};
    case 4: return {max(x, y), std::max(a, b)};
    case 5: return {less(x, y), a < b};
    case 6: return {equal(x, y), a == b};
    case 7: return b == 0 ? left : Known{ceil_div(x, y), -floored(-a, b)};
    default: return b == 0 ? left : Known{floor_div(x, y), floored(a, b)};
  }
}

TEST(Dim, SimplifyingNeverChangesAValueOrBreaksABound) {
  std::mt19937 random(1);
  const auto below = [&](size_t count) { return static_cast<int>(random() % count); };
  for (int trial = 0; trial < 1500; ++trial) {
    const std::vector<Known> symbols = {
        {size(1), below(12)},
        {Dim(Symbol{.id = 2, .name = "s2", .min = 2, .max = 9, .typical = 5}), 2 + below(8)},
        {Dim(Symbol{.id = 3, .name = "s3"}), below(13) - 6}};
    std::vector<Known> pool = symbols;
    for (int step = 0; step < 7; ++step) {
      const int64_t number = below(12) - 3;
      const Known right = below(2) == 0 ? Known{number, number} : pool[below(pool.size())];
      const Known left = pool[below(2) == 0 ? pool.size() - 1 : below(pool.size())];
      const auto [dim, expected] = combine(below(10), left, right);
      if (std::abs(expected) > 1000) continue;
      ASSERT_EQ(evaluate(dim, symbols), expected) << dim.str() << " in trial " << trial;
      ASSERT_LE(dim.min(), expected) << dim.str();
      ASSERT_GE(dim.max(), expected) << dim.str();
      pool.emplace_back(dim, expected);
    }
  }
}

TEST(Dim, SpellingsOfOneSizeAreEqual) {
  const Dim h = size(1);
  const Dim w = size(2);
  EXPECT_EQ(floor_div(h - 1, 2) + 1, ceil_div(h, 2));
  EXPECT_EQ(ceil_div(ceil_div(h, 2), 2), ceil_div(h, 4));
  EXPECT_EQ(floor_div((h - 2) * (w - 2) * 6, (w - 2) * 3), 2 * h - 4);
  EXPECT_EQ(broadcast(h, broadcast(w, h)), broadcast(w, h));
  EXPECT_EQ(min(min(h, 512), h), min(512, h));
  EXPECT_EQ(min(h, kUnbounded), h);
}

TEST(Dim, OnlyALongDivisionByASumIsGivenUp) {
  const Dim h = size(1);
  Dim many = 0;
  for (int id = 2; id < 200; ++id) many += size(id);
  EXPECT_EQ(exact_div(many * h * 6, h * 2), many * 3);
  EXPECT_EQ(exact_div(h * h - 1, h + 1), h - 1);
  EXPECT_FALSE(exact_div(many * (h + 1), h + 1));
}

TEST(Dim, SizesThatMayDifferAreNotEqual) {
  const Dim h = size(1);
  EXPECT_NE(floor_div(h, 2) * 2, h);
  EXPECT_NE(h, size(2));
  EXPECT_FALSE(exact_div(h + 1, h));
  EXPECT_FALSE(at_most(1, h));
}

}  // namespace
}  // namespace nnplay::converter

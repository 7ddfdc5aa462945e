// The arena's planner.
#include "converter/backend/plan/arena.h"

#include <gtest/gtest.h>

#include <random>

namespace nnplay::converter {
namespace {

/// The height of the arena, after checking that no two tenants collide.
int64_t checked_height(const std::vector<Tenant>& tenants) {
  const std::vector<int64_t> offsets = values_of(arrange_arena(tenants));
  int64_t height = 0;
  int64_t collisions = 0;
  for (size_t i = 0; i < tenants.size(); ++i) {
    const int64_t end = offsets[i] + tenants[i].size.value();
    height = std::max(height, end);
    for (size_t j = 0; j < i; ++j) {
      const bool together =
          tenants[i].first <= tenants[j].last && tenants[j].first <= tenants[i].last;
      const bool overlap = offsets[j] < end && offsets[i] < offsets[j] + tenants[j].size.value();
      collisions += together && overlap ? 1 : 0;
    }
  }
  EXPECT_EQ(collisions, 0);
  return height;
}

std::vector<Tenant> random_tenants(std::mt19937& random, int count, int longest_life) {
  std::vector<Tenant> tenants;
  tenants.reserve(count);
  for (int i = 0; i < count; ++i) {
    const int64_t size = 64 * (1 + static_cast<int64_t>(random() % 20));
    tenants.push_back({size, i, i + 1 + static_cast<int>(random() % longest_life)});
  }
  return tenants;
}

TEST(Arena, TenantsNeverCollideAndWasteLittle) {
  std::mt19937 random(1);
  int64_t heights = 0;
  int64_t ideals = 0;
  for (int trial = 0; trial < 30; ++trial) {
    const std::vector<Tenant> tenants = random_tenants(random, 60, 4);
    heights += checked_height(tenants);
    ideals += most_alive(tenants);
  }
  EXPECT_LE(heights, ideals * 11 / 10);
}

TEST(Arena, AVeryWideGraphIsPlannedToo) {
  std::mt19937 random(2);
  const std::vector<Tenant> tenants = random_tenants(random, 3000, 2500);
  EXPECT_LE(checked_height(tenants), most_alive(tenants) * 12 / 10);
}

TEST(Arena, NothingLiesAboveASizeThatIsKnownLater) {
  const Dim count(Symbol{.id = 1, .min = 0, .typical = 1000});
  const std::vector<Dim> offsets = arrange_arena({{64, 0, 3}, {count * 64, 2, 3, 1}, {128, 3, 4}});
  EXPECT_TRUE(is_static(offsets));
  EXPECT_EQ(offsets[1], 192);
}

}  // namespace
}  // namespace nnplay::converter

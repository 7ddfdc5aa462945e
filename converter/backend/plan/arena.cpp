#include "converter/backend/plan/arena.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <unordered_map>

#include "converter/base/progress.h"

namespace nnplay::converter {
namespace {

/// Packing visits every pair that is alive together. Past this many for each tenant, on average,
/// the graph is so wide that only a linear method will do.
constexpr int64_t kMostNeighbours = 128;
constexpr int64_t kPairsAlwaysAffordable = 1'000'000;
/// The attempts at packing stop when they have visited this many pairs, or are this many.
constexpr int64_t kPairBudget = 2'000'000;
constexpr int kMostAttempts = 64;

using Neighbours = std::vector<std::vector<int>>;

/// Bounded, so that sums cannot overflow, and at least 1, so that everyone has a place in the
/// stack.
int64_t typical_size(const Tenant& tenant) {
  return std::clamp<int64_t>(tenant.size.typical(), 1, int64_t{1} << 40);
}

template <class Key>
std::vector<int> sorted_by(size_t count, const Key& key) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(),
            [&](int x, int y) { return std::pair(key(x), x) < std::pair(key(y), y); });
  return order;
}

int64_t pairs_alive_together(const std::vector<Tenant>& tenants) {
  std::vector<int> lasts(tenants.size());
  std::ranges::transform(tenants, lasts.begin(), &Tenant::last);
  std::ranges::sort(lasts);
  int64_t pairs = std::ssize(tenants) * (std::ssize(tenants) - 1) / 2;
  for (const Tenant& each : tenants)
    pairs -= std::ranges::lower_bound(lasts, each.first) - lasts.begin();
  return pairs;
}

/// For each tenant, those alive with it; nothing if there are too many.
std::optional<Neighbours> find_neighbours(const std::vector<Tenant>& tenants) {
  if (pairs_alive_together(tenants) >
      kPairsAlwaysAffordable + kMostNeighbours * std::ssize(tenants))
    return std::nullopt;
  Neighbours neighbours(tenants.size());
  std::vector<int> alive;
  for (const int i : sorted_by(tenants.size(), [&](int x) { return tenants[x].first; })) {
    std::erase_if(alive, [&](int other) { return tenants[other].last < tenants[i].first; });
    for (const int other : alive) neighbours[other].push_back(i);
    neighbours[i] = alive;
    alive.push_back(i);
  }
  return neighbours;
}

std::vector<int64_t> pack_lowest(const std::vector<int64_t>& sizes, const Neighbours& neighbours,
                                 const std::vector<int>& queue) {
  std::vector<int64_t> offsets(sizes.size(), -1);
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (const int i : queue) {
    ProgressInForce::heartbeat();
    taken.clear();
    for (const int other : neighbours[i]) {
      if (offsets[other] >= 0) taken.emplace_back(offsets[other], offsets[other] + sizes[other]);
    }
    std::sort(taken.begin(), taken.end());
    offsets[i] = 0;
    for (const auto& [begin, end] : taken) {
      if (begin >= offsets[i] + sizes[i]) break;
      offsets[i] = std::max(offsets[i], end);
    }
  }
  return offsets;
}

std::vector<int64_t> best_packing(const std::vector<Tenant>& tenants,
                                  const Neighbours& neighbours) {
  std::vector<int64_t> sizes(tenants.size());
  std::transform(tenants.begin(), tenants.end(), sizes.begin(), typical_size);
  int64_t pairs = std::ssize(tenants);
  for (const std::vector<int>& list : neighbours) pairs += std::ssize(list);

  const int64_t ideal = most_alive(tenants);
  std::vector<int> queue = sorted_by(sizes.size(), [&](int x) { return -sizes[x]; });
  std::vector<int64_t> best;
  int64_t best_height = kUnbounded;
  for (int attempt = 0; attempt < kMostAttempts && best_height > ideal; ++attempt) {
    if (attempt * pairs > kPairBudget) break;
    const std::vector<int64_t> offsets = pack_lowest(sizes, neighbours, queue);
    const auto end_of = [&](int x) { return offsets[x] + sizes[x]; };
    const auto top = std::max_element(queue.begin(), queue.end(),
                                      [&](int x, int y) { return end_of(x) < end_of(y); });
    if (end_of(*top) < best_height) {
      best_height = end_of(*top);
      best = offsets;
    }
    std::rotate(queue.begin(), top, top + 1);
  }
  return best;
}

/// Of some tenants, from the top down, those that lie under none of the others chosen. The rest end
/// lower whatever the sizes, so an offset's expression can leave them out.
std::vector<int> uncovered(const std::vector<Tenant>& tenants, const std::vector<int>& top_down) {
  std::vector<int> chosen;
  std::map<int, int> first_by_last;
  for (const int i : top_down) {
    const auto next = first_by_last.lower_bound(tenants[i].first);
    if (next != first_by_last.end() && next->second <= tenants[i].last) continue;
    first_by_last[tenants[i].last] = tenants[i].first;
    chosen.push_back(i);
  }
  return chosen;
}

/// The linear method: a tenant takes a vacant place of its very size, or a new one on top.
std::vector<Dim> reuse_equal_places(const std::vector<Tenant>& tenants) {
  std::vector<Dim> offsets(tenants.size());
  std::unordered_map<Dim, std::multimap<int, Dim>, DimHash> places;
  Dim top = 0;
  for (const int i : sorted_by(tenants.size(), [&](int x) { return tenants[x].first; })) {
    std::multimap<int, Dim>& by_last_use = places[tenants[i].size];
    if (!by_last_use.empty() && by_last_use.begin()->first < tenants[i].first) {
      offsets[i] = by_last_use.extract(by_last_use.begin()).mapped();
    } else {
      offsets[i] = top;
      top = running_sum(top, max(tenants[i].size, 0));
    }
    by_last_use.emplace(tenants[i].last, offsets[i]);
  }
  return offsets;
}

}  // namespace

int64_t most_alive(const std::vector<Tenant>& tenants) {
  std::map<int, int64_t> changes;
  for (const Tenant& tenant : tenants) {
    if (tenant.size.typical() <= 0) continue;
    changes[tenant.first] += typical_size(tenant);
    changes[tenant.last + 1] -= typical_size(tenant);
  }
  int64_t alive = 0;
  int64_t most = 0;
  for (const auto& [time, change] : changes) most = std::max(most, alive += change);
  return most;
}

std::vector<Dim> arrange_arena(const std::vector<Tenant>& tenants) {
  if (tenants.empty()) return {};
  const std::optional<Neighbours> neighbours = find_neighbours(tenants);
  if (!neighbours) return reuse_equal_places(tenants);

  const std::vector<int64_t> packing = best_packing(tenants, *neighbours);
  const std::vector<int> stack = sorted_by(
      tenants.size(), [&](int x) { return std::pair(tenants[x].known_from, packing[x]); });
  std::vector<int> level(tenants.size());
  for (int i = 0; i < std::ssize(stack); ++i) level[stack[i]] = i;

  std::vector<Dim> offsets(tenants.size());
  std::vector<Dim> ends(tenants.size());
  for (const int i : stack) {
    ProgressInForce::heartbeat();
    std::vector<int> below = (*neighbours)[i];
    std::erase_if(below, [&](int other) { return level[other] > level[i]; });
    std::sort(below.begin(), below.end(), [&](int x, int y) { return level[x] > level[y]; });
    std::vector<Dim> floor = {0};
    for (const int other : uncovered(tenants, below)) floor.push_back(ends[other]);
    offsets[i] = max(std::move(floor));
    // A size is negative only where a check will fail, but that may be in a branch not taken.
    ends[i] = running_sum(offsets[i], max(tenants[i].size, 0));
  }
  return offsets;
}

}  // namespace nnplay::converter

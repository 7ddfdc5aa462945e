#include "converter/import/state/clock.h"

#include <algorithm>

#include "converter/import/state/counts.h"
#include "converter/import/state/pairs.h"
#include "converter/ir/builder/builder.h"

namespace nnplay::converter {
namespace {

/// The first n from which a negative count is so no longer.
int64_t end_of_warm_up(const Dim& count) {
  const auto is_negative = [&](int64_t n) { return count_at(count, n).value() < 0; };
  int64_t high = 1;
  while (is_negative(high)) high *= 2;
  for (int64_t low = high / 2; high - low > 1;) {
    const int64_t middle = low + (high - low) / 2;
    (is_negative(middle) ? low : high) = middle;
  }
  return high;
}

}  // namespace

Clock::Clock(Graph& graph, const Dim& block, const Cycle& cycle) : block_(block) {
  if (cycle.stands_still(block)) return;
  const auto& [warm_up, period] = cycle;
  const int64_t last = warm_up + period - 1;
  const std::string name = "stream.clock";
  graph.cursor.origins = {name};
  now_ = graph.add_symbol(
      {.name = name, .min = 0, .max = last, .typical = warm_up, .from_data = false});
  const Shape shape = {now_, 0};
  const int index = static_cast<int>(state_nodes<ReadState>(graph).size());
  const Value old = add_state(graph, {index, name, {"", ""}, shape}, {ElementType::F32, shape});
  const Dim end = now_ + block;
  const Dim next = clamp(min(end, warm_up + floor_mod(end - warm_up, period)), 0, last);
  write_state(old, broadcast_to(scalar_like(old, 0.0), {next, 0}));
}

Dim Clock::made_by(const Dim& count, const Dim& n) {
  const int64_t first = count_at(count, 0).value();
  needed_.period = period_of(count, needed_.period);
  if (first == 0) return count_at(count, n);
  needed_.warm_up = std::max(needed_.warm_up, first < 0 ? end_of_warm_up(count) : 1);
  // What is made of padding alone comes with the first moment of the input.
  return first < 0 ? max(count_at(count, n), 0) : count_at(count, n) - first * equal(n, 0);
}

Dim Clock::elapsed(const Dim& count) { return made_by(count, now_); }

Dim Clock::fresh(const Dim& count) {
  Dim gain = max(made_by(count, now_ + block_) - elapsed(count), 0);
  if (block_.max() == kUnbounded) return gain;
  // Generated C reserves room by the bounds, and those of a difference are loose.
  const int64_t period = period_of(count);
  const Dim first = count_at(count, 0);
  return min(gain, count_at(count, ceil_div(block_.max(), period) * period) - min(first, 0));
}

}  // namespace nnplay::converter

#include "converter/import/state/whole_lengths.h"

#include <algorithm>
#include <numeric>

#include "converter/import/state/counts.h"
#include "converter/import/state/length_use.h"

namespace nnplay::converter {

WholeLengths::WholeLengths(const Graph& whole, const std::vector<InputAxis>& time) {
  for (const InputAxis& axis : time) symbols_.push_back(axis.extent());
  std::vector<const Node*> checks;
  for (const Node* node : whole.nodes()) {
    const auto* check = node->as<Check>();
    if (check == nullptr || !sizes({check->condition})) continue;
    checks.push_back(node);
    period_ = period_of(check->condition, period_);
  }
  taken_.resize(period_);
  std::iota(taken_.begin(), taken_.end(), symbols_[0].min());
  for (const Node* node : checks) {
    std::erase_if(taken_, [&](int64_t length) {
      return substituted(node->as<Check>()->condition, symbols_, length) == 0;
    });
    if (taken_.empty()) {
      refuse_node(*node, "it needs a short sequence, or inputs of different lengths");
    }
  }
}

bool WholeLengths::sizes(const Shape& extents) const {
  return std::ranges::any_of(extents, [&](const Dim& dim) { return mentions(dim, symbols_); });
}

Dim WholeLengths::as_count(const Dim& extent) const {
  return substituted(extent, symbols_, input_count());
}

bool WholeLengths::exceeds(const Dim& x, const Dim& y) const {
  const Dim lead = x - y;
  if (lead.is_constant()) return lead.value() > 0;
  const int64_t period = period_of(lead, period_);
  for (int64_t later = 0; later < period; later += period_) {
    const auto is_ahead = [&](int64_t n) { return count_at(lead, n + later).value() > 0; };
    if (std::ranges::any_of(taken_, is_ahead)) return true;
  }
  return false;
}

std::optional<Check> WholeLengths::without_length(Check check) const {
  check.condition = substituted(check.condition, symbols_, taken_[0]);
  if (check.condition.min() > 0) return std::nullopt;
  for (Dim& argument : check.arguments) argument = substituted(argument, symbols_, taken_[0]);
  return check;
}

}  // namespace nnplay::converter

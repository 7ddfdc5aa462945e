#include "converter/import/state/counts.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "converter/base/error.h"
#include "converter/ir/graph/polynomial.h"

namespace nnplay::converter {
namespace {

/// Each value in a period is tried. Audio codecs have some hundreds.
constexpr int64_t kLongestPeriod = 1 << 16;

/// Expressions share their parts, so each part is visited once.
template <class T>
using AtomMap = std::unordered_map<const Atom*, T>;

class Substitution {
 public:
  Substitution(const std::vector<Dim>& symbols, const Dim& value)
      : symbols_(symbols), value_(value) {}

  Dim of(const Dim& dim) {
    if (dim.is_constant()) return dim;
    Dim sum;
    for (const Term& term : dim.polynomial()->terms) {
      Dim product = term.coefficient;
      for (const auto& atom : term.factors) product *= of(*atom);
      sum += product;
    }
    return sum;
  }

 private:
  Dim of(const Atom& atom) {
    if (atom.kind == Atom::Kind::Symbol) {
      const Dim symbol(atom.symbol);
      return std::ranges::count(symbols_, symbol) > 0 ? value_ : symbol;
    }
    if (const auto known = done_.find(&atom); known != done_.end()) return known->second;
    std::vector<Dim> operands = atom.operands;
    for (Dim& operand : operands) operand = of(operand);
    return done_[&atom] = applied(atom.kind, operands);
  }

  const std::vector<Dim>& symbols_;
  const Dim& value_;
  AtomMap<Dim> done_;
};

int64_t checked_period(int64_t period) {
  if (period <= kLongestPeriod) return period;
  refuse(
      "--stream: the strides along time multiply to more than {}; cut the graph before the last of "
      "them with --outputs",
      kLongestPeriod);
}

int64_t period_within(const Dim& dim, AtomMap<int64_t>& done) {
  int64_t period = 1;
  for (const Term& term : terms_of(dim)) {
    for (const auto& atom : term.factors) {
      if (!done.contains(atom.get())) {
        int64_t own = 1;
        for (const Dim& operand : atom->operands) {
          own = checked_period(std::lcm(own, period_within(operand, done)));
        }
        if (atom->kind == Atom::Kind::Div && atom->operands[1].is_constant()) {
          own = checked_period(own * checked_period(atom->operands[1].value()));
        }
        done[atom.get()] = own;
      }
      period = checked_period(std::lcm(period, done[atom.get()]));
    }
  }
  return period;
}

}  // namespace

const Dim& input_count() {
  static const Dim kCount(Symbol{.id = -1, .name = "n", .min = 0, .from_data = false});
  return kCount;
}

Dim substituted(const Dim& dim, const std::vector<Dim>& symbols, const Dim& value) {
  return Substitution(symbols, value).of(dim);
}

Dim count_at(const Dim& count, const Dim& n) { return substituted(count, {input_count()}, n); }

int64_t period_of(const Dim& dim, int64_t other) {
  AtomMap<int64_t> done;
  return checked_period(std::lcm(period_within(dim, done), other));
}

bool is_steady(const Dim& count) {
  if (count.symbols().size() != 1 || !count_at(count, 0).is_constant()) return false;
  // A minimum or a maximum bends the line somewhere, which shows so many periods on.
  constexpr int64_t kFar = 1 << 20;
  const int64_t period = period_of(count);
  const int64_t gain = (count_at(count, period) - count_at(count, 0)).value();
  for (int64_t n = 0; n < period; ++n) {
    if (count_at(count, n + kFar * period) != count_at(count, n) + Dim(kFar) * gain) return false;
  }
  return gain > 0;
}

std::optional<Lead> lead_of(const Dim& x, const Dim& y) {
  const Dim lead = x - y;
  const int64_t period = period_of(lead);
  const int64_t first = count_at(lead, 0).value();
  if (count_at(lead, period) != first) return std::nullopt;
  Lead bounds{first, first};
  for (int64_t n = 1; n < period; ++n) {
    const int64_t value = count_at(lead, n).value();
    bounds = {std::min(bounds.least, value), std::max(bounds.most, value)};
  }
  return bounds;
}

}  // namespace nnplay::converter

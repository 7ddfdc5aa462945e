#include "converter/codegen/bounds.h"

#include <algorithm>

#include "converter/ir/graph/polynomial.h"

namespace nnplay::converter::codegen {
namespace {

/// No context has room for more, so a higher bound is as good as none.
constexpr int64_t kHighestDeclaredBound = INT32_MAX;
/// A bound may rest on that of a symbol which is set later, as around a loop.
constexpr int kRounds = 3;
/// A size that grows in a loop is followed through each iteration, up to this many.
constexpr int64_t kMostIterations = 1 << 16;

/// The symbol that counts iterations, if the segment ends a loop.
const Dim* counter_of(const Segment& segment) {
  const bool counts = !segment.moves.empty() && !segment.condition.is_constant() &&
                      segment.moves.back().value == segment.moves.back().symbol + 1;
  return counts ? &segment.moves.back().symbol : nullptr;
}

}  // namespace

const Symbol& symbol_of(const Dim& dim) { return atom_of(dim, Atom::Kind::Symbol)->symbol; }

Bounds::Bounds(const Program& program) {
  for (int round = 0; round < kRounds; ++round) {
    for (const Segment& segment : program.segments) {
      for (const Step& step : segment.steps) {
        for (const Dim& symbol : step.defines) {
          if (symbol.is_constant() || segment.next == Segment::kEnd) continue;
          bound_by_checks(symbol, program.segments[segment.next].checks);
        }
      }
      for (const Segment::Move& move : segment.moves) bound_by_moves(move.symbol, program);
    }
  }
}

Dim Bounds::tightened(const Dim& dim) const {
  if (dim.is_constant() || symbols_.empty()) return dim;
  if (const auto known = tightened_.find(dim); known != tightened_.end()) return known->second;
  Dim sum;
  for (const Term& term : dim.polynomial()->terms) {
    Dim product = term.coefficient;
    for (const auto& atom : term.factors) {
      if (atom->kind == Atom::Kind::Symbol) {
        const auto bounded = symbols_.find(atom->symbol.id);
        product *= bounded == symbols_.end() ? Dim(atom->symbol) : bounded->second;
        continue;
      }
      std::vector<Dim> operands = atom->operands;
      for (Dim& operand : operands) operand = tightened(operand);
      product *= applied(atom->kind, operands);
    }
    sum += product;
  }
  return tightened_[dim] = sum;
}

void Bounds::assume(const Dim& symbol, int64_t min, int64_t max) {
  Symbol bounded = symbol_of(symbol);
  bounded.min = min;
  bounded.max = max;
  bounded.typical = std::clamp(bounded.typical, min, max);
  symbols_[bounded.id] = Dim(bounded);
  tightened_.clear();
}

bool Bounds::is_false_within(const Dim& condition, const Dim& symbol, int64_t min, int64_t max) {
  const Dim before = tightened(symbol);
  assume(symbol, min, max);
  const bool is_false = tightened(condition) == 0;
  assume(symbol, before.min(), before.max());
  return is_false;
}

std::optional<int64_t> Bounds::last_allowed(const Dim& condition, const Dim& symbol) {
  if (!is_false_within(condition, symbol, kHighestDeclaredBound, kUnbounded)) return {};
  int64_t allowed = std::max<int64_t>(min(symbol), 0);
  for (int64_t refused = kHighestDeclaredBound; refused - allowed > 1;) {
    const int64_t middle = allowed + (refused - allowed) / 2;
    (is_false_within(condition, symbol, middle, kUnbounded) ? refused : allowed) = middle;
  }
  return allowed;
}

void Bounds::bound_by_checks(const Dim& symbol, const std::vector<Check>& checks) {
  for (const Check& check : checks) {
    if (min(symbol) < 0 && max(symbol) >= 0 &&
        is_false_within(check.condition, symbol, min(symbol), -1)) {
      assume(symbol, 0, max(symbol));
    }
    if (max(symbol) != kUnbounded) continue;
    if (const auto last = last_allowed(check.condition, symbol)) assume(symbol, min(symbol), *last);
  }
}

void Bounds::bound_by_moves(const Dim& symbol, const Program& program) {
  if (max(symbol) != kUnbounded) return;
  const int64_t least = min(symbol);
  int64_t most = std::max<int64_t>(least, 0);
  std::vector<Dim> values;
  int64_t iterations = kUnbounded;
  for (const Segment& segment : program.segments) {
    for (const auto& [target, value] : segment.moves) {
      if (target != symbol) continue;
      // A counter goes one past the last value with which its loop repeats, and one more to leave.
      const auto last =
          value == symbol + 1 ? last_allowed(segment.condition, symbol) : std::nullopt;
      values.push_back(last ? Dim(*last + 2) : value);
      if (max(values.back()) != kUnbounded) most = std::max(most, max(values.back()));
      if (const Dim* counter = counter_of(segment); counter && *counter != symbol) {
        iterations = max(*counter);
      }
    }
  }
  // It holds by induction once no move leads out of it, or once it has grown in every iteration.
  for (int64_t iteration = 0; most <= kHighestDeclaredBound; ++iteration) {
    assume(symbol, least, most);
    int64_t next = most;
    for (const Dim& value : values) next = std::max(next, max(value));
    if (next == most || iteration == iterations) return;
    most = iterations <= kMostIterations ? next : kUnbounded;
  }
  assume(symbol, least, kUnbounded);
}

}  // namespace nnplay::converter::codegen

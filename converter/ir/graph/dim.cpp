// The functions on Dims that make atoms, each after trying to do without one.
#include "converter/ir/graph/dim.h"

#include <algorithm>
#include <numeric>

#include "converter/base/error.h"
#include "converter/ir/graph/polynomial.h"
#include "converter/ir/graph/unknown_size.h"

namespace nnplay::converter {
namespace {

using Kind = Atom::Kind;

/// How many nested Min and Max atoms a proof looks into.
constexpr int kProofDepth = 3;
/// How many terms it may handle in all, since each level multiplies the cases.
constexpr int64_t kProofTerms = 1000;
/// Dropping the operands of a Min or Max that can never win takes time quadratic in their number.
constexpr size_t kMostOperandsPruned = 8;
/// An expression that grows by one part at a time is kept in pieces of this many, or each link of a
/// long chain would hold all the parts before it.
constexpr size_t kLongestPiece = 32;
/// Beyond this, a subtraction might overflow: such constants are ONNX's way to say "the end".
constexpr int64_t kHuge = int64_t{1} << 62;

int64_t floor_quotient(int64_t x, int64_t y) {
  if (y == 0) return 0;
  if (y == -1) return (-Dim(x)).value();
  return x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
}

Dim make_atom(Kind kind, std::vector<Dim> operands, int64_t low, int64_t high, int64_t typical) {
  Atom atom;
  atom.kind = kind;
  atom.operands = std::move(operands);
  atom.min = low;
  atom.max = high;
  atom.typical = typical;
  return dim_of(std::move(atom));
}

bool is_huge(const Dim& x) {
  return x.is_constant() && (x.value() >= kHuge || x.value() <= -kHuge);
}

bool never_negative(const Dim& x, int depth, int64_t& terms_left) {
  if (x.min() >= 0) return true;
  if (x.max() < 0 || x.typical() < 0 || depth == 0) return false;
  for (const Term& term : x.polynomial()->terms) {
    if (term.factors.size() != 1) continue;
    const Atom& atom = *term.factors.front();
    if (atom.kind != Kind::Min && atom.kind != Kind::Max) continue;
    if (atom.operands.size() > kMostOperandsPruned) continue;
    terms_left -= std::ssize(x.polynomial()->terms) * std::ssize(atom.operands);
    if (terms_left < 0) return false;
    const Dim rest = x - sum_of({term});
    const auto holds_with = [&](const Dim& operand) {
      return !is_huge(operand) &&
             never_negative(rest + term.coefficient * operand, depth - 1, terms_left);
    };
    // A maximum that is added is at least any one operand; a minimum is some one of them.
    const bool any_suffices = (atom.kind == Kind::Max) == (term.coefficient > 0);
    if (any_suffices ? std::any_of(atom.operands.begin(), atom.operands.end(), holds_with)
                     : std::all_of(atom.operands.begin(), atom.operands.end(), holds_with)) {
      return true;
    }
  }
  return false;
}

/// The operands of an associative, commutative and idempotent function, in normal form.
std::vector<Dim> flattened(Kind kind, const std::vector<Dim>& operands) {
  std::vector<Dim> flat;
  const Atom* long_piece = nullptr;
  for (const Dim& operand : operands) {
    const Atom* nested = atom_of(operand, kind);
    if (nested != nullptr && nested->operands.size() < kLongestPiece) {
      flat.insert(flat.end(), nested->operands.begin(), nested->operands.end());
    } else {
      flat.push_back(operand);
      if (nested != nullptr) long_piece = nested;
    }
  }
  if (long_piece != nullptr) {
    std::erase_if(flat,
                  [&](const Dim& x) { return std::ranges::count(long_piece->operands, x) > 0; });
  }
  std::sort(flat.begin(), flat.end(),
            [](const Dim& x, const Dim& y) { return x.hash() < y.hash(); });
  flat.erase(std::unique(flat.begin(), flat.end()), flat.end());
  return flat;
}

Dim extreme(Kind kind, std::vector<Dim> candidates) {
  const auto pick = [&](int64_t x, int64_t y) {
    return kind == Kind::Max ? std::max(x, y) : std::min(x, y);
  };
  const auto folded = [&](int64_t (Dim::*property)() const) {
    int64_t result = (candidates.front().*property)();
    for (const Dim& candidate : candidates) result = pick(result, (candidate.*property)());
    return result;
  };
  const int64_t low = folded(&Dim::min);
  const int64_t high = folded(&Dim::max);
  const int64_t typical = folded(&Dim::typical);
  if (low == high) return low;

  candidates = flattened(kind, candidates);
  std::erase_if(candidates,
                [&](const Dim& x) { return kind == Kind::Max ? x.max() < low : x.min() > high; });
  for (size_t i = 0; candidates.size() <= kMostOperandsPruned && i < candidates.size();) {
    const Dim candidate = candidates[i];
    const bool loses = std::any_of(candidates.begin(), candidates.end(), [&](const Dim& other) {
      return other != candidate &&
             (kind == Kind::Max ? at_most(candidate, other) : at_most(other, candidate));
    });
    if (loses) {
      candidates.erase(candidates.begin() + i);
    } else {
      ++i;
    }
  }
  if (candidates.size() == 1) return candidates.front();
  return make_atom(kind, std::move(candidates), low, high, typical);
}

/// x / divisor for a divisor above 1, where no coefficient of x is a multiple of it.
Dim divide_remainder(const Dim& x, int64_t divisor) {
  if (x.is_constant()) return floor_quotient(x.value(), divisor);
  std::vector<Term> terms = terms_of(x);
  const int64_t constant = terms.back().factors.empty() ? terms.back().coefficient : 0;

  // (g a + c) / (g d) = (a + c / g) / d
  int64_t common = divisor;
  for (const Term& term : terms) {
    if (!term.factors.empty()) common = std::gcd(common, term.coefficient);
  }
  if (common > 1) {
    for (Term& term : terms) term.coefficient = floor_quotient(term.coefficient, common);
    return floor_div(sum_of(std::move(terms)), divisor / common);
  }

  // (a / b + c) / d = (a + b c) / (b d), so a chain of strided layers stays one division.
  const Dim variable = x - constant;
  const Atom* inner = atom_of(variable, Kind::Div);
  if (inner != nullptr && inner->operands[1].is_constant()) {
    const Dim& by = inner->operands[1];
    return floor_div(inner->operands[0] + by * constant, by * divisor);
  }

  const auto bound = [&](int64_t value) {
    return value == kUnbounded || value == -kUnbounded ? value : floor_quotient(value, divisor);
  };
  return make_atom(Kind::Div, {x, divisor}, bound(x.min()), bound(x.max()), bound(x.typical()));
}

std::string to_string(const Dim& dim, int depth);

std::string to_string(const Atom& atom, int depth) {
  if (atom.kind == Kind::Symbol) return atom.symbol.name;
  if (depth == 0) return "...";
  std::string list;
  for (const Dim& operand : atom.operands) {
    list += (list.empty() ? "" : ", ") + to_string(operand, depth - 1);
  }
  switch (atom.kind) {
    case Kind::Div: return "div(" + list + ")";
    case Kind::Min: return "min(" + list + ")";
    case Kind::Max: return "max(" + list + ")";
    case Kind::Broadcast: return "broadcast(" + list + ")";
    case Kind::Negative: return "(" + list + " < 0)";
    default: return "(" + list + " == 0)";
  }
}

std::string to_string(const Dim& dim, int depth) {
  if (dim.is_constant()) return std::to_string(dim.value());
  std::string sum;
  for (const Term& term : dim.polynomial()->terms) {
    std::string product =
        term.coefficient == 1 && !term.factors.empty() ? "" : std::to_string(term.coefficient);
    for (const auto& factor : term.factors) {
      product += (product.empty() ? "" : "*") + to_string(*factor, depth);
    }
    sum += (sum.empty() || term.coefficient < 0 ? "" : "+") + product;
  }
  return sum;
}

}  // namespace

std::string Dim::str() const { return to_string(*this, kProofDepth); }

bool at_most(const Dim& x, const Dim& y) {
  if (x == y || y == kUnbounded) return true;
  if (x.max() != kUnbounded && y.min() != -kUnbounded && x.max() <= y.min()) return true;
  if (is_huge(x) || is_huge(y) || x.typical() > y.typical()) return false;
  int64_t terms_left = kProofTerms;
  return never_negative(y - x, kProofDepth, terms_left);
}

Dim floor_div(const Dim& x, const Dim& y) {
  if (x.is_constant() && y.is_constant()) return floor_quotient(x.value(), y.value());
  if (y == 0) return 0;
  if (const std::optional<Dim> quotient = exact_div(x, y)) return *quotient;
  if (!y.is_constant()) {
    const bool natural = x.min() >= 0 && y.min() >= 0;
    return make_atom(Kind::Div, {x, y}, natural ? 0 : -kUnbounded, natural ? x.max() : kUnbounded,
                     floor_quotient(x.typical(), y.typical()));
  }
  if (y.value() < 0) return floor_div(-x, -y);

  std::vector<Term> whole;
  for (Term& term : terms_of(x)) {
    if (!term.factors.empty() && term.coefficient % y.value() != 0) continue;
    term.coefficient = floor_quotient(term.coefficient, y.value());
    whole.push_back(std::move(term));
  }
  const Dim quotient = sum_of(std::move(whole));
  return quotient + divide_remainder(x - quotient * y, y.value());
}

Dim ceil_div(const Dim& x, const Dim& y) {
  return y.min() > 0 ? floor_div(x + y - 1, y) : -floor_div(-x, y);
}

Dim floor_mod(const Dim& x, const Dim& y) { return x - floor_div(x, y) * y; }

Dim min(const Dim& x, const Dim& y) { return extreme(Kind::Min, {x, y}); }
Dim max(const Dim& x, const Dim& y) { return extreme(Kind::Max, {x, y}); }
Dim max(std::vector<Dim> candidates) { return extreme(Kind::Max, std::move(candidates)); }

Dim running_sum(const Dim& total, const Dim& term) {
  Dim sum = total + term;
  if (sum.is_constant() || sum.polynomial()->terms.size() <= kLongestPiece) return sum;
  // The least of one operand is that operand, but a sum does not look into it.
  return make_atom(Kind::Min, {sum}, sum.min(), sum.max(), sum.typical());
}

Dim broadcast(const Dim& x, const Dim& y) {
  if (x == y || y == 1) return x;
  if (x == 1) return y;
  if (y.is_constant()) return y;
  if (x.min() > 1 || x.is_constant()) return x;
  if (y.min() > 1) return y;
  std::vector<Dim> operands = flattened(Kind::Broadcast, {x, y});
  if (operands.size() == 1) return operands.front();
  return make_atom(Kind::Broadcast, std::move(operands), std::min(x.min(), y.min()),
                   std::max(x.max(), y.max()), std::max(x.typical(), y.typical()));
}

Dim less(const Dim& x, const Dim& y) {
  if (x.is_constant() && y.is_constant()) return x.value() < y.value() ? 1 : 0;
  if (at_most(y, x)) return 0;
  // Subtracting a huge constant could overflow at run time, which a maximum cannot.
  if (is_huge(x) || is_huge(y)) return negation(equal(max(x, y), x));
  if (at_most(x + 1, y)) return 1;
  return make_atom(Kind::Negative, {x - y}, 0, 1, x.typical() < y.typical() ? 1 : 0);
}

Dim equal(const Dim& x, const Dim& y) {
  if (x == y) return 1;
  if (x.max() < y.min() || y.max() < x.min()) return 0;
  Dim difference = x - y;
  if (difference.is_constant() || difference.min() > 0 || difference.max() < 0) return 0;
  if (difference.polynomial()->terms.front().coefficient < 0) difference = -difference;
  return make_atom(Kind::Zero, {difference}, 0, 1, difference.typical() == 0 ? 1 : 0);
}

Dim select(const Dim& condition, const Dim& then, const Dim& otherwise) {
  if (condition.is_constant()) return condition.value() != 0 ? then : otherwise;
  if (then == otherwise) return then;
  return condition * then + negation(condition) * otherwise;
}

Dim applied(Atom::Kind kind, const std::vector<Dim>& operands) {
  using enum Atom::Kind;
  if (kind == Div) return floor_div(operands[0], operands[1]);
  if (kind == Negative) return less(operands[0], 0);
  if (kind == Zero) return equal(operands[0], 0);
  if (kind == Max) return max(operands);
  Dim result = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) {
    result = kind == Min ? min(result, operands[i]) : broadcast(result, operands[i]);
  }
  return result;
}

Dim element_count(const Shape& shape) {
  Dim count = 1;
  for (const Dim& extent : shape) count *= extent;
  return count;
}

bool is_static(const Shape& shape) {
  return std::all_of(shape.begin(), shape.end(), [](const Dim& x) { return x.is_constant(); });
}

std::vector<int64_t> values_of(const Shape& shape) {
  std::vector<int64_t> values;
  values.reserve(shape.size());
  for (const Dim& extent : shape) {
    if (!extent.is_constant()) {
      throw UnknownSize(
          fmt::format(
              "the size {} must be known at conversion; fix it with --shape, --dim or --const",
              extent.str()),
          shape);
    }
    values.push_back(extent.value());
  }
  return values;
}

Shape joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const Dim& extent : shape) text += (text.empty() ? "" : ", ") + extent.str();
  return "[" + text + "]";
}

}  // namespace nnplay::converter

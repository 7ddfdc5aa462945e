// Dim as a ring: the normal form, sums, products and exact division.
#include "converter/ir/graph/polynomial.h"

#include <algorithm>
#include <unordered_set>

#include "converter/base/error.h"

namespace nnplay::converter {
namespace {

using Fingerprint = std::array<uint64_t, 2>;
using Factor = std::shared_ptr<const Atom>;

/// A few squarings could fill the memory, and expressions are walked and freed by recursion.
constexpr size_t kMostTerms = 10'000;
constexpr size_t kHighestDegree = 64;
constexpr size_t kDeepestAtom = 2'000;
/// Long division takes time quadratic in the quotient's terms, so it gives up after this many.
constexpr size_t kLongestDivision = 100;

void check_expression(size_t measure, size_t limit, const char* unit) {
  if (measure <= limit) return;
  refuse(
      "the expression for a size is past the limit of {} {}; fix the sizes with --shape or --dim",
      limit, unit);
}

uint64_t scramble(uint64_t x) {
  x = (x ^ (x >> 32)) * 0xd6e8feb86659fd93;
  x = (x ^ (x >> 32)) * 0xd6e8feb86659fd93;
  return x ^ (x >> 32);
}

void absorb(Fingerprint& state, uint64_t word) {
  state[0] = scramble(state[0] + word + 0x9e3779b97f4a7c15);
  state[1] = scramble((state[1] ^ word) + state[0]);
}

void absorb(Fingerprint& state, const Fingerprint& other) {
  absorb(state, other[0]);
  absorb(state, other[1]);
}

int64_t exact_sum(int64_t x, int64_t y) {
  int64_t sum = 0;
  if (__builtin_add_overflow(x, y, &sum)) invalid("a size overflows 64 bits: {} + {}", x, y);
  return sum;
}

int64_t exact_product(int64_t x, int64_t y) {
  int64_t product = 0;
  if (__builtin_mul_overflow(x, y, &product)) invalid("a size overflows 64 bits: {} * {}", x, y);
  return product;
}

int64_t saturated_product(int64_t x, int64_t y) {
  int64_t product = 0;
  if (!__builtin_mul_overflow(x, y, &product)) return std::max(product, -kUnbounded);
  return (x < 0) != (y < 0) ? -kUnbounded : kUnbounded;
}

/// A bound that is `none` stays so.
int64_t saturated_sum(int64_t x, int64_t y, int64_t none) {
  int64_t sum = 0;
  if (x == none || y == none) return none;
  if (!__builtin_add_overflow(x, y, &sum)) return std::max(sum, -kUnbounded);
  return x < 0 ? -kUnbounded : kUnbounded;
}

bool factor_precedes(const Factor& x, const Factor& y) { return x->fingerprint < y->fingerprint; }

/// Graded lexicographic order, which products preserve, as long division needs.
bool term_precedes(const Term& x, const Term& y) {
  if (x.factors.size() != y.factors.size()) return x.factors.size() > y.factors.size();
  return std::lexicographical_compare(x.factors.begin(), x.factors.end(), y.factors.begin(),
                                      y.factors.end(), factor_precedes);
}

void summarise(Polynomial& sum) {
  for (const Term& term : sum.terms) {
    int64_t low = term.coefficient;
    int64_t high = term.coefficient;
    int64_t typical = term.coefficient;
    absorb(sum.fingerprint, term.coefficient);
    absorb(sum.fingerprint, term.factors.size());
    for (const Factor& factor : term.factors) {
      absorb(sum.fingerprint, factor->fingerprint);
      std::tie(low, high) =
          std::minmax({saturated_product(low, factor->min), saturated_product(low, factor->max),
                       saturated_product(high, factor->min), saturated_product(high, factor->max)});
      typical = saturated_product(typical, factor->typical);
      sum.from_data |= factor->from_data;
      sum.depth = std::max(sum.depth, factor->depth);
    }
    sum.min = saturated_sum(sum.min, low, -kUnbounded);
    sum.max = saturated_sum(sum.max, high, kUnbounded);
    sum.typical = saturated_sum(sum.typical, typical, kUnbounded);
  }
}

Term product_of(const Term& x, const Term& y) {
  Term product{exact_product(x.coefficient, y.coefficient), {}};
  std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
             std::back_inserter(product.factors), factor_precedes);
  return product;
}

std::optional<Term> quotient_of(const Term& x, const Term& y) {
  if (y.coefficient != -1 && x.coefficient % y.coefficient != 0) return std::nullopt;
  Term quotient{
      y.coefficient == -1 ? exact_product(x.coefficient, -1) : x.coefficient / y.coefficient, {}};
  std::set_difference(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                      std::back_inserter(quotient.factors), factor_precedes);
  if (quotient.factors.size() + y.factors.size() != x.factors.size()) return std::nullopt;
  return quotient;
}

void collect_symbols(const Dim& dim, size_t most, std::unordered_set<uint64_t>& seen,
                     std::vector<const Symbol*>& symbols) {
  if (dim.is_constant()) return;
  for (const Term& term : dim.polynomial()->terms) {
    for (const Factor& factor : term.factors) {
      if (symbols.size() == most) return;
      if (!seen.insert(factor->fingerprint[0]).second) continue;
      if (factor->kind == Atom::Kind::Symbol) symbols.push_back(&factor->symbol);
      for (const Dim& operand : factor->operands) collect_symbols(operand, most, seen, symbols);
    }
  }
}

}  // namespace

std::vector<Term> terms_of(const Dim& dim) {
  if (!dim.is_constant()) return dim.polynomial()->terms;
  if (dim.value() == 0) return {};
  return {Term{dim.value(), {}}};
}

Dim sum_of(std::vector<Term> terms) {
  std::sort(terms.begin(), terms.end(), term_precedes);
  Polynomial sum;
  for (Term& term : terms) {
    if (!sum.terms.empty() && !term_precedes(sum.terms.back(), term)) {
      sum.terms.back().coefficient = exact_sum(sum.terms.back().coefficient, term.coefficient);
    } else {
      sum.terms.push_back(std::move(term));
    }
  }
  std::erase_if(sum.terms, [](const Term& term) { return term.coefficient == 0; });
  if (sum.terms.empty()) return 0;
  if (sum.terms.front().factors.empty()) return sum.terms.front().coefficient;
  check_expression(sum.terms.size(), kMostTerms, "terms");
  check_expression(sum.terms.front().factors.size(), kHighestDegree, "factors in a term");
  summarise(sum);
  return Dim(std::make_shared<const Polynomial>(std::move(sum)));
}

Dim dim_of(Atom atom) {
  if (atom.min == atom.max) return atom.min;
  absorb(atom.fingerprint, static_cast<uint64_t>(atom.kind));
  absorb(atom.fingerprint, atom.symbol.id);
  for (const Dim& operand : atom.operands) {
    absorb(atom.fingerprint, operand.is_constant()
                                 ? Fingerprint{0, static_cast<uint64_t>(operand.value())}
                                 : operand.polynomial()->fingerprint);
    atom.from_data |= operand.from_data();
    if (!operand.is_constant()) atom.depth = std::max(atom.depth, operand.polynomial()->depth + 1);
  }
  check_expression(atom.depth, kDeepestAtom, "levels");
  return sum_of({Term{1, {std::make_shared<const Atom>(std::move(atom))}}});
}

const Atom* atom_of(const Dim& dim, Atom::Kind kind) {
  if (dim.is_constant() || dim.polynomial()->terms.size() != 1) return nullptr;
  const Term& term = dim.polynomial()->terms.front();
  if (term.coefficient != 1 || term.factors.size() != 1) return nullptr;
  return term.factors.front()->kind == kind ? term.factors.front().get() : nullptr;
}

Dim::Dim(Symbol symbol) {
  Atom atom;
  atom.min = symbol.min;
  atom.max = symbol.max;
  atom.typical = std::max(symbol.min, std::min(symbol.typical, symbol.max));
  atom.from_data = symbol.from_data;
  atom.symbol = std::move(symbol);
  *this = dim_of(std::move(atom));
}

int64_t Dim::min() const { return is_constant() ? value_ : polynomial_->min; }
int64_t Dim::max() const { return is_constant() ? value_ : polynomial_->max; }
int64_t Dim::typical() const { return is_constant() ? value_ : polynomial_->typical; }
bool Dim::from_data() const { return !is_constant() && polynomial_->from_data; }
uint64_t Dim::hash() const {
  return is_constant() ? scramble(value_) : polynomial_->fingerprint[0];
}

std::vector<const Symbol*> Dim::symbols(size_t most) const {
  std::unordered_set<uint64_t> seen;
  std::vector<const Symbol*> symbols;
  collect_symbols(*this, most, seen, symbols);
  std::sort(symbols.begin(), symbols.end(),
            [](const Symbol* x, const Symbol* y) { return x->id < y->id; });
  return symbols;
}

bool Dim::operator==(const Dim& other) const {
  if (is_constant() != other.is_constant()) return false;
  return is_constant() ? value_ == other.value_
                       : polynomial_->fingerprint == other.polynomial_->fingerprint;
}

Dim operator+(const Dim& x, const Dim& y) {
  if (x.is_constant() && y.is_constant()) return exact_sum(x.value(), y.value());
  if (x == 0) return y;
  if (y == 0) return x;
  std::vector<Term> terms = terms_of(x);
  for (Term& term : terms_of(y)) terms.push_back(std::move(term));
  return sum_of(std::move(terms));
}

Dim operator*(const Dim& x, const Dim& y) {
  if (x.is_constant() && y.is_constant()) return exact_product(x.value(), y.value());
  if (x == 1) return y;
  if (y == 1) return x;
  const std::vector<Term> left = terms_of(x);
  const std::vector<Term> right = terms_of(y);
  check_expression(left.size() * right.size(), kMostTerms, "terms");
  std::vector<Term> terms;
  for (const Term& a : left) {
    for (const Term& b : right) terms.push_back(product_of(a, b));
  }
  return sum_of(std::move(terms));
}

Dim operator-(const Dim& x) { return x * -1; }
Dim operator-(const Dim& x, const Dim& y) { return x == y ? 0 : x + -y; }

std::optional<Dim> exact_div(const Dim& x, const Dim& y) {
  if (y == 0) return std::nullopt;
  if (y == 1) return x;
  if (x == y) return 1;
  const std::vector<Term> divisor = terms_of(y);
  std::vector<Term> quotient;
  for (Dim rest = x; rest != 0;) {
    // A lone term divides each of the others apart. A sum takes a step of long division for each.
    std::vector<Term> terms = terms_of(rest);
    if (divisor.size() > 1) terms.resize(1);
    if (quotient.size() == kLongestDivision) return std::nullopt;
    for (Term& term : terms) {
      std::optional<Term> part = quotient_of(term, divisor.front());
      if (!part) return std::nullopt;
      term = std::move(*part);
    }
    quotient.insert(quotient.end(), terms.begin(), terms.end());
    rest = rest - sum_of(std::move(terms)) * y;
  }
  return sum_of(std::move(quotient));
}

}  // namespace nnplay::converter

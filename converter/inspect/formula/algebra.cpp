#include "converter/inspect/formula/algebra.h"

#include <bit>
#include <cmath>
#include <utility>

#include "converter/base/error.h"
#include "converter/inspect/formula/functions.h"

namespace nnplay::converter::formula {
namespace {

using Kind = Term::Kind;

/// Far more than any network takes whose equations can be read, and done in a blink.
constexpr double kMostOperations = 300'000;

}  // namespace

void decline_as_too_large() {
  refuse(
      "the network is too large to read as equations; take a part of the ONNX model with "
      "--outputs, or smaller inputs with --shape, or list its steps with plain `nnplay inspect`");
}

void Algebra::spend(double operations) {
  operations_ += operations;
  if (operations_ > kMostOperations) decline_as_too_large();
}

std::optional<double> Algebra::value_of(Expression x) const {
  const Term& term = terms_.at(x);
  return term.kind == Kind::Number ? std::optional(term.constant) : std::nullopt;
}

Expression Algebra::intern(Term term) {
  spend(1);
  std::vector<uint64_t> bits = {std::bit_cast<uint64_t>(term.constant)};
  for (const double factor : term.factors) bits.push_back(std::bit_cast<uint64_t>(factor));
  const auto [entry, is_new] =
      known_.try_emplace({term.kind, term.function, term.operands, std::move(bits)},
                         static_cast<Expression>(terms_.size()));
  if (is_new) {
    term.layer = stems_.size() - 1;
    terms_.push_back(std::move(term));
  }
  return entry->second;
}

Expression Algebra::number(double value) { return intern({.constant = value == 0 ? 0 : value}); }

Expression Algebra::symbol(Label label) {
  terms_.push_back({.kind = Kind::Symbol, .label = std::move(label)});
  return static_cast<Expression>(terms_.size() - 1);
}

Expression Algebra::call(std::string_view function, Expressions operands) {
  spend(static_cast<double>(operands.size()));
  std::vector<double> values;
  for (const Expression operand : operands) {
    if (const auto value = value_of(operand)) values.push_back(*value);
  }
  if (values.size() == operands.size()) return number(evaluate(function, values));
  return intern({.kind = Kind::Call, .function = function, .operands = std::move(operands)});
}

Expression Algebra::affine(Expression x, double factor, double constant) {
  return Sum(*this, constant).add(x, factor).total();
}

Expression Algebra::add(Expression x, Expression y) { return Sum(*this).add(x).add(y).total(); }

Expression Algebra::subtract(Expression x, Expression y) {
  return Sum(*this).add(x).add(y, -1).total();
}

Expression Algebra::multiply(Expression x, Expression y) {
  return Sum(*this).add_product(x, y).total();
}

Expression Algebra::divide(Expression x, Expression y) {
  const std::optional<double> divisor = value_of(y);
  return divisor && *divisor != 0 ? affine(x, 1 / *divisor) : call("/", {x, y});
}

Expression Algebra::sum(const Expressions& terms, double factor) {
  Sum all(*this);
  for (const Expression term : terms) all.add(term, factor);
  return all.total();
}

Expression Algebra::product(const Expressions& factors) {
  Expression all = number(1);
  for (const Expression factor : factors) all = multiply(all, factor);
  return all;
}

Expression Algebra::dot(const Expressions& x, const Expressions& y) {
  Sum all(*this);
  for (size_t i = 0; i < x.size(); ++i) all.add_product(x[i], y.at(i));
  return all.total();
}

Expression Algebra::select(Expression condition, Expression x, Expression y) {
  if (const auto holds = value_of(condition)) return *holds != 0 ? x : y;
  return x == y ? x : call("where", {condition, x, y});
}

Expression Algebra::named(Expression x) {
  if (terms_.at(x).kind == Kind::Sum) x = call(kHold, {x});
  name_terms(x);
  return x;
}

void Algebra::name_terms(Expression x) {
  const Term& whole = terms_.at(x);
  for (const Expression part : whole.kind == Kind::Sum ? whole.operands : Expressions{x}) {
    terms_[part].stands_alone = terms_[part].kind == Kind::Call;
  }
}

Sum& Sum::add(Expression x, double factor) {
  const Term& term = algebra_[x];
  algebra_.spend(term.kind == Kind::Sum ? static_cast<double>(term.operands.size()) : 1);
  if (term.kind == Kind::Number) {
    constant_ += factor * term.constant;
  } else if (term.kind == Kind::Sum) {
    for (size_t i = 0; i < term.operands.size(); ++i) {
      factors_[term.operands[i]] += factor * term.factors[i];
    }
    constant_ += factor * term.constant;
  } else {
    factors_[x] += factor;
  }
  return *this;
}

Sum& Sum::add_product(Expression x, Expression y) {
  if (const auto factor = algebra_.value_of(x)) return add(y, *factor);
  if (const auto factor = algebra_.value_of(y)) return add(x, *factor);
  // (2 x) (3 y) is 6 x y.
  double factor = 1;
  for (Expression* side : {&x, &y}) {
    const Term& term = algebra_[*side];
    if (term.kind != Kind::Sum || term.operands.size() != 1 || term.constant != 0) continue;
    factor *= term.factors[0];
    *side = term.operands[0];
  }
  return add(x == y ? algebra_.call("^", {x, algebra_.number(2)}) : algebra_.call("*", {x, y}),
             factor);
}

Expression Sum::total() const {
  Term sum{.kind = Kind::Sum, .constant = constant_ == 0 ? 0 : constant_};
  for (const auto& [operand, factor] : factors_) {
    // Such a factor does not distribute over a sum.
    if (!std::isfinite(factor)) {
      refuse("a weight is infinite or NaN, which no formula can show; check the model's weights");
    }
    if (factor == 0) continue;
    sum.operands.push_back(operand);
    sum.factors.push_back(factor);
  }
  // A mask of minus infinity swallows what it is added to.
  if (sum.operands.empty() || !std::isfinite(constant_)) return algebra_.number(constant_);
  if (sum.operands.size() == 1 && sum.factors[0] == 1 && constant_ == 0) return sum.operands[0];
  return algebra_.intern(std::move(sum));
}

}  // namespace nnplay::converter::formula

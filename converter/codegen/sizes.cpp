#include "converter/codegen/sizes.h"

#include <algorithm>
#include <cmath>

#include "converter/ir/graph/polynomial.h"

namespace nnplay::converter::codegen {

std::string Sizes::of(const Dim& dim) {
  if (dim.is_constant()) return literal(dim.value());
  if (const Atom* symbol = atom_of(dim, Atom::Kind::Symbol)) return of(*symbol);
  if (const auto known = constants_.find(dim); known != constants_.end()) return known->second;

  const bool checked = may_overflow(dim);
  const auto extend = [&](std::string& all, const std::string& next, bool adds) {
    if (all.empty()) {
      all = next;
    } else if (checked) {
      all = fmt::format("nnp_size_{}({}, {}, &overflow)", adds ? "add" : "multiply", all, next);
    } else if (adds && next.starts_with('-')) {
      all += " - " + next.substr(1);
    } else {
      all += (adds ? " + " : " * ") + next;
    }
  };
  std::string sum;
  for (const Term& term : dim.polynomial()->terms) {
    std::string product;
    for (const auto& factor : term.factors) extend(product, of(*factor), false);
    if (product.empty() || term.coefficient != 1) extend(product, literal(term.coefficient), false);
    extend(sum, product, true);
  }
  const std::string name = fmt::format("n{}", constant_count_++);
  body_.line("const int64_t {} = {};", name, library_.use(sum));
  if (names(sum, "overflow")) {
    body_.line("if (overflow) {}", on_overflow_);
    checks_overflow_ = true;
  }
  return constants_[dim] = name;
}

std::string Sizes::of(const Atom& atom) {
  using enum Atom::Kind;
  if (atom.kind == Symbol) {
    const Variable next{fmt::format("size{}", symbols_.size()), atom.symbol.name};
    return symbols_.try_emplace(atom.symbol.id, next).first->second.name;
  }
  std::string result = of(atom.operands[0]);
  if (atom.kind == Negative) return fmt::format("(int64_t)({} < 0)", result);
  if (atom.kind == Zero) return fmt::format("(int64_t)({} == 0)", result);
  const char* function = atom.kind == Div   ? "divide"
                         : atom.kind == Min ? "min"
                         : atom.kind == Max ? "max"
                                            : "broadcast";
  for (size_t i = 1; i < atom.operands.size(); ++i) {
    result = fmt::format("nnp_size_{}({}, {})", function, result, of(atom.operands[i]));
  }
  return result;
}

bool Sizes::may_overflow(const Dim& dim) const {
  const auto magnitude = [](int64_t x) { return std::abs(static_cast<double>(x)); };
  double sum = 0;
  for (const Term& term : dim.polynomial()->terms) {
    double product = magnitude(term.coefficient);
    for (const auto& atom : term.factors) {
      const Dim factor = converter::sum_of({{1, {atom}}});
      product *= std::max({1.0, magnitude(bounds_.min(factor)), magnitude(bounds_.max(factor))});
    }
    sum += product;
  }
  return sum >= 0x1p62;
}

void Sizes::declare(Code& function) const {
  for (const auto& [id, symbol] : symbols_) {
    function.line("int64_t {} = 0;{}", symbol.name,
                  symbol.meaning.empty() ? "" : " /* " + comment_text(symbol.meaning) + " */");
  }
  if (checks_overflow_) function.line("int overflow = 0;");
  // Some are only ever set.
  for (const auto& [id, symbol] : symbols_) function.line("(void){};", symbol.name);
}

}  // namespace nnplay::converter::codegen

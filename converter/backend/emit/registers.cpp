#include "converter/backend/emit/registers.h"

#include <algorithm>
#include <optional>

#include "converter/base/progress.h"

namespace nnplay::converter {

using schema::RegisterOp;

uint32_t Registers::of(const Dim& dim) {
  if (dim.is_constant()) {
    const auto [entry, added] = constants_.try_emplace(dim.value());
    if (added) entry->second = allocate(dim.value());
    return entry->second;
  }
  if (const auto known = dims_.find(dim); known != dims_.end()) return known->second;
  ProgressInForce::heartbeat();

  std::optional<uint32_t> sum;
  for (const Term& term : dim.polynomial()->terms) {
    std::optional<uint32_t> product;
    const auto multiply = [&](uint32_t factor) {
      product = product ? compute(RegisterOp::Mul, *product, factor) : factor;
    };
    for (const auto& factor : term.factors) multiply(of(*factor));
    if (!product || term.coefficient != 1) multiply(of(Dim(term.coefficient)));
    sum = sum ? compute(RegisterOp::Add, *sum, *product) : *product;
  }
  return dims_[dim] = *sum;
}

std::vector<uint32_t> Registers::of(const std::vector<Dim>& dims) {
  std::vector<uint32_t> registers;
  registers.reserve(dims.size());
  for (const Dim& dim : dims) registers.push_back(of(dim));
  return registers;
}

uint32_t Registers::of(const Atom& atom) {
  if (atom.kind == Atom::Kind::Symbol) {
    return *used_symbols_.insert(of_symbol(atom.symbol.id)).first;
  }
  const std::vector<uint32_t> operands = of(atom.operands);
  uint32_t result = operands[0];
  if (atom.kind == Atom::Kind::Negative) return compute(RegisterOp::Less, result, of(Dim(0)));
  if (atom.kind == Atom::Kind::Zero) return compute(RegisterOp::Equal, result, of(Dim(0)));
  for (size_t i = 1; i < operands.size(); ++i) {
    if (atom.kind == Atom::Kind::Broadcast) {
      // x == 1 ? y : x, as x + (x == 1) * (y - 1)
      const uint32_t is_one = compute(RegisterOp::Equal, result, of(Dim(1)));
      const uint32_t excess = compute(RegisterOp::Add, operands[i], of(Dim(-1)));
      result = compute(RegisterOp::Add, result, compute(RegisterOp::Mul, is_one, excess));
      continue;
    }
    const RegisterOp op = atom.kind == Atom::Kind::Div   ? RegisterOp::Div
                          : atom.kind == Atom::Kind::Min ? RegisterOp::Min
                                                         : RegisterOp::Max;
    result = compute(op, result, operands[i]);
  }
  return result;
}

uint32_t Registers::copy_of(const Dim& dim) {
  const uint32_t value = of(dim);
  return compute(RegisterOp::Add, value, of(Dim(0)));
}

uint32_t Registers::of_symbol(const Dim& symbol) {
  return of_symbol(atom_of(symbol, Atom::Kind::Symbol)->symbol.id);
}

uint32_t Registers::of_symbol(int id) {
  const auto [entry, added] = symbols_.try_emplace(id);
  if (added) entry->second = allocate(0);
  return entry->second;
}

void Registers::begin_segment() {
  code_.clear();
  used_symbols_.clear();
  dims_.clear();
  results_.clear();
}

uint32_t Registers::allocate(int64_t initial_value) {
  initial_values_.push_back(initial_value);
  return static_cast<uint32_t>(initial_values_.size()) - 1;
}

uint32_t Registers::compute(RegisterOp op, uint32_t x, uint32_t y) {
  const auto [entry, added] = results_.try_emplace({op, x, y});
  if (added) {
    entry->second = allocate(0);
    code_.emplace_back(op, entry->second, x, y);
  }
  return entry->second;
}

}  // namespace nnplay::converter

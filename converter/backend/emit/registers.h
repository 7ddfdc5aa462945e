// Turns Dims into registers, and into the straight-line code that computes them.
#pragma once

#include <map>
#include <set>
#include <unordered_map>
#include <vector>

#include "converter/ir/graph/polynomial.h"
#include "schema/nnplay_generated.h"

namespace nnplay::converter {

class Registers {
 public:
  /// The register that holds `dim` in the current segment, whose code grows if it must.
  uint32_t of(const Dim& dim);
  std::vector<uint32_t> of(const std::vector<Dim>& dims);
  /// The same, but never a symbol's own register, so that a move does not change it.
  uint32_t copy_of(const Dim& dim);
  /// The register of a Dim that is one symbol, for setting it.
  uint32_t of_symbol(const Dim& symbol);

  /// What the current segment computes and the symbols that it uses.
  const std::vector<schema::RegisterInstruction>& code() const { return code_; }
  std::vector<uint32_t> symbols() const { return {used_symbols_.begin(), used_symbols_.end()}; }
  /// A segment shares no results with another, which may not have run.
  void begin_segment();

  const std::vector<int64_t>& initial_values() const { return initial_values_; }

 private:
  uint32_t allocate(int64_t initial_value);
  uint32_t of_symbol(int id);
  uint32_t of(const Atom& atom);
  uint32_t compute(schema::RegisterOp op, uint32_t x, uint32_t y);

  std::vector<int64_t> initial_values_;
  std::unordered_map<int64_t, uint32_t> constants_;
  std::unordered_map<int, uint32_t> symbols_;

  std::vector<schema::RegisterInstruction> code_;
  std::set<uint32_t> used_symbols_;
  std::unordered_map<Dim, uint32_t, DimHash> dims_;
  std::map<std::tuple<schema::RegisterOp, uint32_t, uint32_t>, uint32_t> results_;
};

}  // namespace nnplay::converter

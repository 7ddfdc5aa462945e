// Bounds: the range of each size that depends on data, which is what generated C makes room for.
//
// A symbol that has no bounds of its own may get them from the program: one that is read from data
// by the checks that follow, a loop's counter by the loop's condition, and one that is set by moves
// from the values that they give it.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "converter/ir/program/program.h"

namespace nnplay::converter::codegen {

class Bounds {
 public:
  explicit Bounds(const Program& program);

  /// kUnbounded, or its negation, if there is none.
  int64_t min(const Dim& dim) const { return tightened(dim).min(); }
  int64_t max(const Dim& dim) const { return tightened(dim).max(); }

 private:
  Dim tightened(const Dim& dim) const;
  void assume(const Dim& symbol, int64_t min, int64_t max);
  /// Whether the condition is 0 whenever the symbol is in this range.
  bool is_false_within(const Dim& condition, const Dim& symbol, int64_t min, int64_t max);
  /// The last value of the symbol for which the condition may hold.
  std::optional<int64_t> last_allowed(const Dim& condition, const Dim& symbol);

  void bound_by_checks(const Dim& symbol, const std::vector<Check>& checks);
  void bound_by_moves(const Dim& symbol, const Program& program);

  /// By id, each symbol again, in the range that the program bounds it to.
  std::map<int, Dim> symbols_;
  mutable std::unordered_map<Dim, Dim, DimHash> tightened_;
};

/// The symbol that `dim` is.
const Symbol& symbol_of(const Dim& dim);

}  // namespace nnplay::converter::codegen

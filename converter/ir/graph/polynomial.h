// The inside of a Dim, for the algebra and for the code that turns it into register instructions.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "converter/ir/graph/dim.h"

namespace nnplay::converter {

/// What is worked out once, when an expression is made.
struct Summary {
  /// Expressions share their parts, so walking two of them could take exponential time. They are
  /// compared and ordered by these 128 bits instead.
  std::array<uint64_t, 2> fingerprint{};
  int64_t min = 0;
  int64_t max = 0;
  int64_t typical = 0;
  bool from_data = false;
  /// How many atoms lie one inside another, at most.
  int depth = 0;
};

struct Atom : Summary {
  /// Div has two operands. Negative and Zero are conditions on one. The others take any number.
  enum class Kind : uint8_t { Symbol, Div, Min, Max, Broadcast, Negative, Zero };

  Kind kind = Kind::Symbol;
  Symbol symbol;
  std::vector<Dim> operands;
};

struct Term {
  int64_t coefficient = 0;
  /// In the order of their fingerprints. None in the constant term.
  std::vector<std::shared_ptr<const Atom>> factors;
};

struct Polynomial : Summary {
  /// Highest degree first, so that a constant term is last. No coefficient is zero.
  std::vector<Term> terms;
};

/// The terms of any Dim; none for 0.
std::vector<Term> terms_of(const Dim& dim);
/// The normal form of a sum.
Dim sum_of(std::vector<Term> terms);
/// Fills in the atom's fingerprint and `from_data`; its bounds and typical value are the caller's.
Dim dim_of(Atom atom);
/// The atom that `dim` consists of, if it is one of this kind.
const Atom* atom_of(const Dim& dim, Atom::Kind kind);
/// The function that makes this kind of atom, other than a symbol, on these operands.
Dim applied(Atom::Kind kind, const std::vector<Dim>& operands);

}  // namespace nnplay::converter

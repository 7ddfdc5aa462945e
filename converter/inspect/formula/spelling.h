// How names, numbers, sums and calls are written, as text and in LaTeX.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "converter/inspect/formula/algebra.h"
#include "nnplay/formula.hpp"

namespace nnplay::converter::formula {

struct Phrase {
  /// From the loosest to the tightest.
  enum class Binding { Sum, Product, Power, Whole };

  std::string text;
  Binding binding = Binding::Whole;
};

/// A user's name as it is if it looks like a variable, and otherwise in quotes, with escapes.
std::string quoted_if_needed(std::string_view name);

class Spelling {
 public:
  /// Numbers get the fewest digits that give back their float32, or with `doubles` their float64.
  Spelling(Notation notation, bool doubles)
      : latex_(notation == Notation::Latex), doubles_(doubles) {}

  std::string label(const Label& label) const;
  /// A value between layers, such as h2[0].
  std::string hidden(char stem, int64_t number, std::optional<int64_t> index) const;
  Phrase number(double value) const;
  Phrase sum(const Term& sum, const std::vector<Phrase>& operands) const;
  Phrase call(std::string_view function, const std::vector<Phrase>& operands) const;

  std::string equation(const std::string& left, const std::string& right) const;
  std::string page(const std::vector<std::string>& remarks,
                   const std::vector<std::string>& equations) const;

 private:
  std::string subscript(const std::vector<int64_t>& indices) const;
  std::string times() const { return latex_ ? " \\cdot " : " * "; }

  bool latex_;
  bool doubles_;
};

}  // namespace nnplay::converter::formula

// Sizes: Dims as C, in the body of `run`. A symbol is a variable of the function, and any other
// Dim a constant of its segment, which is declared just before its first use.
#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "converter/codegen/bounds.h"
#include "converter/codegen/code.h"
#include "converter/codegen/library.h"

namespace nnplay::converter {
struct Atom;
}

namespace nnplay::converter::codegen {

class Sizes {
 public:
  /// `on_overflow` is the statement that ends a run whose sizes do not fit 64 bits.
  Sizes(const Bounds& bounds, Library& library, Code& body, std::string on_overflow)
      : bounds_(bounds), library_(library), body_(body), on_overflow_(std::move(on_overflow)) {}

  /// A number, or the name of an int64_t.
  std::string of(const Dim& dim);
  void begin_segment() { constants_.clear(); }

  /// Declares what the body has used, at the top of the function.
  void declare(Code& function) const;
  /// How many variables and constants that is.
  int64_t count() const { return std::ssize(symbols_) + constant_count_; }

 private:
  std::string of(const Atom& atom);
  bool may_overflow(const Dim& dim) const;

  struct Variable {
    std::string name;
    std::string meaning;
  };

  const Bounds& bounds_;
  Library& library_;
  Code& body_;
  std::string on_overflow_;
  std::map<int, Variable> symbols_;
  std::unordered_map<Dim, std::string, DimHash> constants_;
  int64_t constant_count_ = 0;
  bool checks_overflow_ = false;
};

}  // namespace nnplay::converter::codegen

// Expressions over real numbers, simplified as they are made.
//
// Equal expressions are one node, and a node comes after its operands. No term of a sum is a sum or
// a number, which is what merges linear layers into one.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace nnplay::converter::formula {

/// The position of a node.
using Expression = uint32_t;
using Expressions = std::vector<Expression>;

/// What a reader calls one element of a tensor.
struct Label {
  std::string name;
  std::vector<int64_t> indices;
  /// The value that a state has after the run.
  bool primed = false;
};

struct Term {
  enum class Kind { Number, Symbol, Sum, Call };

  Kind kind = Kind::Number;
  /// Of a Call; functions.cpp lists them.
  std::string_view function;
  Expressions operands;
  /// Of a Sum, one for each operand.
  std::vector<double> factors;
  /// A Number's value, or what a Sum adds to its operands.
  double constant = 0;
  /// Of a Symbol.
  Label label;
  /// The layer that made it, as a position in Algebra::stems.
  size_t layer = 0;
  /// Whether it reads better on a line of its own.
  bool stands_alone = false;
};

/// A Call that only keeps its operand from merging into sums.
inline constexpr std::string_view kHold = "hold";

[[noreturn]] void decline_as_too_large();

class Algebra {
 public:
  const Term& operator[](Expression x) const { return terms_.at(x); }
  size_t size() const { return terms_.size(); }
  std::optional<double> value_of(Expression x) const;

  Expression number(double value);
  Expression symbol(Label label);
  /// Folds to a number if all the operands are numbers.
  Expression call(std::string_view function, Expressions operands);

  /// factor * x + constant
  Expression affine(Expression x, double factor, double constant = 0);
  Expression add(Expression x, Expression y);
  Expression subtract(Expression x, Expression y);
  Expression multiply(Expression x, Expression y);
  Expression divide(Expression x, Expression y);
  Expression sum(const Expressions& terms, double factor = 1);
  Expression product(const Expressions& factors);
  Expression dot(const Expressions& x, const Expressions& y);
  /// `x` where the condition is not 0, and otherwise `y`.
  Expression select(Expression condition, Expression x, Expression y);

  /// `x`, which will have a name and stay whole inside sums.
  Expression named(Expression x);
  /// Gives names to the terms of `x` that are not linear.
  void name_terms(Expression x);

  /// What is made from here on belongs together, and has names that begin with `stem`.
  void begin_layer(char stem = 'h') { stems_.push_back(stem); }
  const std::string& stems() const { return stems_; }

  /// Declines the network once it has taken too much work. Call it before the work.
  void spend(double operations);

 private:
  friend class Sum;
  /// Numbers are compared by their bits, since NaN has no order.
  using Key = std::tuple<Term::Kind, std::string_view, Expressions, std::vector<uint64_t>>;

  Expression intern(Term term);

  std::vector<Term> terms_;
  std::map<Key, Expression> known_;
  std::string stems_ = "h";
  double operations_ = 0;
};

/// A linear combination that is being added up.
class Sum {
 public:
  explicit Sum(Algebra& algebra, double constant = 0) : algebra_(algebra), constant_(constant) {}

  Sum& add(Expression x, double factor = 1);
  Sum& add_product(Expression x, Expression y);
  Expression total() const;

 private:
  Algebra& algebra_;
  std::map<Expression, double> factors_;
  double constant_;
};

}  // namespace nnplay::converter::formula

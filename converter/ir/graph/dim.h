// Dim: an integer that may depend on sizes which are known only at run time.
//
// A Dim is a polynomial over *atoms*: symbols, and the few functions (floor division, min, max,
// comparisons) that polynomials cannot express. It is kept in a normal form, so that the usual ways
// of spelling one size compare equal. `==` therefore means "provably equal", and `!=` means only
// "not known to be".
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace nnplay::converter {

/// As a bound, this and its negation stand for "none".
inline constexpr int64_t kUnbounded = std::numeric_limits<int64_t>::max();

struct Symbol {
  /// Unique within a conversion.
  int id = 0;
  /// For messages: `x[2]`.
  std::string name;
  int64_t min = -kUnbounded;
  int64_t max = kUnbounded;
  /// The value to plan and tune for.
  int64_t typical = 1;
  /// Whether it is set in the course of a run, and not by an input's shape.
  bool from_data = true;
  /// Whether it only occurs as the least of itself and another size, and in no output's shape.
  bool only_shortens = false;
};

struct Polynomial;

class Dim {
 public:
  Dim(int64_t value = 0) : value_(value) {}
  explicit Dim(Symbol symbol);
  explicit Dim(std::shared_ptr<const Polynomial> polynomial) : polynomial_(std::move(polynomial)) {}

  bool is_constant() const { return polynomial_ == nullptr; }
  /// The value of a constant.
  int64_t value() const { return value_; }
  /// Null for a constant.
  const Polynomial* polynomial() const { return polynomial_.get(); }

  /// Bounds that hold for all values of the symbols; not always tight.
  int64_t min() const;
  int64_t max() const;
  int64_t typical() const;
  bool from_data() const;

  /// Each symbol that it depends on, once; or just so many of them.
  std::vector<const Symbol*> symbols(size_t most = SIZE_MAX) const;
  uint64_t hash() const;
  std::string str() const;

  bool operator==(const Dim& other) const;

 private:
  int64_t value_ = 0;
  std::shared_ptr<const Polynomial> polynomial_;
};

struct DimHash {
  size_t operator()(const Dim& dim) const { return dim.hash(); }
};

Dim operator+(const Dim& x, const Dim& y);
Dim operator-(const Dim& x, const Dim& y);
Dim operator*(const Dim& x, const Dim& y);
Dim operator-(const Dim& x);
inline Dim& operator+=(Dim& x, const Dim& y) { return x = x + y; }
inline Dim& operator*=(Dim& x, const Dim& y) { return x = x * y; }

/// total + term, for sums of any length. A long one becomes an atom, of which less can be proved.
Dim running_sum(const Dim& total, const Dim& term);

/// Division by zero gives 0.
Dim floor_div(const Dim& x, const Dim& y);
Dim ceil_div(const Dim& x, const Dim& y);
/// With the sign of y.
Dim floor_mod(const Dim& x, const Dim& y);
/// The q for which x = q * y whatever the symbols are, if one is found.
std::optional<Dim> exact_div(const Dim& x, const Dim& y);

Dim min(const Dim& x, const Dim& y);
Dim max(const Dim& x, const Dim& y);
Dim max(std::vector<Dim> candidates);
inline Dim clamp(const Dim& x, const Dim& low, const Dim& high) { return min(max(x, low), high); }
/// The extent of two that broadcast: x, unless it is 1.
Dim broadcast(const Dim& x, const Dim& y);

/// Conditions are Dims that are 0 or 1.
Dim less(const Dim& x, const Dim& y);
Dim equal(const Dim& x, const Dim& y);
inline Dim negation(const Dim& condition) { return 1 - condition; }
inline Dim less_equal(const Dim& x, const Dim& y) { return negation(less(y, x)); }
inline Dim both(const Dim& x, const Dim& y) { return min(x, y); }
inline Dim either(const Dim& x, const Dim& y) { return max(x, y); }
Dim select(const Dim& condition, const Dim& then, const Dim& otherwise);

/// Whether x <= y can be proved.
bool at_most(const Dim& x, const Dim& y);

using Shape = std::vector<Dim>;

Dim element_count(const Shape& shape);
bool is_static(const Shape& shape);
/// The values of a static shape.
std::vector<int64_t> values_of(const Shape& shape);
inline Shape shape_of(const std::vector<int64_t>& extents) {
  return {extents.begin(), extents.end()};
}
/// The axes from `begin` up to `end`.
inline Shape part_of(const Shape& shape, size_t begin, size_t end) {
  return {shape.begin() + begin, shape.begin() + end};
}
Shape joined(Shape front, const Shape& back);
/// "[1, 3, x[2], x[3]]"
std::string to_string(const Shape& shape);

}  // namespace nnplay::converter

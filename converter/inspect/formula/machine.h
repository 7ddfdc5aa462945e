// A player's registers and memories, with an expression in place of each number.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "converter/inspect/formula/algebra.h"
#include "schema/element_type.h"
#include "schema/fields.h"
#include "schema/nnplay_generated.h"

namespace nnplay::converter::formula {

using Extents = std::vector<int64_t>;

/// Declines a shape that has too many elements to be walked.
int64_t count_of(const Extents& shape);
/// The indices of the element at a row-major position.
Extents indices_of(int64_t position, const Extents& shape);

/// An operand with its registers read.
struct Place {
  schema::Memory memory = schema::Memory::None;
  uint32_t block = 0;
  ElementType type = ElementType::None;
  /// In bytes.
  int64_t offset = 0;
  Extents shape;
  /// In elements.
  Extents strides;

  explicit operator bool() const { return memory != schema::Memory::None; }
  /// In bytes. Indices that are left out at the end are 0.
  int64_t offset_of(const Extents& indices) const;
};

/// A dense, row-major tensor of expressions.
struct Values {
  Extents shape;
  Expressions elements;

  /// Indices that are left out at the end are 0. Both check their bounds.
  Expression at(const Extents& indices) const;
  Expressions row(int64_t number) const;
};

/// The player has bound the same program to the same shapes, so each step's operands agree. Even
/// so, nothing here relies on that to stay inside its memory.
class Machine {
 public:
  Machine(const schema::Program& program, std::span<const std::byte> weights, Algebra& algebra);

  Algebra& algebra() const { return algebra_; }
  /// Whether some number needs more digits than a float32 has.
  bool met_doubles() const { return met_doubles_; }

  /// Declines a value so large that arithmetic on sizes could overflow.
  int64_t size(uint32_t index) const;
  void set_register(uint32_t index, int64_t value) { registers_.at(index) = value; }
  void enter(const schema::Segment& segment);
  /// Gives the number of the next segment.
  uint32_t leave(const schema::Segment& segment);

  Place place_of(const schema::Operand& operand) const;
  Values load(const Place& place);
  void store(const Place& place, const Expressions& elements);
  /// The number that lies at this offset in the weights.
  double weight(int64_t offset, ElementType type) const;

 private:
  using Address = std::tuple<schema::Memory, uint32_t, int64_t>;
  struct Cell {
    ElementType type;
    Expression value;
  };

  template <class T>
  T stored(int64_t offset) const;
  Expression load_element(const Place& place, int64_t offset);

  const schema::Program& program_;
  std::span<const std::byte> weights_;
  Algebra& algebra_;
  std::vector<int64_t> registers_;
  /// What has been written, which never overlaps.
  std::map<Address, Cell> cells_;
  bool met_doubles_ = false;
};

}  // namespace nnplay::converter::formula

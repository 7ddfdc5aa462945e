// Constant arrays as C, exact to the bit.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "schema/element_type.h"

namespace nnplay::converter::codegen {

/// Takes a file's text, a piece at a time.
using Sink = std::function<void(std::string_view)>;

struct ConstantArray {
  std::string name;
  ElementType type = ElementType::U8;
  std::vector<std::byte> bytes;

  /// C has no empty arrays, so at least 1.
  int64_t count() const;
  /// Whether it has an infinity or a NaN, which no literal spells. It is then a union, which is
  /// initialised with their bits.
  bool needs_bits() const;
  /// An expression for its first element's address.
  std::string address() const { return needs_bits() ? name + ".values" : name; }
  /// `attribute` follows the declarator.
  void define(const Sink& sink, const std::string& attribute) const;
};

}  // namespace nnplay::converter::codegen

// What the rules that call kernels write with: sizes in text, structs and indices.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "converter/codegen/step_writer.h"

namespace nnplay::converter::codegen {

/// As fmt::format, but an argument may be a Dim.
template <class... Arguments>
std::string spell(StepWriter& writer, std::string_view format, const Arguments&... arguments) {
  [[maybe_unused]] const auto spelled = [&]<class T>(const T& argument) {
    if constexpr (std::is_same_v<T, Dim>) {
      return writer.size(argument);
    } else {
      return fmt::to_string(argument);
    }
  };
  // A list is evaluated in order, so that sizes get the same names from every compiler.
  const std::vector<std::string> texts = {spelled(arguments)...};
  return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return fmt::format(fmt::runtime(format), texts[kIndex]...);
  }(std::index_sequence_for<Arguments...>{});
}

/// Writes what `spell` gives as a line.
template <class... Arguments>
void put(StepWriter& writer, std::string_view format, const Arguments&... arguments) {
  writer.lines(spell(writer, format, arguments...));
}

/// A member of a struct, and its value: a size, or an expression that is empty for zero.
struct Field {
  Field(std::string name, std::string text) : name(std::move(name)), text(std::move(text)) {}
  Field(std::string name, Dim size) : name(std::move(name)), size(std::move(size)) {}

  std::string name;
  std::string text;
  Dim size;
};
using Fields = std::vector<Field>;

/// Declares a variable of a kernel's struct, whose other members are zero. C++ has no designated
/// initialisers before 2020, so these are assignments.
void declare(StepWriter& writer, std::string_view type, std::string_view name,
             const Fields& fields);

/// Empty for an operand that is absent.
std::string address_of(StepWriter& writer, const Pointer& pointer, const Indices& indices);

/// `indices`, and then `more`.
Indices followed(Indices indices, const Indices& more);
/// The expression "(x + y)", or one of them if the other is "0".
std::string sum_of(const std::string& x, const std::string& y);
/// The expression "x * factor", or less.
std::string times(StepWriter& writer, const std::string& x, const Dim& factor);
/// The indices of element number `flat`, a name, of a row-major array.
Indices unflattened(StepWriter& writer, const std::string& flat, const Shape& shape);

/// Opens a loop over `count` things, `most` at a time: `first`, and those after it up to `rows`.
void open_blocks(StepWriter& writer, const Dim& count, int64_t most);

}  // namespace nnplay::converter::codegen

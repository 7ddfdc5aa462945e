// Code: C text, written a line at a time, and the spellings of values in it.
#pragma once

#include <fmt/format.h>

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "schema/element_type.h"

namespace nnplay::converter::codegen {

class Code {
 public:
  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    lines(fmt::format(format, std::forward<Arguments>(arguments)...));
  }
  /// Writes `head {` and indents what follows.
  template <class... Arguments>
  void open(fmt::format_string<Arguments...> head, Arguments&&... arguments) {
    open_block(fmt::format(head, std::forward<Arguments>(arguments)...));
  }
  /// Ends the `blocks` innermost blocks.
  void close(int blocks = 1);
  /// `} else {`
  void otherwise();
  /// Text of any number of lines, each indented.
  void lines(std::string_view text);

  const std::string& text() const { return text_; }

 private:
  void open_block(const std::string& head);

  std::string text_;
  int depth_ = 0;
};

/// The return codes of the generated `run`.
enum class Failure : uint8_t { Check = 1, Index = 2, Size = 3, Layer = 4, Division = 5 };

/// "float", "int64_t"; "uint16_t" for the 16-bit floats and "uint8_t" for Bool.
const char* c_type(ElementType type);

/// Constant expressions with exactly these values, but for the payload of a NaN.
std::string literal(float value);
std::string literal(double value);
std::string literal(int64_t value);
/// The element at `bytes`, as a value of its c_type.
std::string literal(ElementType type, const std::byte* bytes);

/// Whether the identifier occurs in the code.
bool names(std::string_view code, std::string_view identifier);
/// The code with each identifier replaced by what `replace` makes of it.
std::string with_identifiers(std::string_view code,
                             const std::function<std::string(const std::string&)>& replace);
std::string without_comments(std::string_view code);
std::string upper_case(std::string text);

/// Anyone's text, as printable ASCII that can stand on one line inside a comment.
std::string comment_text(std::string_view text);

}  // namespace nnplay::converter::codegen

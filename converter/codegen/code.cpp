#include "converter/codegen/code.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace nnplay::converter::codegen {
namespace {

/// C99 promises lines of 4095 characters, and a name may be of any length.
constexpr size_t kLongestComment = 300;

bool is_word_character(char c) {
  return c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/// The shortest decimal that reads back as the value. C++ had no hexadecimal floats until 2017.
template <class T>
std::string real_literal(T value, const char* suffix) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value < 0 ? "-INFINITY" : "INFINITY";
  const std::string digits = fmt::format("{}", value);
  return digits + (digits.find_first_of(".e") == std::string::npos ? ".0" : "") + suffix;
}

template <class T>
T load(const std::byte* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

}  // namespace

void Code::lines(std::string_view text) {
  do {
    const std::string_view line = text.substr(0, text.find('\n'));
    if (!line.empty()) text_.append(2 * static_cast<size_t>(depth_), ' ').append(line);
    text_ += '\n';
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  } while (!text.empty());
}

void Code::open_block(const std::string& head) {
  lines(head.empty() ? "{" : head + " {");
  ++depth_;
}

void Code::close(int blocks) {
  for (int i = 0; i < blocks; ++i) {
    --depth_;
    lines("}");
  }
}

void Code::otherwise() {
  --depth_;
  open_block("} else");
}

const char* c_type(ElementType type) {
  using enum ElementType;
  switch (type) {
    case F32: return "float";
    case F64: return "double";
    case I8: return "int8_t";
    case I16: return "int16_t";
    case I32: return "int32_t";
    case I64: return "int64_t";
    case F16:
    case BF16:
    case U16: return "uint16_t";
    case U32: return "uint32_t";
    case U64: return "uint64_t";
    default: return "uint8_t";
  }
}

std::string literal(float value) { return real_literal(value, "f"); }
std::string literal(double value) { return real_literal(value, ""); }
std::string literal(int64_t value) {
  return value == INT64_MIN ? "INT64_MIN" : std::to_string(value);
}

std::string literal(ElementType type, const std::byte* bytes) {
  using enum ElementType;
  switch (type) {
    case F32: return literal(load<float>(bytes));
    case F64: return literal(load<double>(bytes));
    case I8: return std::to_string(load<int8_t>(bytes));
    case I16: return std::to_string(load<int16_t>(bytes));
    case I32: return std::to_string(load<int32_t>(bytes));
    case I64: return literal(load<int64_t>(bytes));
    case F16:
    case BF16:
    case U16: return std::to_string(load<uint16_t>(bytes));
    case U32: return fmt::format("{:#x}u", load<uint32_t>(bytes));
    case U64: return fmt::format("{:#x}u", load<uint64_t>(bytes));
    default: return std::to_string(load<uint8_t>(bytes));
  }
}

bool names(std::string_view code, std::string_view identifier) {
  for (size_t at = code.find(identifier); at != code.npos; at = code.find(identifier, at + 1)) {
    const size_t end = at + identifier.size();
    if ((at == 0 || !is_word_character(code[at - 1])) &&
        (end == code.size() || !is_word_character(code[end]))) {
      return true;
    }
  }
  return false;
}

std::string with_identifiers(std::string_view code,
                             const std::function<std::string(const std::string&)>& replace) {
  std::string result;
  while (!code.empty()) {
    const size_t length = std::ranges::find_if_not(code, is_word_character) - code.begin();
    result += length == 0 ? std::string(1, code[0]) : replace(std::string(code.substr(0, length)));
    code.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string without_comments(std::string_view code) {
  std::string result;
  for (size_t begin = code.find("/*"); begin != code.npos; begin = code.find("/*")) {
    result += code.substr(0, begin);
    code.remove_prefix(std::min(code.find("*/", begin), code.size() - 2) + 2);
  }
  return result.append(code);
}

std::string upper_case(std::string text) {
  for (char& c : text) {
    if (c >= 'a' && c <= 'z') c = static_cast<char>(c - 'a' + 'A');
  }
  return text;
}

std::string comment_text(std::string_view text) {
  std::string result;
  for (const char c : text) {
    if (result.size() >= kLongestComment) return result + "...";
    // A star could open or close a comment, two question marks begin a trigraph, and a backslash
    // could join lines.
    const bool harmless = c >= ' ' && c <= '~' && c != '*' && c != '?' && c != '\\';
    result += harmless ? std::string(1, c) : fmt::format("%{:02X}", static_cast<uint8_t>(c));
  }
  return result;
}

}  // namespace nnplay::converter::codegen

// Text to and from people: safe spellings of their names, units, tables and messages.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace nnplay::cli {

/// Whether a byte of UTF-8 belongs to the character before it.
inline bool is_continuation(char byte) { return (byte & 0xc0) == 0x80; }

/// `text` with each byte of a control character or of invalid UTF-8 spelt as \xNN.
std::string printable(std::string_view text);
/// The same, in double quotes.
std::string quote(std::string_view text);

/// Empty pieces are kept, so there is always at least one.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);

/// Nothing unless all of `text` is one number that fits.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const auto result = std::from_chars(text.data(), text.data() + text.size(), value);
  if (result.ec != std::errc() || result.ptr != text.data() + text.size()) return std::nullopt;
  return value;
}

/// "1.5 MiB".
std::string format_bytes(uint64_t bytes);
/// "12.3 ms".
std::string format_duration(double microseconds);
/// "[1, 3, 224, 224]".
std::string format_shape(std::span<const int64_t> shape);

using Table = std::vector<std::vector<std::string>>;
/// Prints indented columns of printable cells. `alignment` has an 'l' or an 'r' for each column.
void print_table(const Table& rows, std::string_view alignment);

/// These write to standard error. Of the control characters, only line breaks are let through.
void print_error(std::string_view message) noexcept;
void print_notice(std::string_view message) noexcept;

/// While it lives, this thread's notices are appended to a list instead.
class NoticeDiversion {
 public:
  explicit NoticeDiversion(std::vector<std::string>& notices);
  NoticeDiversion(const NoticeDiversion&) = delete;
  ~NoticeDiversion();

 private:
  std::vector<std::string>* previous_;
};

}  // namespace nnplay::cli

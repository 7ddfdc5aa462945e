// Splits what users write, and spells their names so that they are safe in a message.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace nnplay {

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

/// "[1, 3, 224, 224]".
std::string format_shape(std::span<const int64_t> shape);

}  // namespace nnplay

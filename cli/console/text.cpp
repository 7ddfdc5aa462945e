// Text to and from people: safe spellings of their names, units, tables and messages.
#include "cli/console/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

namespace nnplay::cli {
namespace {

/// The bytes in the character that `text` starts with, or 0 if a terminal should not get it.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f;
  const size_t length = lead >= 0xf8   ? 0
                        : lead >= 0xf0 ? 4
                        : lead >= 0xe0 ? 3
                        : lead >= 0xc0 ? 2
                                       : 0;
  if (length == 0 || length > text.size()) return 0;
  uint32_t code = lead & (0x7f >> length);
  for (size_t i = 1; i < length; ++i) {
    if (!is_continuation(text[i])) return 0;
    code = code << 6 | (text[i] & 0x3f);
  }
  // By length. Below these lie overlong spellings and, up to 0x9f, more control characters.
  constexpr uint32_t kLowest[] = {0, 0, 0xa0, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  const bool reorders = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return code < kLowest[length] || code > 0x10ffff || surrogate || reorders ? 0 : length;
}

size_t count_characters(const std::string& text) {
  return text.size() - std::count_if(text.begin(), text.end(), is_continuation);
}

thread_local std::vector<std::string>* diverted_notices = nullptr;

void print_message(const char* kind, std::string_view message) noexcept {
  try {
    std::vector<std::string> lines = split(message, '\n');
    for (std::string& line : lines) line = printable(line);
    std::fprintf(stderr, "%s: %s\n", kind, join(lines, "\n").c_str());
  } catch (const std::exception&) {
    std::fputs("error: out of memory\n", stderr);
  }
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    if (length == 0) result += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    result += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string quote(std::string_view text) { return '"' + printable(text) + '"'; }

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> pieces;
  for (;;) {
    const size_t end = text.find(separator);
    pieces.emplace_back(text.substr(0, end));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

std::string join(const std::vector<std::string>& pieces, std::string_view separator) {
  std::string result;
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (i > 0) result += separator;
    result += pieces[i];
  }
  return result;
}

std::string format_bytes(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr const char* kUnits[] = {"KiB", "MiB", "GiB"};
  double value = bytes / 1024.0;
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < std::size(kUnits); ++unit) value /= 1024;
  return fmt::format("{:.1f} {}", value, kUnits[unit]);
}

std::string format_duration(double microseconds) {
  if (microseconds < 1e3) return fmt::format("{:.1f} us", microseconds);
  if (microseconds < 1e6) return fmt::format("{:.2f} ms", microseconds / 1e3);
  return fmt::format("{:.2f} s", microseconds / 1e6);
}

std::string format_shape(std::span<const int64_t> shape) {
  std::vector<std::string> sizes;
  for (const int64_t size : shape) sizes.push_back(std::to_string(size));
  return '[' + join(sizes, ", ") + ']';
}

void print_table(const Table& rows, std::string_view alignment) {
  std::vector<size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], count_characters(printable(row[i])));
    }
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      const std::string padding(widths[i] - count_characters(cell), ' ');
      line += "  " + (alignment[i] == 'r' ? padding + cell : cell + padding);
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

void print_error(std::string_view message) noexcept { print_message("error", message); }

void print_notice(std::string_view message) noexcept {
  if (diverted_notices == nullptr) return print_message("notice", message);
  try {
    diverted_notices->emplace_back(message);
  } catch (const std::exception&) {
    print_message("notice", message);
  }
}

NoticeDiversion::NoticeDiversion(std::vector<std::string>& notices) : previous_(diverted_notices) {
  diverted_notices = &notices;
}

NoticeDiversion::~NoticeDiversion() { diverted_notices = previous_; }

}  // namespace nnplay::cli

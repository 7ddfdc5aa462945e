#include "cli/console/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

namespace nnplay::cli {
namespace {

size_t count_characters(const std::string& text) {
  return text.size() - std::count_if(text.begin(), text.end(), is_continuation);
}

void print_message(const char* kind, std::string_view message) noexcept {
  try {
    std::fprintf(stderr, "%s: %s\n", kind, printable_lines(message).c_str());
  } catch (const std::exception&) {
    std::fputs("error: out of memory\n", stderr);
  }
}

}  // namespace

std::string printable_lines(std::string_view text) {
  std::vector<std::string> lines = split(text, '\n');
  for (std::string& line : lines) line = printable(line);
  return join(lines, "\n");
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

void print_notice(std::string_view message) noexcept { print_message("notice", message); }

}  // namespace nnplay::cli

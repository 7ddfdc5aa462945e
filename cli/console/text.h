// Text for a terminal: units, tables and messages.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "converter/user_input/text.h"

namespace nnplay::cli {

/// `printable`, but for the line breaks, which stay.
std::string printable_lines(std::string_view text);

/// "1.5 MiB".
std::string format_bytes(uint64_t bytes);
/// "12.3 ms".
std::string format_duration(double microseconds);

using Table = std::vector<std::vector<std::string>>;
/// Prints indented columns of printable cells. `alignment` has an 'l' or an 'r' for each column.
void print_table(const Table& rows, std::string_view alignment);

/// These write to standard error. Of the control characters, only line breaks are let through.
void print_error(std::string_view message) noexcept;
void print_notice(std::string_view message) noexcept;

}  // namespace nnplay::cli

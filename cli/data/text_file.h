// Text files, as editors on any system save them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace nnplay::cli {

/// As UTF-8 with no byte order mark, with "\n" for its line ends, and with no empty lines at its
/// end. Nothing if `file` is not text in UTF-8, or in UTF-16 or UTF-32 with a byte order mark.
std::optional<std::string> decode_text(std::string_view file);

/// Reads a file so. Throws if it is not such text.
std::string read_text(const std::string& path);

}  // namespace nnplay::cli

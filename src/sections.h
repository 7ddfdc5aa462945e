// Finds the program and the weights in a file, or says what else the file is.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace nnplay::player {

struct Sections {
  uint32_t format_version = 0;
  std::span<const std::byte> program;
  std::span<const std::byte> weights;
};

/// Checks the header's and the program's checksums, and on request the weights'. `name` is what
/// messages call the file.
Sections find_sections(std::span<const std::byte> file, std::string_view name, bool verify_weights);

}  // namespace nnplay::player

// Finds the program and the weights in a file, or says what else the file is.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "schema/file_header.h"
#include "schema/nnplay_generated.h"

namespace nnplay::player {

struct Sections {
  uint32_t format_version = 0;
  std::span<const std::byte> program;
  std::span<const std::byte> weights;
};

/// Checks the header, and that its sections lie inside a file of this size. `start` is as much of
/// the header as the file has, or more. Here and below, `name` is what messages call the file.
FileHeader read_header(std::span<const std::byte> start, uint64_t file_size, std::string_view name);

/// Checks the program's checksum.
Sections find_sections(std::span<const std::byte> file, const FileHeader& header,
                       std::string_view name);

void check_weights(uint64_t checksum, const FileHeader& header, std::string_view name);

/// Checks only that every table lies inside the section. verify.h checks what the tables say.
const schema::Program& well_formed_program(std::span<const std::byte> bytes);

}  // namespace nnplay::player

// Which release a file needs.
#pragma once

#include <span>

#include "schema/file_header.h"

namespace nnplay::converter {

/// The oldest release that knows every field and value in a serialised `schema::Program`.
Release oldest_player(std::span<const std::byte> program);

}  // namespace nnplay::converter

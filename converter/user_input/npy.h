// NumPy's .npy format: a magic word, a version, a Python dictionary, and the elements.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "nnplay/converter.hpp"

namespace nnplay {

bool is_npy(std::string_view file);

/// Reads versions 1 to 3, in either byte order and either axis order. Throws on a damaged file.
Array decode_npy(std::string_view file);

/// What precedes a dense tensor's bytes in its .npy file.
std::string npy_header(nnp_type type, std::span<const int64_t> shape);

}  // namespace nnplay

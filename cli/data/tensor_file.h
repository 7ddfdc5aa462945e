// A user's input file, in any of the formats that the tools take.
#pragma once

#include <string>
#include <variant>

#include "cli/data/picture.h"
#include "nnplay/converter.hpp"

namespace nnplay::cli {

/// Reads .npy, PNG and JPEG, known by their contents, and ONNX's .pb, known by its name. Throws an
/// error that names the file.
std::variant<Array, Picture> read_tensor_or_picture(const std::string& path);

/// The same, where a picture is an error.
Array read_tensor(const std::string& path);

}  // namespace nnplay::cli

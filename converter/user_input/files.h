// A user's input file, in any of the formats that the tools take.
#pragma once

#include <string>
#include <variant>

#include "converter/user_input/picture.h"
#include "nnplay/converter.hpp"

namespace nnplay {

/// Throws an error that names the file and the reason. Takes a regular file, or a pipe that the
/// shell has made, as /dev/stdin or <(command).
std::string read_file(const std::string& path);

/// Whether `path` ends with `extension` (".onnx"), in either case.
bool has_extension(std::string_view path, std::string_view extension);

/// Reads .npy, PNG and JPEG, known by their contents, and ONNX's .pb, known by its name. Throws an
/// error that names the file.
std::variant<Array, Picture> read_tensor_or_picture(const std::string& path);

/// The same, where a picture is an error.
Array read_tensor(const std::string& path);

}  // namespace nnplay

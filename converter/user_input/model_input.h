// Turns a user's file into the tensor that one input of a model takes.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "nnplay/converter.hpp"

namespace nnplay {

/// Takes a notice for the user.
using Notify = std::function<void(std::string_view)>;

/// "[batch, 3, 32, width=16..1280]".
std::string format_port_shape(const nnp_port& port);
/// "float32 [batch, 3]".
std::string format_type_and_shape(const nnp_port& port);

/// Throws, with expected and actual, unless the port takes this shape. `source` says whose it is.
void check_shape(const nnp_port& port, std::span<const int64_t> shape, const std::string& source);

/// Pictures are resized to fit, and numbers converted, with a notice if there is a `notify`.
/// Throws, with expected and actual, on a wrong type or shape.
Array read_input(const nnp_port& port, const std::string& path, const Notify& notify);

}  // namespace nnplay

// The two ways in which a conversion fails.
#pragma once

#include <fmt/core.h>

#include <string>
#include <utility>

namespace nnplay::converter {

[[noreturn]] void throw_refusal(const std::string& message);
[[noreturn]] void throw_invalid(const std::string& message);

/// The model may be right, but nnplay cannot convert it. Name the cause and the remedy.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw_refusal(fmt::format(format, std::forward<Args>(args)...));
}

/// The model breaks ONNX's rules, so no runtime could run this part of it. Inside a branch that is
/// chosen at run time this becomes a check, since the branch may never be taken.
template <class... Args>
[[noreturn]] void invalid(fmt::format_string<Args...> format, Args&&... args) {
  throw_invalid(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace nnplay::converter

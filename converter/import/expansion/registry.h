// The ONNX operators that nnplay knows.
#pragma once

#include <span>
#include <string_view>

#include "converter/import/expansion/call.h"

namespace nnplay::converter {

/// The versions of the default domain whose meanings the operators know.
inline constexpr int64_t kOldestOpset = 6;
inline constexpr int64_t kNewestOpset = 27;

std::span<const Family* const> operator_families();
const Operator* find_operator(std::string_view domain, std::string_view name);

}  // namespace nnplay::converter

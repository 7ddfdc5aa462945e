// The ONNX operators that nnplay knows.
#pragma once

#include <span>
#include <string_view>

#include "converter/import/expansion/call.h"

namespace nnplay::converter {

/// The versions of the default domain whose meanings the operators know. To raise the newest,
/// start from what scripts/compare_schemas.py lists.
inline constexpr int64_t kOldestOpset = 1;
inline constexpr int64_t kNewestOpset = 29;

std::span<const Family* const> operator_families();
const Operator* find_operator(std::string_view domain, std::string_view name);

/// What the default domain's operator of this name makes of the same inputs and attributes.
inline Results expand_as(std::string_view name, const Call& call) {
  return find_operator("", name)->expand(call);
}

}  // namespace nnplay::converter

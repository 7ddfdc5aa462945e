// Reports in JSON.
#pragma once

// So that `condition ? Json() : text` has one meaning.
#define JSON_USE_IMPLICIT_CONVERSIONS 0

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "cli/console/command_line.h"

namespace nnplay::cli {

/// An object's members keep their order. NaN and the infinities are written as null.
using Json = nlohmann::ordered_json;

inline Option json_option() { return {"--json", "", "Print the report as JSON"}; }

template <typename Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

/// In ASCII, and by default on one line. Invalid UTF-8 becomes U+FFFD.
inline std::string format_json(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

inline void print_report(const Json& report) { fmt::print("{}\n", format_json(report, 2)); }

}  // namespace nnplay::cli

// Typed access to the values on a command line.
#include "cli/console/command_line.h"

#include <fmt/core.h>

#include "cli/console/text.h"

namespace nnplay::cli {

std::vector<std::string> Arguments::all(const std::string& key) const {
  return has(key) ? given.at(key) : std::vector<std::string>{};
}

std::string Arguments::text(const std::string& key, const std::string& fallback) const {
  return has(key) ? given.at(key).back() : fallback;
}

int64_t Arguments::count(const std::string& key, int64_t fallback, int64_t limit) const {
  if (!has(key)) return fallback;
  const auto value = parse_number<int64_t>(text(key));
  if (value && *value >= 1 && *value <= limit) return *value;
  throw UsageError(fmt::format("{}: expected a whole number from 1 to {}, got {}", key, limit,
                               quote(text(key))));
}

size_t Arguments::choice(const std::string& key, const std::vector<std::string>& choices) const {
  const std::string value = text(key, choices.front());
  for (size_t i = 0; i < choices.size(); ++i) {
    if (choices[i] == value) return i;
  }
  throw UsageError(fmt::format("{}: expected {}, got {}", key, join(choices, "|"), quote(value)));
}

}  // namespace nnplay::cli

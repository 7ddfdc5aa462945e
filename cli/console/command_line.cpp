// Typed access to the values on a command line.
#include "cli/console/command_line.h"

#include <fmt/core.h>

#include <cmath>

#include "cli/console/text.h"

namespace nnplay::cli {

void add_options(std::vector<Option>& options, const char* heading, std::vector<Option> more) {
  for (Option& option : more) option.heading = heading;
  options.insert(options.end(), more.begin(), more.end());
}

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

double Arguments::amount(const std::string& key, double fallback) const {
  if (!has(key)) return fallback;
  const auto value = parse_number<double>(text(key));
  if (value && *value >= 0 && std::isfinite(*value)) return *value;
  throw UsageError(fmt::format("{}: expected a number from 0 up, got {}", key, quote(text(key))));
}

size_t Arguments::choice(const std::string& key, const std::vector<std::string>& choices) const {
  const std::string value = text(key, choices.front());
  for (size_t i = 0; i < choices.size(); ++i) {
    if (choices[i] == value) return i;
  }
  throw UsageError(fmt::format("{}: expected {}, got {}", key, join(choices, "|"), quote(value)));
}

}  // namespace nnplay::cli

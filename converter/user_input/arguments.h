// Options as text, by the command line's flags. Python gives its keywords in this form too.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "converter/user_input/text.h"
#include "nnplay/converter.hpp"

namespace nnplay {

/// The names in one of converter.hpp's tables of choices, as in "speed|size|none".
std::string choice_names(const auto& choices) {
  std::string names;
  for (const auto& choice : choices) names.append("|").append(choice.name);
  return names.erase(0, 1);
}

/// The value that `name` has in such a table. Throws OptionError.
auto parse_choice(const auto& choices, const std::string& flag, const std::string& name) {
  if (const auto* choice = find_choice(choices, name)) return choice->value;
  throw OptionError(flag + ": expected " + choice_names(choices) + ", got " + quote(name));
}

/// Where to cut NAME=VALUE, if there are several equals signs: only one side may hold them.
enum class Cut { AtFirst, AtLast };

using Assignments = std::vector<std::pair<std::string, std::string>>;

/// The values that were given for each flag. A malformed one throws OptionError as it is read.
struct Arguments {
  std::map<std::string, std::vector<std::string>> given;

  bool has(const std::string& key) const { return given.contains(key); }
  std::vector<std::string> all(const std::string& key) const;
  std::string text(const std::string& key, const std::string& fallback = "") const;
  /// A whole number from 1 to `limit`.
  int64_t count(const std::string& key, int64_t fallback, int64_t limit = INT64_MAX) const;
  /// A finite number from 0 up.
  double amount(const std::string& key, double fallback) const;
  /// A time limit: a number above 0.
  double seconds(const std::string& key, double fallback) const;
  /// A number above 0, which K, M or G multiplies by a power of 1024.
  int64_t bytes(const std::string& key, int64_t fallback) const;
  /// Every NAME=VALUE, in the order given. `form` is the expected spelling, for the message.
  Assignments assignments(const std::string& key, const char* form, Cut cut) const;

  /// Sets `value` to the one of `choices` that is named, if any is.
  void choose(const std::string& key, const auto& choices, auto& value) const {
    if (has(key)) value = parse_choice(choices, key, text(key));
  }
};

}  // namespace nnplay

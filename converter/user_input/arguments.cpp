#include "converter/user_input/arguments.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace nnplay {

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
  throw OptionError(fmt::format("{}: expected a whole number from 1 to {}, got {}", key, limit,
                                quote(text(key))));
}

double Arguments::amount(const std::string& key, double fallback) const {
  if (!has(key)) return fallback;
  const auto value = parse_number<double>(text(key));
  if (value && *value >= 0 && std::isfinite(*value)) return *value;
  throw OptionError(fmt::format("{}: expected a number from 0 up, got {}", key, quote(text(key))));
}

double Arguments::seconds(const std::string& key, double fallback) const {
  if (!has(key)) return fallback;
  const double value = parse_number<double>(text(key)).value_or(0);
  if (value > 0) return value;
  throw OptionError(fmt::format("{}: expected a number above 0, got {}", key, quote(text(key))));
}

int64_t Arguments::bytes(const std::string& key, int64_t fallback) const {
  if (!has(key)) return fallback;
  std::string digits = text(key);
  const size_t unit = digits.empty() ? digits.npos : std::string_view("KMG").find(digits.back());
  const int shift = unit == digits.npos ? 0 : 10 * static_cast<int>(unit + 1);
  if (shift > 0) digits.pop_back();
  const int64_t units = parse_number<int64_t>(digits).value_or(0);
  if (units > 0 && units <= INT64_MAX >> shift) return units << shift;
  throw OptionError(fmt::format("{}: expected bytes above 0, as in 65536, 64K, 512M or 4G, got {}",
                                key, quote(text(key))));
}

Assignments Arguments::assignments(const std::string& key, const char* form, Cut cut) const {
  Assignments pairs;
  for (const std::string& each : all(key)) {
    const size_t sign = cut == Cut::AtFirst ? each.find('=') : each.rfind('=');
    if (sign == each.npos || sign == 0) {
      throw OptionError(fmt::format("{}: expected {}, got {}", key, form, quote(each)));
    }
    const std::string name = each.substr(0, sign);
    if (std::ranges::count(pairs, name, &Assignments::value_type::first) > 0) {
      throw OptionError(fmt::format("{}: {} is given twice", key, quote(name)));
    }
    pairs.emplace_back(name, each.substr(sign + 1));
  }
  return pairs;
}

}  // namespace nnplay

// The spellings of values that several options share.
#include "cli/options/values.h"

#include <fmt/core.h>

#include "cli/console/text.h"

namespace nnplay::cli {
namespace {

std::optional<SizeRange> parse_range(std::string_view text) {
  const size_t dots = text.find("..");
  const auto min = parse_number<int64_t>(text.substr(0, dots));
  const auto max = dots == text.npos         ? min
                   : dots + 2 == text.size() ? SizeRange{}.max
                                             : parse_number<int64_t>(text.substr(dots + 2));
  if (!min || !max || *min < 0 || *max < *min) return std::nullopt;
  return SizeRange{*min, *max};
}

}  // namespace

std::map<std::string, std::string> parse_assignments(const Arguments& arguments,
                                                     const std::string& flag, const char* form,
                                                     Cut cut) {
  std::map<std::string, std::string> values;
  for (const std::string& text : arguments.all(flag)) {
    const size_t sign = cut == Cut::AtFirst ? text.find('=') : text.rfind('=');
    if (sign == text.npos || sign == 0) {
      throw UsageError(fmt::format("{}: expected {}, got {}", flag, form, quote(text)));
    }
    if (!values.emplace(text.substr(0, sign), text.substr(sign + 1)).second) {
      throw UsageError(fmt::format("{}: {} is given twice", flag, quote(text.substr(0, sign))));
    }
  }
  return values;
}

std::map<std::string, std::vector<SizeRange>> parse_shapes(const Arguments& arguments) {
  std::map<std::string, std::vector<SizeRange>> shapes;
  for (const auto& [name, text] :
       parse_assignments(arguments, "--shape", "NAME=1x3x224x224", Cut::AtLast)) {
    std::vector<SizeRange>& shape = shapes[name];
    if (text.empty()) continue;  // A scalar.
    for (const std::string& axis : split(text, 'x')) {
      const auto range = parse_range(axis);
      if (!range)
        throw UsageError("--shape: expected sizes such as 1x3x224x224, got " + quote(text));
      shape.push_back(*range);
    }
  }
  return shapes;
}

std::map<std::string, SizeRange> parse_dims(const Arguments& arguments) {
  std::map<std::string, SizeRange> dims;
  for (const auto& [name, text] : parse_assignments(arguments, "--dim", "NAME=SIZE", Cut::AtLast)) {
    const auto range = parse_range(text);
    if (!range) throw UsageError("--dim: expected a size or a rising range, got " + quote(text));
    dims[name] = *range;
  }
  return dims;
}

Option json_option() { return {"--json", "", "Print the report as JSON"}; }

}  // namespace nnplay::cli

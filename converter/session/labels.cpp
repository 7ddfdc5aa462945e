#include "converter/session/labels.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include <nlohmann/json.hpp>

#include "converter/import/boundary/labels.h"

namespace nnplay::session {
namespace {

[[noreturn]] void refuse_labels(std::string_view output) {
  throw Error(
      NNP_INVALID_MODEL,
      fmt::format(R"(the metadata's labels do not suit output "{}"; convert the model again)",
                  output));
}

template <class Key>
void read_keys(const nlohmann::json& list, std::vector<Key>& keys, Labels& labels) {
  std::map<Key, size_t> sorted;
  for (const Key& key : list.get<std::vector<Key>>()) sorted[key] = labels.column_count++;
  for (const auto& [key, column] : sorted) {
    keys.push_back(key);
    labels.columns.push_back(column);
  }
}

}  // namespace

std::shared_ptr<const Labels> take_labels(std::map<std::string, std::string>& metadata,
                                          const std::string& output) {
  const auto strings = metadata.extract(std::string(converter::kStringsKey) + output);
  const auto keys = metadata.extract(std::string(converter::kMapKeysKey) + output);
  if (strings.empty() && keys.empty()) return nullptr;
  Labels labels{.are_keys = !keys.empty()};
  try {
    const auto list = nlohmann::json::parse((labels.are_keys ? keys : strings).mapped());
    if (!labels.are_keys) {
      list.get_to(labels.strings);
    } else if (!list.empty() && list.front().is_string()) {
      read_keys(list, labels.strings, labels);
    } else {
      read_keys(list, labels.integers, labels);
    }
  } catch (const nlohmann::json::exception&) {
    refuse_labels(output);
  }
  return std::make_shared<Labels>(std::move(labels));
}

void check_labels(const Labels& labels, const TensorView& numbers, std::string_view output) {
  const auto is_listed = [&](int64_t at) { return at >= 0 && at < std::ssize(labels.strings); };
  const bool are_covered = labels.are_keys
                               ? numbers.type() == NNP_FLOAT32 && numbers.rank() == 2 &&
                                     std::cmp_equal(numbers.shape()[1], labels.column_count)
                               : numbers.type() == NNP_INT64 &&
                                     std::ranges::all_of(numbers.values<int64_t>(), is_listed);
  if (!are_covered) refuse_labels(output);
}

}  // namespace nnplay::session

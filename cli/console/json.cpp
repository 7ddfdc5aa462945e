// Writes and reads a JSON report with nlohmann-json.
#include "cli/console/json.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace nnplay::cli {
namespace {

Json from_document(const nlohmann::ordered_json& document, int depth) {
  constexpr int kDeepest = 16;
  if (document.is_boolean()) return Json::boolean(document.get<bool>());
  if (document.is_number_integer()) return document.get<int64_t>();
  if (document.is_number()) return document.get<double>();
  if (document.is_string()) return document.get<std::string>();
  if (document.is_null() || depth == kDeepest) return {};
  Json::List items;
  Json::Object members;
  for (const auto& item : document.items()) {
    Json value = from_document(item.value(), depth + 1);
    if (document.is_array()) {
      items.push_back(std::move(value));
    } else {
      members.emplace_back(item.key(), std::move(value));
    }
  }
  return document.is_array() ? Json(std::move(items)) : Json(members);
}

}  // namespace

Json::Json(List items) : kind_(Kind::List), items_(std::move(items)) {}

Json::Json(const Object& members) : kind_(Kind::Object) {
  for (const auto& [key, value] : members) {
    keys_.push_back(key);
    items_.push_back(value);
  }
}

template <typename Document>
Document Json::build() const {
  switch (kind_) {
    case Kind::Boolean: return integer_ != 0;
    case Kind::Integer: return integer_;
    case Kind::Real: return real_;
    case Kind::Text: return text_;
    case Kind::List: {
      Document list = Document::array();
      for (const Json& item : items_) list.push_back(item.build<Document>());
      return list;
    }
    case Kind::Object: {
      Document object = Document::object();
      for (size_t i = 0; i < keys_.size(); ++i) object[keys_[i]] = items_[i].build<Document>();
      return object;
    }
    case Kind::Null: break;
  }
  return nullptr;
}

Json Json::parse(const std::string& text) {
  const auto document = nlohmann::ordered_json::parse(text, nullptr, /*allow_exceptions=*/false);
  return document.is_discarded() ? Json() : from_document(document, 0);
}

const Json& Json::operator[](std::string_view key) const {
  static const Json kAbsent;
  const auto found = std::ranges::find(keys_, key);
  return found == keys_.end() ? kAbsent : items_[found - keys_.begin()];
}

std::string Json::dump(bool indented) const {
  using Document = nlohmann::ordered_json;
  return build<Document>().dump(indented ? 2 : -1, ' ', /*ensure_ascii=*/true,
                                Document::error_handler_t::replace);
}

void Json::print() const { fmt::print("{}\n", dump(/*indented=*/true)); }

}  // namespace nnplay::cli

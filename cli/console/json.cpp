// Writes a JSON report with nlohmann-json.
#include "cli/console/json.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace nnplay::cli {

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

void Json::print() const {
  using Document = nlohmann::ordered_json;
  fmt::print("{}\n", build<Document>().dump(/*indent=*/2, ' ', /*ensure_ascii=*/true,
                                            Document::error_handler_t::replace));
}

}  // namespace nnplay::cli

#include "src/base/message.h"

namespace nnplay::player {

void Detail::append_to(std::string& message) const {
  switch (kind_) {
    case Kind::Text: message += text_; break;
    case Kind::Signed: message += std::to_string(static_cast<int64_t>(number_)); break;
    case Kind::Unsigned: message += std::to_string(number_); break;
  }
}

std::string formatted(std::string_view pattern, std::span<const Detail> details) {
  std::string message;
  auto next = details.begin();
  for (size_t at = 0; at < pattern.size(); ++at) {
    const std::string_view pair = pattern.substr(at, 2);
    if (pair == "{}" && next != details.end()) {
      (next++)->append_to(message);
      ++at;
    } else {
      message += pattern[at];
      if (pair == "{{" || pair == "}}") ++at;
    }
  }
  return message;
}

std::string formatted(std::string_view pattern, std::initializer_list<Detail> details) {
  return formatted(pattern, std::span(details));
}

void fail(nnp_code code, std::string_view pattern, std::initializer_list<Detail> details) {
  throw Error(code, formatted(pattern, details));
}

void append_item(std::string& list, const Detail& item) {
  if (!list.empty()) list += ", ";
  item.append_to(list);
}

std::string shape_text(std::span<const int64_t> shape) {
  std::string extents;
  for (const int64_t extent : shape) append_item(extents, extent);
  return formatted("[{}]", {extents});
}

}  // namespace nnplay::player

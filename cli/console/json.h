// A JSON report. The library that writes and reads it is slow to compile, and stays behind this
// header.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace nnplay::cli {

class Json {
 public:
  using List = std::vector<Json>;
  /// Members keep their order.
  using Object = std::vector<std::pair<std::string, Json>>;

  Json() = default;
  Json(std::integral auto value) : kind_(Kind::Integer), integer_(value) {}
  /// NaN and the infinities are written as null.
  Json(double value) : kind_(Kind::Real), real_(value) {}
  Json(std::string value) : kind_(Kind::Text), text_(std::move(value)) {}
  Json(const char* value) : Json(std::string(value)) {}
  Json(List items);
  Json(const Object& members);

  static Json boolean(bool value) {
    Json json(value);
    json.kind_ = Kind::Boolean;
    return json;
  }

  template <typename Range>
  static Json list_of(const Range& values) {
    return List(values.begin(), values.end());
  }

  /// Null if `text` is not JSON. What lies deeper than in any report becomes null.
  static Json parse(const std::string& text);

  /// Null if this is no object, or has no such member.
  const Json& operator[](std::string_view key) const;
  /// Those of a list, or the values of an object.
  const List& items() const { return items_; }
  const std::vector<std::string>& keys() const { return keys_; }
  /// Empty, and 0, for a value of another kind.
  const std::string& text() const { return text_; }
  int64_t integer() const { return integer_; }
  double number() const { return kind_ == Kind::Real ? real_ : static_cast<double>(integer_); }

  /// In ASCII, and on one line unless `indented`. Invalid UTF-8 becomes U+FFFD.
  std::string dump(bool indented = false) const;
  /// Writes to standard output.
  void print() const;

 private:
  enum class Kind { Null, Boolean, Integer, Real, Text, List, Object };

  template <typename Document>
  Document build() const;

  Kind kind_ = Kind::Null;
  int64_t integer_ = 0;
  double real_ = 0;
  std::string text_;
  std::vector<std::string> keys_;
  List items_;
};

}  // namespace nnplay::cli

// A JSON report. The library that writes it is slow to compile, and stays behind this header.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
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

  /// Writes to standard output, in ASCII. Invalid UTF-8 becomes U+FFFD.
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

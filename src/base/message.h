// The wording of errors, kept out of line so that a check costs its caller little code.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "src/base/error.h"

namespace nnplay::player {

/// Text or a number to put into a message. It borrows the text.
class Detail {
 public:
  Detail(const char* text) : text_(text) {}
  Detail(std::string_view text) : text_(text) {}
  Detail(const std::string& text) : text_(text) {}
  template <std::integral Number>
  Detail(Number number)
      : kind_(std::signed_integral<Number> ? Kind::Signed : Kind::Unsigned), number_(number) {}

  void append_to(std::string& message) const;

 private:
  enum class Kind { Text, Signed, Unsigned };

  Kind kind_ = Kind::Text;
  std::string_view text_;
  uint64_t number_ = 0;
};

/// Puts the next detail in place of each "{}". A doubled brace stands for itself. Under the name
/// `format`, argument-dependent lookup would prefer std::format.
std::string formatted(std::string_view pattern, std::span<const Detail> details);
std::string formatted(std::string_view pattern, std::initializer_list<Detail> details);

[[noreturn, gnu::cold]] void fail(nnp_code code, std::string_view pattern,
                                  std::initializer_list<Detail> details = {});

/// Adds to a list that is separated by commas.
void append_item(std::string& list, const Detail& item);

/// As in "[1, 3, 224, 224]".
std::string shape_text(std::span<const int64_t> shape);

}  // namespace nnplay::player

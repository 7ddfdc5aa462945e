// Library: the definitions of kernels/portable that one network's C uses, under its prefix.
#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <string_view>
#include <utility>

namespace nnplay::converter::codegen {

class Library {
 public:
  /// With "net", nnp_exp becomes net_exp, and NNP_CLAMP becomes NET_CLAMP.
  explicit Library(std::string prefix) : prefix_(std::move(prefix)) {}

  /// Takes a name of the kernels, or any C that has such names in it, and returns it as the output
  /// spells it. Their definitions, and all that those need, become part of `text`.
  std::string use(std::string_view code);

  const std::string& prefix() const { return prefix_; }

  static bool defines(std::string_view name);

  /// The definitions in use, all static, and each after those that it needs. They need only
  /// math.h, stddef.h, stdint.h and string.h.
  std::string text() const;

 private:
  void add(size_t definition);
  std::string renamed(std::string_view code) const;

  std::string prefix_;
  std::set<size_t> used_;
};

}  // namespace nnplay::converter::codegen

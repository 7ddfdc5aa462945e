// What ONNX allows a node of each of its operators, at each opset.
//
// The converter takes whatever it can make sense of. A node that is made through nnplay::Graph is
// held to these rules as well, since other programs must accept it once it is saved.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "converter/import/onnx/model.h"

namespace nnplay::converter {

struct Signature {
  std::string_view name;
  int64_t since = 0;
  /// Two characters for each: a type variable from T on, and then a space, `?` if it is optional or
  /// `+` if it repeats. `**` is any number of any types.
  std::string_view inputs;
  /// For each variable, a bit for each ElementType that it may be.
  std::array<uint32_t, 7> elements = {};
  int least_outputs = 0;
  int most_outputs = 0;
  /// Words such as `axis:i`, with `!` if it is required. A capital letter is a list.
  std::string_view attributes;
  bool is_withdrawn = false;

  /// Nothing if there is no such attribute.
  std::optional<Attribute::Kind> kind_of(std::string_view attribute) const;
};

/// Null unless the default domain has the operator at this opset.
const Signature* find_signature(std::string_view type, int64_t opset);

/// The opset nearest to `wanted` that has the operator, a later one if there is any; 0 if none has.
int64_t opset_with(std::string_view type, int64_t wanted);

/// How a node breaks its signature; empty if it does not. An input that is absent has no entry in
/// `inputs`, and one of unknown type is ElementType::None.
std::string validate(const Signature& signature, const OnnxOp& op,
                     const std::vector<std::optional<ElementType>>& inputs, int outputs);

/// Those that a call may give: with a default or without.
std::vector<std::string> attribute_names(const Function& function);

}  // namespace nnplay::converter

// The caller's structs, which may be those of an older or a newer header.
#pragma once

#include <algorithm>
#include <cstddef>

#include "src/base/message.h"

namespace nnplay::player {

/// A newer struct may be used only if it asks nothing new. `name` is what the message calls it.
template <class Struct>
void refuse_newer_fields(const Struct& given, const char* name) {
  if (given.struct_size <= sizeof given) return;
  const auto* bytes = reinterpret_cast<const char*>(&given);
  const auto is_zero = [](char byte) { return byte == 0; };
  if (std::all_of(bytes + sizeof given, bytes + given.struct_size, is_zero)) return;
  fail(NNP_UNSUPPORTED, "a field is set in {} that nnplay {} does not have", {name, nnp_version()});
}

}  // namespace nnplay::player

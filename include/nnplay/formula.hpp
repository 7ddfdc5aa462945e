// Writes a small network as simplified equations. Link nnplay::converter.
//
//   std::string text = nnplay::formula(nnplay::convert_to_memory("model.onnx"));
#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace nnplay {

enum class Notation {
  /// An equation a line, after remarks that begin with '#'.
  Text,
  /// An align* environment of amsmath.
  Latex
};

/// The equations of the .nnp file that has these bytes. Throws Error if the file is not valid, and
/// ConvertError if the network is too large to read or does something that has no formula.
std::string formula(std::span<const std::byte> file, Notation notation = Notation::Text);

}  // namespace nnplay

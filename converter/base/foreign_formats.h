// Files that are mistaken for ONNX models, and what to do with each.
#pragma once

#include <string_view>

namespace nnplay::converter {

/// "it is a zip archive; ...", or empty if the first bytes tell nothing.
std::string_view foreign_format(std::string_view bytes);

/// For a file that did not parse: ": it may be ...", or empty if its extension tells nothing.
std::string_view guess_from_name(std::string_view path);

}  // namespace nnplay::converter

// What generated C needs at file scope, and beside it, to call users' layers.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace nnplay::converter::codegen {

struct Unit;

/// Declares each layer `extern`. Empty if there are none.
std::string layer_declarations(const Unit& unit);

/// The path and the text of each header that those, and the layers' own source, include.
std::vector<std::pair<std::string_view, std::string_view>> layer_headers(const Unit& unit);

}  // namespace nnplay::converter::codegen

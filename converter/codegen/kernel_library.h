// The portable kernels as text, of which a network's C gets just the definitions that it reaches.
#pragma once

#include <string>
#include <string_view>

namespace nnplay::converter::codegen {

/// The definitions of the kernels' names in `code`, and all that those need: static, and in an
/// order that compiles after math.h, stddef.h, stdint.h and string.h. Other names are ignored.
std::string kernel_definitions(std::string_view code);

/// With the prefix "net", nnp_exp becomes net_exp, and NNP_CLAMP becomes NET_CLAMP.
std::string with_prefix(std::string_view code, std::string_view prefix);

}  // namespace nnplay::converter::codegen

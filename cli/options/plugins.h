// --plugin, which every command that converts or plays takes.
#pragma once

#include <vector>

#include "cli/console/command_line.h"
#include "nnplay/nnplay.hpp"

namespace nnplay::cli {

inline Option plugin_option() {
  return {"--plugin", "LIB.so", "A shared library of your own layers", Occurs::Repeated};
}

inline std::vector<const nnp_layer*> plugin_layers(const Arguments& arguments) {
  return open_plugins(arguments.all("--plugin"));
}

}  // namespace nnplay::cli

// What a file says about a program besides its steps.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "converter/ir/graph/dim.h"
#include "nnplay/nnplay.h"

namespace nnplay::converter {

struct Port {
  std::string name;
  /// Empty, or one for each axis.
  std::vector<std::string> axis_names;
  nnp_pixels pixels = NNP_PIXELS_NONE;
  nnp_fit fit = NNP_FIT_NONE;
  int64_t fitted_height = 0;
  int64_t fitted_width = 0;
  /// Of an output whose rank varies: how many of its value's last axes it has. The others are 1.
  std::optional<Dim> rank;
};

struct Interface {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::map<std::string, std::string> metadata;
  bool node_names = true;
};

}  // namespace nnplay::converter

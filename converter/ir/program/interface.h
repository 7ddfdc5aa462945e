// What a file says about a program besides its steps.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "converter/ir/graph/dim.h"
#include "nnplay/nnplay.h"

namespace nnplay::converter {

/// What --dim calls the height and the width of the pictures that --fit takes.
inline constexpr const char* kPictureAxes[] = {"picture_height", "picture_width"};

struct Port {
  std::string name;
  /// Empty, or one for each axis.
  std::vector<std::string> axis_names;
  nnp_pixels pixels = NNP_PIXELS_NONE;
  nnp_yuv_matrix yuv_matrix = NNP_YUV_BT601;
  nnp_yuv_range yuv_range = NNP_YUV_LIMITED;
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

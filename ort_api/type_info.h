// The types and shapes of ports and of values.
#pragma once

#include "converter/session/description.h"
#include "ort_api/api.h"

struct OrtTensorTypeAndShapeInfo {
  nnp_type type = 0;
  std::vector<nnplay::session::Axis> axes;
  bool has_shape = true;
};

struct OrtTypeInfo {
  OrtTensorTypeAndShapeInfo tensor;
};

namespace nnplay::ort {

OrtTypeInfo type_info_of(const session::Port& port);

}  // namespace nnplay::ort

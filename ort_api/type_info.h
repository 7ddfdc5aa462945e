// The types and shapes of ports and of values.
#pragma once

#include <variant>

#include "converter/session/description.h"
#include "ort_api/api.h"

struct OrtTensorTypeAndShapeInfo {
  nnp_type type = 0;
  std::vector<nnplay::session::Axis> axes;
  bool has_shape = true;
};

/// The values of a map are floats.
struct OrtMapTypeInfo {
  nnp_type key_type = 0;
};

/// The items of a sequence are maps.
struct OrtSequenceTypeInfo {
  OrtMapTypeInfo item;
};

struct OrtTypeInfo {
  std::variant<OrtTensorTypeAndShapeInfo, OrtSequenceTypeInfo, OrtMapTypeInfo> of;
};

namespace nnplay::ort {

OrtTypeInfo type_info_of(const session::Port& port);

}  // namespace nnplay::ort

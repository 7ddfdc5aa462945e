// Values, as clients hold them.
#pragma once

#include <memory>

#include "converter/session/labels.h"
#include "nnplay/nnplay.hpp"
#include "ort_api/api.h"

/// Its copies share the data.
struct OrtValue {
  /// Dense.
  nnplay::TensorView tensor;
  /// Null if the data is the client's.
  std::shared_ptr<void> owner;
  /// With these, the tensor stands for strings. If they are keys, a matrix stands for a sequence
  /// of maps, and one of its rows for a map.
  std::shared_ptr<const nnplay::session::Labels> labels;

  ONNXType kind() const {
    if (!labels || tensor.type() == NNP_INT64) return ONNX_TYPE_TENSOR;
    return tensor.rank() == 2 ? ONNX_TYPE_SEQUENCE : ONNX_TYPE_MAP;
  }
  void* data() const { return const_cast<void*>(tensor.data()); }
};

namespace nnplay::ort {

/// Its data is not yet written.
OrtValue make_tensor(nnp_type type, std::span<const int64_t> shape);

/// Rejects sequences and maps.
nnp_type element_type_of(const OrtValue& value);
/// Rejects strings too.
const OrtValue& numbers_in(const OrtValue* value);

}  // namespace nnplay::ort

// Tensors, as clients hold them.
#pragma once

#include <memory>

#include "nnplay/nnplay.hpp"
#include "ort_api/api.h"

/// Its copies share the data.
struct OrtValue {
  /// Dense.
  nnplay::TensorView tensor;
  /// Null if the data is the client's.
  std::shared_ptr<void> owner;

  void* data() const { return const_cast<void*>(tensor.data()); }
};

namespace nnplay::ort {

/// Its data is not yet written.
OrtValue make_tensor(nnp_type type, std::span<const int64_t> shape);

}  // namespace nnplay::ort

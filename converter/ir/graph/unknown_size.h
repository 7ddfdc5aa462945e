// What `values_of` throws, for the one place that finds out which inputs decide the size.
#pragma once

#include "converter/ir/graph/dim.h"
#include "nnplay/converter.hpp"

namespace nnplay::converter {

class UnknownSize : public ConvertError {
 public:
  UnknownSize(const std::string& message, Shape shape)
      : ConvertError(message), shape(std::move(shape)) {}

  /// It has to be static, and is not.
  Shape shape;
};

}  // namespace nnplay::converter

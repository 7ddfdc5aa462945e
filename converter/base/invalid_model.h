// What `invalid` throws, for the few places that catch it.
#pragma once

#include "nnplay/converter.hpp"

namespace nnplay::converter {

class InvalidModel : public ConvertError {
 public:
  using ConvertError::ConvertError;
};

}  // namespace nnplay::converter

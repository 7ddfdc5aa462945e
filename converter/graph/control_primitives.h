#pragma once

#include "converter/graph/primitives.h"

namespace nnplay::converter {
struct If {
  NNP_PRIMITIVE(If);
};
struct Loop {
  NNP_PRIMITIVE(Loop);
};
}  // namespace nnplay::converter

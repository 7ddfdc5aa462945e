#include "converter/ops/call.h"

namespace nnplay::converter {

extern const Family kMicrosoftLayerOperators = {"com.microsoft: fused layers", {}, "com.microsoft"};

}  // namespace nnplay::converter

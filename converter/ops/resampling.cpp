#include "converter/ops/call.h"

namespace nnplay::converter {

extern const Family kResamplingOperators = {"Resampling", {}};

}  // namespace nnplay::converter

#include "converter/ops/call.h"

namespace nnplay::converter {

extern const Family kQuantizedOperators = {"Quantised operators", {}};

}  // namespace nnplay::converter

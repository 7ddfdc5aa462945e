#include "converter/ops/call.h"

namespace nnplay::converter {

extern const Family kSignalOperators = {"Signals", {}};

}  // namespace nnplay::converter

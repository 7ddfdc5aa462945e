#include "converter/ops/call.h"

namespace nnplay::converter {

extern const Family kControlFlowOperators = {"Control flow", {}};

}  // namespace nnplay::converter

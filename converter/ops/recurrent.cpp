#include "converter/ops/call.h"

namespace nnplay::converter {

extern const Family kRecurrentOperators = {"Recurrent layers", {}};

}  // namespace nnplay::converter

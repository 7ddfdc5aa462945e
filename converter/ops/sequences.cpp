#include "converter/ops/call.h"

namespace nnplay::converter {

extern const Family kSequenceOperators = {"Sequences and optionals", {}};

}  // namespace nnplay::converter

#include "converter/ops/call.h"

namespace nnplay::converter {

extern const Family kSelectionOperators = {"Sorting and selection", {}};

}  // namespace nnplay::converter

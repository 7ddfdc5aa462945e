#include "converter/ops/call.h"

namespace nnplay::converter {

extern const Family kIndexingOperators = {"Indexing and padding", {}};

}  // namespace nnplay::converter

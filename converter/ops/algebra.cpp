#include "converter/ops/call.h"

namespace nnplay::converter {

extern const Family kAlgebraOperators = {"Linear algebra", {}};

}  // namespace nnplay::converter

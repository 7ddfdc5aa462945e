#include "converter/ops/call.h"

namespace nnplay::converter {

extern const Family kLossOperators = {"Losses", {}};

}  // namespace nnplay::converter

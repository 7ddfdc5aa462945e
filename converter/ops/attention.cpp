#include "converter/ops/call.h"

namespace nnplay::converter {

extern const Family kAttentionOperators = {"Attention", {}};

}  // namespace nnplay::converter

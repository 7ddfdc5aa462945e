#include "converter/ops/call.h"

namespace nnplay::converter {

extern const Family kMicrosoftAttentionOperators = {
    "com.microsoft: attention", {}, "com.microsoft"};

}  // namespace nnplay::converter

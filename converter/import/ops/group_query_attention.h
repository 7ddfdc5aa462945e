// com.microsoft.GroupQueryAttention: a language model's attention, with its cache and its rotation.
#pragma once

#include "converter/import/expansion/call.h"

namespace nnplay::converter {

Results group_query_attention(const Call& call);

}  // namespace nnplay::converter

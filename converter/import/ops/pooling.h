// The operators of pooling.cpp, for the table in layers.cpp.
#pragma once

#include "converter/import/expansion/call.h"

namespace nnplay::converter {

Results average_pool(const Call& call);
Results lp_pool(const Call& call);
Results max_pool(const Call& call);
Results max_unpool(const Call& call);
Results col_to_image(const Call& call);

}  // namespace nnplay::converter

// The operator of conv_transpose.cpp, for the table in layers.cpp.
#pragma once

#include "converter/import/expansion/call.h"

namespace nnplay::converter {

Results conv_transpose(const Call& call);

}  // namespace nnplay::converter

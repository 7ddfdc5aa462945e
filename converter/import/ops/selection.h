// What com.microsoft's operators share with ONNX's selecting ones.
#pragma once

#include "converter/import/expansion/call.h"

namespace nnplay::converter {

/// The outputs of ONNX's Unique: the distinct slices along `axis`, where each first occurs, which
/// of them each slice of x is, and their counts. Unless `sorted`, they are in order of appearance.
Results unique_of(Value x, int64_t axis, bool sorted);

}  // namespace nnplay::converter

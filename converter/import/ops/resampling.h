// What com.microsoft's operators share with ONNX's resampling ones.
#pragma once

#include "converter/import/expansion/call.h"

namespace nnplay::converter {

/// TensorFlow's: each region's corners are fractions of the image, and are sampled themselves.
Results crop_and_resize(const Call& call);

}  // namespace nnplay::converter

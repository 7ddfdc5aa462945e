// Expands a model for --stream: as the options ask, and again with the sizes left dynamic that
// state/stream.h needs to see.
#pragma once

#include <functional>

#include "converter/import/boundary/boundary.h"
#include "nnplay/converter.hpp"

namespace nnplay::converter {

ExpandedModel expand_as_stream(const OnnxModel& model, Evaluator evaluator, ConvertOptions options,
                               const std::function<void(double)>& progress);

}  // namespace nnplay::converter

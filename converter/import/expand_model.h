// The first half of the pipeline: from an ONNX model to primitives between the caller's ports.
#pragma once

#include <functional>

#include "converter/import/boundary/boundary.h"
#include "nnplay/converter.hpp"

namespace nnplay::converter {

/// Reads the model with the outputs that the options need, and checks their names against it.
OnnxModel read_model(const OnnxSource& onnx, const ConvertOptions& options);

/// What a tensor whose rank depends on the inputs is expanded for.
enum class Ranks { EachValid, One };

/// `evaluator` folds the constants of the graph, now and in the later stages.
ExpandedModel expand_model(const OnnxModel& model, Evaluator evaluator,
                           const ConvertOptions& options,
                           const std::function<void(double)>& progress,
                           Ranks ranks = Ranks::EachValid);

}  // namespace nnplay::converter

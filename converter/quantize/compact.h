// Compact types from end to end: --weights and --quantize, and the report of what they cost.
#pragma once

#include "converter/import/onnx/model.h"
#include "converter/quantize/trials.h"

namespace nnplay::converter {

/// These options without any compact type.
ConvertOptions in_float32(ConvertOptions options);

/// The report names a layer by the first of its origins, the ONNX nodes that were fused into it.
/// That may be a Pad or a scale before it, so this moves the Conv, MatMul or the like to the front.
void name_layers(Graph& graph, const OnnxModel& model);

/// Adds the errors of the finished program to a report that has its layers, and refuses a program
/// whose error on the user's samples is too large.
void complete_report(const Program& program, const Trials& trials, const ConvertOptions& options,
                     ConvertSummary& summary);

}  // namespace nnplay::converter

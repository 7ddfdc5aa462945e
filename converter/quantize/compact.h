// Compact types from end to end: --weights and --quantize, and the report of what they cost.
#pragma once

#include <string>

#include "converter/import/onnx/model.h"
#include "converter/quantize/trials.h"

namespace nnplay::converter {

/// The key of the metadata in which a compact file has the flags that made it so.
inline constexpr const char* kCompactKey = "nnplay.compact";

/// Those flags; empty if the options ask for no compact type.
std::string compact_flags(const ConvertOptions& options);

/// Refuses options that make no sense together.
void check_compact_options(const ConvertOptions& options);

/// The same options without any compact type.
ConvertOptions in_float32(ConvertOptions options);

/// A layer may have taken over nodes before it. This puts its own ONNX node first among its
/// origins, where the report looks for its name.
void name_layers(Graph& graph, const OnnxModel& model);

/// Adds the errors of the finished program to a report that has its layers, and refuses a program
/// whose error on the user's samples is too large.
void complete_report(const Program& program, const Trials& trials, const ConvertOptions& options,
                     ConvertSummary& summary);

}  // namespace nnplay::converter

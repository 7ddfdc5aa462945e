// Compact types from end to end: --weights and --quantize, and the report of what they cost.
#pragma once

#include <string>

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

/// Completes `summary.compact`, which has its layers, with the errors of the finished program.
void complete_report(const Program& program, const Trials& trials, ConvertSummary& summary);

}  // namespace nnplay::converter

// Strings and maps as a model's outputs.
//
// A program computes only numbers. So an output of strings gives their positions in a list, and a
// ZipMap gives its matrix of scores. The metadata carries the list, or the maps' keys, as JSON.
#pragma once

#include "converter/import/onnx/model.h"

namespace nnplay::converter {

/// With an output's name behind them, the keys of that metadata.
inline constexpr std::string_view kStringsKey = "nnplay.strings.";
inline constexpr std::string_view kMapKeysKey = "nnplay.keys.";

/// Follows each list of strings and each ZipMap to the outputs, and records the labels of those.
/// Refuses a node on the way that does more than move them.
void carry_labels(OnnxModel& model);

}  // namespace nnplay::converter

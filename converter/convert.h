// The pipeline, for callers inside the converter that step in before the graph is lowered.
#pragma once

#include <functional>
#include <optional>

#include "converter/backend/lower/lower.h"
#include "converter/import/onnx/model.h"
#include "converter/ir/program/interface.h"
#include "nnplay/converter.hpp"

namespace nnplay::converter {

struct Compiled {
  Program program;
  Interface interface;
  ConvertSummary summary;
  /// The files that the model was read from.
  std::vector<std::string> sources;
};

/// May add outputs, to the graph and the interface alike. The fusions have been decided by then.
using AfterPasses = std::function<void(const OnnxModel& model, Graph& graph, Interface& interface)>;

/// From an ONNX file to a planned program. By default the target is the player.
Compiled compile(const OnnxSource& onnx, const ConvertOptions& options,
                 const AfterPasses& after_passes, const std::optional<Target>& target = {});

/// convert_to_memory, which calls `after_passes` if there is one.
std::vector<std::byte> convert_to_memory(const OnnxSource& onnx, const ConvertOptions& options,
                                         ConvertSummary* summary, const AfterPasses& after_passes);

/// The same, but loaded, which takes half the memory and less time.
Model convert_to_model(const OnnxSource& onnx, const ConvertOptions& options,
                       ConvertSummary* summary = nullptr, const AfterPasses& after_passes = {});

}  // namespace nnplay::converter

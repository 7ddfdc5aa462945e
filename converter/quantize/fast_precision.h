// --precision fast: which layers multiply 16-bit integers.
#pragma once

#include <bitset>
#include <functional>

#include "converter/ir/graph/graph.h"
#include "nnplay/converter.hpp"

namespace nnplay::converter {

/// --max-error judges the layers that would gain in so many stages, in their order.
inline constexpr size_t kLayerStages = 12;
inline constexpr size_t kAttentionStage = kLayerStages;
inline constexpr size_t kTableStage = kLayerStages + 1;
/// A set bit keeps a stage in float32.
using FloatStages = std::bitset<kTableStage + 1>;

/// Whether such layers do so much of the graph's arithmetic that the option would clearly pay.
bool gains_by_fast_precision(const Graph& graph);

/// Gives Int16 weights to the layers that gain, and to embeddings unless --weights takes those. It
/// comes after all the passes, and adds the layers to the summary's report.
void use_fast_precision(Graph& graph, const FloatStages& kept, const ConvertOptions& options,
                        ConvertSummary& summary);

/// The largest error of any output, with those stages kept.
using StagesError = std::function<double(const FloatStages&)>;

/// The most sensitive stages, as many as it takes for `error_of` to be within `limit`. Failing
/// that, those that came nearest.
FloatStages stages_to_keep(double limit, const StagesError& error_of);

/// With no limit given: the tables and the first third of the layers, if they cause nearly all of
/// an unusual error. A vocoder's text encoder does, since the audio's phase follows it.
FloatStages stages_to_keep_unasked(double error, const StagesError& error_of);

}  // namespace nnplay::converter

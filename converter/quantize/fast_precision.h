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

/// The outputs' errors, with those stages kept.
using StagesErrors = std::function<std::vector<OutputError>(const FloatStages&)>;

/// The most sensitive stages, as many as it takes for each error to be within `limit`. Failing
/// that, those that came nearest.
FloatStages stages_to_keep(double limit, const StagesErrors& errors_with);

/// With no limit given: the first layers, up to a third, and perhaps the tables, if they cause most
/// of an unusual peak among the `errors`. A vocoder's text encoder does, since the audio's phase
/// follows it.
FloatStages stages_to_keep_unasked(const std::vector<OutputError>& errors,
                                   const StagesErrors& errors_with);

}  // namespace nnplay::converter

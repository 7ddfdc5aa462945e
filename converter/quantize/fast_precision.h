// --precision fast: which layers multiply 16-bit integers.
#pragma once

#include <bitset>
#include <functional>

#include "converter/ir/graph/graph.h"
#include "nnplay/converter.hpp"

namespace nnplay::converter {

/// The layers that would gain are cut, in their order, into so many stages. Attention is one more.
inline constexpr size_t kAttentionStage = 12;
/// A set bit keeps a stage in float32.
using FloatStages = std::bitset<kAttentionStage + 1>;

/// Whether they do so much of the graph's arithmetic that the option would clearly pay.
bool gains_by_fast_precision(const Graph& graph);

/// Gives Int16 weights to the layers that gain, and to tables unless --weights takes those. It
/// comes after all the passes, and adds the layers to the summary's report.
void use_fast_precision(Graph& graph, const FloatStages& kept, const ConvertOptions& options,
                        ConvertSummary& summary);

/// The most sensitive stages, as many as it takes for `error_of` to be within `limit`; or all.
FloatStages stages_to_keep(double limit, const std::function<double(const FloatStages&)>& error_of);

}  // namespace nnplay::converter

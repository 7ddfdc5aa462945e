// Samples for a language model that came without any: inputs that fit together, around tokens that
// are drawn at random or that the model has written itself.
#pragma once

#include <vector>

#include "converter/import/decoder/ports.h"
#include "converter/ir/program/interface.h"
#include "nnplay/converter.hpp"

namespace nnplay::converter {

using Texts = std::vector<std::vector<int64_t>>;

/// What a decoder without an encoder goes on to say after random tokens, each next one drawn by its
/// own probabilities. `decoder` was converted with --decoder, for any sizes.
Texts write_texts(const Model& decoder, int64_t count);

/// First runs of `graph`, which was expanded from `model`: on these texts, or if there are none, on
/// as many random ones as are asked for.
Samples decoder_samples(const OnnxModel& model, const DecoderPorts& ports, const Graph& graph,
                        Texts texts);

}  // namespace nnplay::converter

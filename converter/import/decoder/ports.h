// What each input and output of a language model is for, by the names that exporters give them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "converter/import/onnx/model.h"

namespace nnplay::converter {

enum class DecoderRole {
  Other,
  /// [batch, new], or their embeddings [batch, new, width].
  Tokens,
  /// [batch, past + new].
  Mask,
  /// [batch, new], or without the batch.
  Positions,
  EncoderOutput,
  EncoderMask,
  /// Chooses between the branches of a merged decoder: the first step, and the later ones.
  UsesCache,
  /// How many of the last positions get logits, with 0 for all.
  KeptLogits,
  /// The keys or values of earlier tokens.
  Cache,
  /// Those of the encoder's output, which the first step makes.
  CrossCache,
  /// What a layer without attention remembers, in a fixed size.
  Memory
};

struct DecoderInput {
  DecoderRole role = DecoderRole::Other;
  /// Of a cache or a memory: the output that is its next value.
  int present = -1;
  /// Of a cache: the axis of its entries.
  int growing_axis = -1;
};

struct DecoderPorts {
  /// One for each of the model's.
  std::vector<DecoderInput> inputs;
  int logits = -1;
  /// Whether it lets products round their inputs to bytes, so that float32 would be wasted on what
  /// it caches.
  bool is_coarse = false;
  /// Empty, or else why the model is no decoder, and what to do.
  std::string fault;

  /// The first input in this role, or -1.
  int find(DecoderRole role) const;
  bool has(DecoderRole role) const { return find(role) >= 0; }
};

DecoderPorts find_decoder_ports(const OnnxModel& model);

}  // namespace nnplay::converter

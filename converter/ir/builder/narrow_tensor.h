// What a CodedWeights node holds, and which layers can read it as it is.
#pragma once

#include <optional>

#include "converter/ir/graph/quantized_primitives.h"

namespace nnplay::converter {

struct NarrowTensor {
  /// Int8, int16, or 16-bit floats.
  Tensor codes;
  /// Either may be absent, with no type.
  Tensor scales;
  Tensor zeros;
  CodedWeights blocks;
  /// Of int16 codes alone, and along their last axis.
  Tensor row_scales;

  static NarrowTensor of(const Node& coded_weights);
  /// Adds the node at the graph's cursor.
  Value add_to(Graph& graph) const;

  bool operator==(const NarrowTensor&) const = default;
  bool has_words() const { return codes.type() == ElementType::I16; }
  bool has_zeros() const { return zeros.type() != ElementType::None; }
  bool has_scales() const { return scales.type() != ElementType::None; }

  /// Which of the scales, zeros or row scales belongs to this code. 0 if they are absent.
  int64_t parameter_index(const Tensor& parameters, int64_t code) const;
  /// The `unit` of schema/q_blocks.h, a power of two. Nothing unless the codes are int8, and
  /// float16 holds the zeros exactly and the scales to its usual precision.
  std::optional<float> q_unit() const;
  /// The float32 tensor that it stands for.
  Tensor widened() const;
};

/// Whether the node gathers whole rows of a matrix, as from an embedding table.
bool is_row_lookup(const Node& node);

/// Whether the input is the weights of a step that reads narrow panels, and gains by them.
bool takes_narrow(const Use& use);

}  // namespace nnplay::converter

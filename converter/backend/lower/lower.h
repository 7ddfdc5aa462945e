// Lowering: from a graph of primitives to steps on strided views.
#pragma once

#include "converter/ir/graph/graph.h"
#include "converter/ir/program/program.h"

namespace nnplay::converter {

/// What the program will run on, and so what lowering may choose.
struct Target {
  schema::WeightLayout layout = schema::WeightLayout::Panels16;
  /// Whether an algorithm may store more weights than the model has.
  bool may_grow_weights = true;
  /// Whether one step may run several layers.
  bool may_fuse_layers = true;
  /// Whether memory may be read as another type than it was written in, which C allows only bytes.
  bool may_retype_memory = true;
  /// Whether attention may multiply 16-bit integers.
  bool rounds_attention = false;
  /// Whether it stores few Winograd filters, since half a float32 file is expected.
  bool spares_filters = false;

  /// The direct algorithms alone.
  static Target plain() {
    return {.may_grow_weights = false, .may_fuse_layers = false, .may_retype_memory = false};
  }
};

Program lower(const Graph& graph, const Target& target);

}  // namespace nnplay::converter

// ONNX's ways of spelling the size of a Resize, turned into one form.
#pragma once

#include "converter/import/expansion/call.h"

namespace nnplay::converter {

struct ResizedAxis {
  int axis = 0;
  Dim input;
  Dim output;
  /// The scale is `stretched / unit`. They stay apart so that a position which is whole, or half
  /// way, comes out exactly so.
  Dim stretched;
  Dim unit;
  /// A float32 scalar, if the model gives the scale as one. The ratio is then only a lower bound.
  Value scale;
  /// The axis's place in the model's lists of sizes, scales and regions, and their length.
  int entry = 0;
  int entries = 0;

  /// Whether the scale is known to be exactly output / input.
  bool is_exact() const;
};

/// Whether the node is Upsample or the first Resize, which have few attributes and no `roi`.
bool is_early_resize(const Call& call);

/// The axes that the node lists, in ascending order.
std::vector<ResizedAxis> read_resized_axes(const Call& call);

/// One element of a vector, as a constant if it is one, whatever the others are.
Value element_of(Value vector, int64_t index);

}  // namespace nnplay::converter

// A call of the product kernel that suits the format of the weights.
#pragma once

#include <string>

#include "converter/codegen/steps/kernel_calls.h"

namespace nnplay::converter::codegen {

struct PackedProduct {
  /// Expressions: how many rows the array `table` points to, and the address of the panels.
  std::string rows;
  std::string weights;
  int64_t most_rows = 0;
  Dim terms;
  Dim columns;
  /// Null for float32.
  const schema::PackingT* packing = nullptr;
  /// The members of nnp_product that make its epilogue.
  Fields epilogue;
};

/// Declares variables, so there can be only one in a block of C.
void write_product(StepWriter& writer, const PackedProduct& product);

/// A Gather from a table that is packed as narrow weights: see src/steps/index/narrow_lookup.h.
void write_narrow_lookup(StepWriter& writer);

}  // namespace nnplay::converter::codegen

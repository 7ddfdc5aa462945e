// How a product's sum is cut into passes, each short enough for its part of a to stay in L2.
#pragma once

#include <algorithm>

#include "kernels/product.h"

namespace nnplay::NNP_ISA {

/// A part of the sum: whole runs, or a piece of one.
struct Pass {
  int64_t first_run;
  int64_t runs;
  int64_t offset;
  int64_t length;

  int64_t begin(const nnp_product& product) const {
    return first_run * product.run_length + offset;
  }
  int64_t terms() const { return runs * length; }

  nnp_epilogue epilogue(const nnp_product& product) const {
    return nnp_epilogue_of_terms(&product, begin(product), terms());
  }
};

/// One pass of the plain kernel.
void multiply_pass(const nnp_product& product, const Pass& pass);

/// Starts y from the bias and the residual, has `add` add the sums to any of its rows, and applies
/// the activation.
void accumulate_in_y(const nnp_product& product, void (*add)(const nnp_product&));

/// The size of the fewest equal parts of `total` that are no larger than `most`.
inline int64_t even_part(int64_t total, int64_t most) {
  const int64_t parts = (total + most - 1) / most;
  return (total + parts - 1) / parts;
}

template <class Visit>
void for_each_pass(const nnp_product& product, const Visit& visit,
                   int64_t depth = NNP_PRODUCT_PASS_DEPTH) {
  const int64_t runs = product.runs;
  const int64_t length = product.run_length;
  if (product.rows == 0) return;
  if (runs * length <= depth) {
    visit(Pass{0, runs, 0, length});
    return;
  }
  const int64_t group = even_part(runs, std::max<int64_t>(depth / length, 1));
  const int64_t piece = even_part(length, depth);
  for (int64_t run = 0; run < runs; run += group) {
    for (int64_t offset = 0; offset < length; offset += piece) {
      visit(Pass{run, std::min(group, runs - run), offset, std::min(piece, length - offset)});
    }
  }
}

}  // namespace nnplay::NNP_ISA

// Winograd's inner product of 1968:
//
//   a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
//
// The sum of a0 a1 along a row serves all columns, and that of b0 b1 is in the file. So two terms
// cost two additions and one multiply-add. AMD's cores have two adders beside their two
// multipliers. A pair and one plain term keep all four busy, for up to 1.5 times the plain peak.
//
// Since a is added to b, they must be of like size, so each row is scaled by a power of two as it
// is copied. A row's bits depend on that row and the weights alone.
#include "kernels/avx512/paired_product.h"

#include <algorithm>

#include "kernels/cpu_features.h"
#include "kernels/simd/product/product_passes.h"

namespace nnplay::avx512 {
namespace {

/// Adds one part of the sum, which is number `index`, and begins at the term `first`.
void multiply_part(const nnp_product& product, int64_t index, int64_t first, int64_t terms) {
  const int64_t depth = product.runs * product.run_length;
  const PairedRows rows(product, first, terms, product.scratch + kScaledStripFloats);
  const bool is_last = first + terms == depth;
  const float* next_b = product.b + (is_last ? depth * product.columns : (first + terms) * kLanes);
  PairedJob job{.walk = {.terms = terms,
                         .columns = product.columns,
                         .b = product.b + first * kLanes,
                         .panel_stride = depth * kLanes,
                         .next_b = next_b,
                         .next_a = product.next_a,
                         .next_residual = product.next_residual},
                .epilogue = nnp_epilogue_of_terms(&product, first, terms),
                .scratch = product.scratch};
  multiply_tiles(job, rows.plain());
  job.pair_sums = product.pairing->sums + index * product.pairing->sums_stride;
  job.scales = product.pairing->scales;
  multiply_tiles(job, rows.paired());
}

void multiply_parts(const nnp_product& product) {
  const nnp_pairing_parts& parts = product.pairing->parts;
  int64_t index = 0;
  for (int64_t segment = 0; segment < parts.segments; ++segment) {
    for (int64_t at = 0; at < parts.segment_rows; at += parts.part_rows) {
      multiply_part(product, index++, segment * parts.segment_rows + at,
                    std::min(parts.part_rows, parts.segment_rows - at));
    }
  }
}

}  // namespace

int suits_pairing(const nnp_product_shape* shape) {
  // On Intel's cores the adders share their ports with the multipliers.
  return shape->may_pair != 0 && cpu_features().amd && shape->rows >= NNP_PAIRING_LEAST_ROWS &&
         nnp_pairing_pays(shape->runs * shape->run_length, shape->columns);
}

void multiply_paired(const nnp_product* product) {
  if (product->zeros == nullptr) return multiply_parts(*product);
  accumulate_in_y(*product, multiply_parts);
}

}  // namespace nnplay::avx512

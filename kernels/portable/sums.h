/* Sums of many floats, added in eight chains so that they fill a vector on any CPU. */
#ifndef NNPLAY_KERNELS_PORTABLE_SUMS_H
#define NNPLAY_KERNELS_PORTABLE_SUMS_H

#include <math.h>
#include <stdint.h>

#include "kernels/portable/lanes.h"

/* A long sum is a sum of sums of NNP_SUM_BLOCK terms, which keeps its rounding error small without
 * doubles, which a microcontroller may lack. */
enum { NNP_SUM_BLOCK = 256, NNP_CHAINS = 8 };

/* A sum of blocks, which carries what each addition loses on to the next. */
typedef struct nnp_total {
  float sum;
  float lost;
} nnp_total;

static inline void nnp_add_block(nnp_total* total, float block) {
  const float before = total->sum;
  const float part = block + total->lost;
  total->sum = before + part;
  total->lost = fabsf(total->sum) < INFINITY ? part - (total->sum - before) : 0;
}

static inline float nnp_join_chains(const nnp_lanes* chains) {
  float sums[NNP_CHAINS];
  memcpy(sums, chains, sizeof sums);
  return ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
}

/* The sum of x - centre, or of its squares. */
static inline float nnp_sum_around(const float* x, int64_t length, float centre, int squares) {
  const int64_t whole = length - length % NNP_CHAINS;
  nnp_total blocks = {0, 0};
  for (int64_t i = 0; i < whole;) {
    const int64_t end = whole - i < NNP_SUM_BLOCK ? whole : i + NNP_SUM_BLOCK;
    nnp_lanes chains[NNP_CHAINS / NNP_LANES];
    memset(chains, 0, sizeof chains);
    for (; i < end; i += NNP_CHAINS) {
      for (int j = 0; j < NNP_CHAINS; j += NNP_LANES) {
        const nnp_lanes terms = nnp_load(x + i + j) - centre;
        chains[j / NNP_LANES] += squares ? terms * terms : terms;
      }
    }
    nnp_add_block(&blocks, nnp_join_chains(chains));
  }
  float total = blocks.sum;
  for (int64_t i = whole; i < length; ++i) {
    total += squares ? (x[i] - centre) * (x[i] - centre) : x[i] - centre;
  }
  return total;
}

static inline float nnp_dot(const float* x, const float* y, int64_t length) {
  nnp_lanes chains[NNP_CHAINS / NNP_LANES];
  memset(chains, 0, sizeof chains);
  /* GCC warns of a last loop that goes on from the first one's counter and has nothing to do. */
  const int64_t whole = length - length % NNP_CHAINS;
  for (int64_t i = 0; i < whole; i += NNP_CHAINS) {
    for (int j = 0; j < NNP_CHAINS; j += NNP_LANES) {
      chains[j / NNP_LANES] += nnp_load(x + i + j) * nnp_load(y + i + j);
    }
  }
  float total = nnp_join_chains(chains);
  for (int64_t i = whole; i < length; ++i) total += x[i] * y[i];
  return total;
}

#endif

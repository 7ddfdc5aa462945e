/* As many floats as the CPU adds at once.
 *
 * Compilers do not reliably find the vectors in a tile of sums, so those that have vector types are
 * told. To any other, and on a microcontroller, the same code is plain C on single floats. Each
 * lane's arithmetic is its own, so no result depends on how many there are. */
#ifndef NNPLAY_KERNELS_PORTABLE_LANES_H
#define NNPLAY_KERNELS_PORTABLE_LANES_H

#include <string.h>

/* As many floats as the CPU adds at once. */
#if defined(__GNUC__) && defined(__AVX__)
typedef float nnp_lanes __attribute__((vector_size(32)));
#elif defined(__GNUC__) && (defined(__SSE2__) || defined(__aarch64__))
typedef float nnp_lanes __attribute__((vector_size(16)));
#else
typedef float nnp_lanes;
#endif

enum { NNP_LANES = sizeof(nnp_lanes) / 4 };

#if defined(__GNUC__)
#define NNP_UNALIASED __restrict
#else
#define NNP_UNALIASED
#endif

/* Keeps a vector in a register. GCC would load it again for each multiplication. */
#if defined(__GNUC__) && defined(__AVX__)
#define NNP_KEEP(lanes) __asm__("" : "+x"(lanes))
#else
#define NNP_KEEP(lanes) (void)(lanes)
#endif

static inline nnp_lanes nnp_load(const float* x) {
  nnp_lanes lanes;
  memcpy(&lanes, x, sizeof lanes);
  return lanes;
}

static inline void nnp_store(float* y, nnp_lanes lanes) { memcpy(y, &lanes, sizeof lanes); }

#endif

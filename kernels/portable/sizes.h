/* The arithmetic on sizes that depend on data, for generated C. It is that of the registers. */
#ifndef NNPLAY_KERNELS_PORTABLE_SIZES_H
#define NNPLAY_KERNELS_PORTABLE_SIZES_H

#include <stdint.h>

static inline int64_t nnp_size_min(int64_t x, int64_t y) { return x < y ? x : y; }

static inline int64_t nnp_size_max(int64_t x, int64_t y) { return x > y ? x : y; }

static inline int64_t nnp_size_broadcast(int64_t x, int64_t y) { return x == 1 ? y : x; }

/* Rounds down, and gives 0 for a divisor of 0. */
static inline int64_t nnp_size_divide(int64_t x, int64_t y) {
  if (y == 0) return 0;
  if (y == -1) return (int64_t)(0 - (uint64_t)x);
  return x / y - (x % y != 0 && (x < 0) != (y < 0));
}

/* These two set `overflow` if the result does not fit. */
static inline int64_t nnp_size_add(int64_t x, int64_t y, int* overflow) {
  if (y > 0 ? x <= INT64_MAX - y : x >= INT64_MIN - y) return x + y;
  *overflow = 1;
  return 0;
}

static inline int64_t nnp_size_multiply(int64_t x, int64_t y, int* overflow) {
  const int64_t product = (int64_t)((uint64_t)x * (uint64_t)y);
  if (x == -1 ? y != INT64_MIN : x == 0 || product / x == y) return product;
  *overflow = 1;
  return 0;
}

#endif

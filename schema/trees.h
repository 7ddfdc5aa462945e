/* The keys that the nodes of a Trees step compare. C99.
 *
 * They are integers, which compare sooner than floats, and alike in every floating-point mode. */
#ifndef NNPLAY_SCHEMA_TREES_H
#define NNPLAY_SCHEMA_TREES_H

#include <stdint.h>
#include <string.h>

/* Rises with x, by one from each float to the next, and from -0 to 0. No number has the key 0 or
 * the key UINT32_MAX. */
static inline uint32_t nnp_tree_key(float x, uint32_t missing_key) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  const uint32_t key = bits ^ ((0U - (bits >> 31)) | 0x80000000U);
  return (bits & 0x7fffffffU) > 0x7f800000U ? missing_key : key;
}

#endif

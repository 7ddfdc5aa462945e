/* The loops that stopwatch.py times. It compiles this file for the CPU at hand. */
#include <stdint.h>

/* On x86-64 and AArch64, a function of fewer word-sized arguments ignores the rest. */
typedef void* (*entry_point)(void*, void*, void*, void*, void*, void*, void*, void*);

void repeat(entry_point function, void* const* words, int64_t count);
double multiply_add(int64_t count, float factor, float* sink);

/* Calls a runtime's entry point `count` times, with no interpreter between the calls. */
void repeat(entry_point function, void* const* words, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    function(words[0], words[1], words[2], words[3], words[4], words[5], words[6], words[7]);
  }
}

#if defined(__AVX512F__)
enum { kLanes = 16 };
#elif defined(__AVX__)
enum { kLanes = 8 };
#else
enum { kLanes = 4 };
#endif
typedef float vector __attribute__((vector_size(kLanes * sizeof(float))));

/* Enough independent sums to hide the latency of two FMA units, and few enough for 16 registers. */
enum { kSums = 12 };

/* Keeps the FMA units full for `count` turns, and returns the operations done. */
double multiply_add(int64_t count, float factor, float* sink) {
  vector sums[kSums];
  for (int s = 0; s < kSums; ++s) {
    sums[s] = (vector){0} + (float)s;
  }
  for (int64_t i = 0; i < count; ++i) {
#pragma GCC unroll 12
    for (int s = 0; s < kSums; ++s) {
      sums[s] = (sums[s] * factor) + factor;
    }
  }
  for (int s = 0; s < kSums; ++s) {
    for (int lane = 0; lane < kLanes; ++lane) {
      *sink += sums[s][lane];
    }
  }
  return 2.0 * kSums * kLanes * (double)count;
}

/* Sorting, suppression and random numbers for generated C, which has no library to sort with. */
#ifndef NNPLAY_KERNELS_PORTABLE_SELECTION_H
#define NNPLAY_KERNELS_PORTABLE_SELECTION_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* A key that rises with x. Both zeros have one key, and every NaN has the highest. */
static inline uint64_t nnp_key_of_real(double x) {
  const uint64_t sign = (uint64_t)1 << 63;
  uint64_t bits;
  if (isnan(x)) return UINT64_MAX;
  memcpy(&bits, &x, sizeof bits);
  return bits & sign ? sign - (bits ^ sign) : sign + bits;
}

static inline uint64_t nnp_key_of_integer(int64_t x) { return (uint64_t)x ^ (uint64_t)1 << 63; }

/* Hands out positions in the order of their keys, and equal ones in their own. */
typedef struct nnp_queue {
  /* `width` for each position. */
  const uint64_t* keys;
  ptrdiff_t width;
  /* The positions that are left. */
  int32_t* heap;
  ptrdiff_t count;
} nnp_queue;

static inline int nnp_queue_precedes(const nnp_queue* queue, int32_t a, int32_t b) {
  const uint64_t* x = queue->keys + a * queue->width;
  const uint64_t* y = queue->keys + b * queue->width;
  for (ptrdiff_t i = 0; i < queue->width; ++i) {
    if (x[i] != y[i]) return x[i] < y[i];
  }
  return a < b;
}

static inline void nnp_queue_sink(nnp_queue* queue, ptrdiff_t at) {
  int32_t* heap = queue->heap;
  const int32_t item = heap[at];
  for (ptrdiff_t child = 2 * at + 1; child < queue->count; child = 2 * at + 1) {
    if (child + 1 < queue->count) child += nnp_queue_precedes(queue, heap[child + 1], heap[child]);
    if (!nnp_queue_precedes(queue, heap[child], item)) break;
    heap[at] = heap[child];
    at = child;
  }
  heap[at] = item;
}

/* Takes positions in any order. */
static inline void nnp_queue_start(nnp_queue* queue) {
  for (ptrdiff_t at = queue->count / 2 - 1; at >= 0; --at) nnp_queue_sink(queue, at);
}

static inline int32_t nnp_queue_next(nnp_queue* queue) {
  const int32_t first = queue->heap[0];
  queue->heap[0] = queue->heap[--queue->count];
  nnp_queue_sink(queue, 0);
  return first;
}

/* Stores the two low edges of a box, and then the two high ones. */
static inline void nnp_box_edges(const float* box, ptrdiff_t stride, int centred, float* edges) {
  for (int axis = 0; axis < 2; ++axis) {
    const float first = box[axis * stride];
    const float second = box[(axis + 2) * stride];
    edges[axis] = centred ? first - second / 2 : second < first ? second : first;
    edges[axis + 2] = centred ? first + second / 2 : first < second ? second : first;
  }
}

/* Whether the box after the first `count` overlaps one of those by more than `most`. */
static inline int nnp_is_suppressed(const float* edges, ptrdiff_t count, float most) {
  const float* box = edges + 4 * count;
  const float area = (box[2] - box[0]) * (box[3] - box[1]);
  for (const float* kept = edges; kept < box; kept += 4) {
    const float kept_area = (kept[2] - kept[0]) * (kept[3] - kept[1]);
    float shared[2];
    for (int axis = 0; axis < 2; ++axis) {
      const float from = kept[axis] > box[axis] ? kept[axis] : box[axis];
      const float to = kept[axis + 2] < box[axis + 2] ? kept[axis + 2] : box[axis + 2];
      shared[axis] = to - from;
    }
    const float both = shared[0] * shared[1];
    if (shared[0] > 0 && shared[1] > 0 && both / (kept_area + area - both) > most) return 1;
  }
  return 0;
}

/* SplitMix64's output function. It scatters neighbouring numbers, and keeps 0. */
static inline uint64_t nnp_mix_bits(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
  bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
  return bits ^ (bits >> 31);
}

/* The top 23 bits of SplitMix64's next output, as a number between 0 and 1. */
static inline float nnp_next_uniform(uint64_t* state) {
  const uint64_t bits = nnp_mix_bits(*state += UINT64_C(0x9e3779b97f4a7c15));
  return ((float)(uint32_t)(bits >> 41) + 0.5f) / 8388608.0f;
}

#endif

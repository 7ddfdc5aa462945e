/* What recurrent layers and attention do between their matrix products.
 *
 * Strides count floats. A row's results do not depend on how many others the same call computes. */
#ifndef NNPLAY_KERNELS_SEQUENCE_H
#define NNPLAY_KERNELS_SEQUENCE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* schema/sequence_steps.fbs defines these, and the player checks that the numbers agree. */
typedef enum nnp_cell_kind {
  NNP_CELL_SIMPLE,
  NNP_CELL_GRU,
  NNP_CELL_GRU_RESET_FIRST,
  NNP_CELL_LSTM,
  NNP_CELL_COUPLED_LSTM
} nnp_cell_kind;

typedef enum nnp_gate_op {
  NNP_GATE_SIGMOID,
  NNP_GATE_TANH,
  NNP_GATE_RELU,
  NNP_GATE_AFFINE,
  NNP_GATE_LEAKY_RELU,
  NNP_GATE_THRESHOLDED_RELU,
  NNP_GATE_SCALED_TANH,
  NNP_GATE_HARD_SIGMOID,
  NNP_GATE_ELU,
  NNP_GATE_SOFTSIGN,
  NNP_GATE_SOFTPLUS
} nnp_gate_op;

typedef struct nnp_gate_function {
  nnp_gate_op op;
  float alpha;
  float beta;
} nnp_gate_function;

typedef struct nnp_cell {
  nnp_cell_kind kind;
  int64_t units;
  nnp_gate_function f, g, k;
  /* Zero for none. */
  float clip;
  /* Null, or `units` factors for each of the gates i, o and e. */
  const float* peepholes;
} nnp_cell;

/* One time step of one sequence. x and s hold the gates one after another, `units` floats each. */
typedef struct nnp_cell_state {
  const float* x;
  const float* s;
  float* h;
  /* Null but in an LSTM. */
  float* c;
  /* Gets the result. It may be h. */
  float* y;
} nnp_cell_state;

typedef void (*nnp_cell_kernel)(const nnp_cell* cell, const nnp_cell_state* state);

typedef struct nnp_cell_kernels {
  /* Updates h and c, and writes the new h to y too. */
  nnp_cell_kernel update;
  /* y = f(r) h: what NNP_CELL_GRU_RESET_FIRST multiplies by its weights to get s_n. */
  nnp_cell_kernel reset;
} nnp_cell_kernels;

/* One query's scores: (keep ? scale * value : fill) + mask. Either of those may be null. */
typedef struct nnp_scores {
  float* values;
  int64_t length;
  float scale;
  const float* mask;
  const uint8_t* keep;
  float fill;
} nnp_scores;

typedef struct nnp_weighing {
  /* NaN if any score is, and minus infinity if there are none. */
  float largest;
  float total;
} nnp_weighing;

/* A matrix as it lies. One of the strides is 1. */
typedef struct nnp_matrix {
  const float* values;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
} nnp_matrix;

/* Some keys of one head, or their values: a contiguous row for each, of floats or of float16. */
typedef struct nnp_cache_rows {
  const void* first;
  int halves;
  int64_t count;
  int64_t length;
  int64_t stride;
  /* A hint: memory to fetch meanwhile, and how many bytes of it for each row. */
  const char* upcoming;
  int64_t upcoming_step;
} nnp_cache_rows;

/* A sum over more rows than this would drift, so a longer one is added up from such parts. */
enum { NNP_MATRIX_PART_ROWS = 2048 };

/* The part of a matrix that starts at row `first`. */
static inline nnp_matrix nnp_matrix_part(nnp_matrix matrix, int64_t first) {
  matrix.values += first * matrix.row_stride;
  matrix.rows -= first;
  if (matrix.rows > NNP_MATRIX_PART_ROWS) matrix.rows = NNP_MATRIX_PART_ROWS;
  return matrix;
}

typedef void (*nnp_matrix_kernel)(const float* x, const nnp_matrix* matrix, float* y);

/* y = x matrix, by calling `times_matrix` on its parts. `spare` has room for another y. */
static inline void nnp_times_parts(nnp_matrix_kernel times_matrix, const float* x,
                                   const nnp_matrix* matrix, float* y, float* spare) {
  nnp_matrix part = nnp_matrix_part(*matrix, 0);
  times_matrix(x, &part, y);
  for (int64_t first = part.rows; first < matrix->rows; first += part.rows) {
    part = nnp_matrix_part(*matrix, first);
    times_matrix(x + first, &part, spare);
    for (int64_t j = 0; j < matrix->columns; ++j) y[j] += spare[j];
  }
}

typedef struct nnp_sequence_kernels {
  /* The fastest kernels for cells like this one. It only tests the peepholes for null. */
  nnp_cell_kernels (*find_cell)(const nnp_cell* cell);

  /* Softmax but for its division: each value becomes exp(score - largest). */
  nnp_weighing (*weigh)(const nnp_scores* scores);

  /* y = x matrix, for a matrix that is used too little to be worth packing. */
  nnp_matrix_kernel times_matrix;

  /* A score for each row: its dot product with the query. */
  void (*score_keys)(const float* query, const nnp_cache_rows* keys, float* scores);
  /* Adds the rows to y, each times its weight. */
  void (*sum_values)(const float* weights, const nnp_cache_rows* values, float* y);
} nnp_sequence_kernels;

/* The other sets leave rare cells to this one. */
nnp_cell_kernels nnp_portable_find_cell(const nnp_cell* cell);

#ifdef __cplusplus
}
#endif

#endif

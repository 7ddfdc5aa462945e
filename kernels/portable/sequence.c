/* Recurrent cells and attention in plain C. */
#include "kernels/sequence.h"

#include <math.h>
#include <stddef.h>

#include "kernels/portable/conversions.h"
#include "kernels/portable/elementary.h"
#include "kernels/portable/lanes.h"
#include "kernels/portable/sums.h"

static float nnp_bound(float x, float low, float high) {
  return x < low ? low : x > high ? high : x;
}

static float nnp_gate_value(const nnp_gate_function* function, float x) {
  const float alpha = function->alpha;
  const float beta = function->beta;
  switch (function->op) {
    case NNP_GATE_SIGMOID: return nnp_sigmoid(x);
    case NNP_GATE_TANH: return nnp_tanh(x);
    case NNP_GATE_RELU: return x < 0 ? 0 : x;
    case NNP_GATE_AFFINE: return alpha * x + beta;
    case NNP_GATE_LEAKY_RELU: return x < 0 ? alpha * x : x;
    case NNP_GATE_THRESHOLDED_RELU: return x < alpha ? 0 : x;
    case NNP_GATE_SCALED_TANH: return alpha * nnp_tanh(beta * x);
    case NNP_GATE_HARD_SIGMOID: return nnp_bound(alpha * x + beta, 0, 1);
    case NNP_GATE_ELU: return x < 0 ? alpha * expm1f(x) : x;
    case NNP_GATE_SOFTSIGN: return x / (1 + fabsf(x));
    default: return (x > 0 ? x : 0) + log1pf(expf(-fabsf(x)));
  }
}

static float nnp_clipped_gate(const nnp_cell* cell, const nnp_gate_function* function, float x) {
  return nnp_gate_value(function, cell->clip > 0 ? nnp_bound(x, -cell->clip, cell->clip) : x);
}

/* f of the gates' element `at`, whose peephole, if there is one, sees `c`. */
static float nnp_open_gate(const nnp_cell* cell, const nnp_cell_state* state, int64_t at, float c) {
  const float sum = state->x[at] + state->s[at];
  return nnp_clipped_gate(cell, &cell->f, cell->peepholes ? sum + cell->peepholes[at] * c : sum);
}

static float nnp_gru_unit(const nnp_cell* cell, const nnp_cell_state* state, int64_t j) {
  const int64_t n = cell->units;
  const float z = nnp_open_gate(cell, state, j, 0);
  const float r = cell->kind == NNP_CELL_GRU ? nnp_open_gate(cell, state, n + j, 0) : 1;
  const float sum = state->x[2 * n + j] + r * state->s[2 * n + j];
  return (1 - z) * nnp_clipped_gate(cell, &cell->g, sum) + z * state->h[j];
}

static float nnp_lstm_unit(const nnp_cell* cell, const nnp_cell_state* state, int64_t j) {
  const int64_t n = cell->units;
  const float old = state->c[j];
  const float i = nnp_open_gate(cell, state, j, old);
  const float e = cell->kind == NNP_CELL_LSTM ? nnp_open_gate(cell, state, 2 * n + j, old) : 1 - i;
  const float sum = state->x[3 * n + j] + state->s[3 * n + j];
  const float c = e * old + i * nnp_clipped_gate(cell, &cell->g, sum);
  state->c[j] = c;
  return nnp_open_gate(cell, state, n + j, c) * nnp_gate_value(&cell->k, c);
}

static void nnp_update_cell(const nnp_cell* cell, const nnp_cell_state* state) {
  for (int64_t j = 0; j < cell->units; ++j) {
    const float h = cell->kind == NNP_CELL_SIMPLE ? nnp_open_gate(cell, state, j, 0)
                    : cell->kind < NNP_CELL_LSTM  ? nnp_gru_unit(cell, state, j)
                                                  : nnp_lstm_unit(cell, state, j);
    state->h[j] = h;
    state->y[j] = h;
  }
}

static void nnp_reset_cell(const nnp_cell* cell, const nnp_cell_state* state) {
  for (int64_t j = 0; j < cell->units; ++j) {
    state->y[j] = nnp_open_gate(cell, state, cell->units + j, 0) * state->h[j];
  }
}

/* The usual cells, of sigmoids and tanh with no clip or peepholes, as loops that vectorise. */
static inline void nnp_step_gru(ptrdiff_t n, const float* NNP_UNALIASED x,
                                const float* NNP_UNALIASED s, float* NNP_UNALIASED h) {
  for (ptrdiff_t j = 0; j < n; ++j) {
    const float z = nnp_sigmoid(x[j] + s[j]);
    const float r = nnp_sigmoid(x[n + j] + s[n + j]);
    h[j] = (1 - z) * nnp_tanh(x[2 * n + j] + r * s[2 * n + j]) + z * h[j];
  }
}

static inline void nnp_step_lstm(ptrdiff_t n, const float* NNP_UNALIASED x,
                                 const float* NNP_UNALIASED s, float* NNP_UNALIASED h,
                                 float* NNP_UNALIASED c) {
  for (ptrdiff_t j = 0; j < n; ++j) {
    const float i = nnp_sigmoid(x[j] + s[j]);
    const float o = nnp_sigmoid(x[n + j] + s[n + j]);
    const float e = nnp_sigmoid(x[2 * n + j] + s[2 * n + j]);
    c[j] = e * c[j] + i * nnp_tanh(x[3 * n + j] + s[3 * n + j]);
    h[j] = o * nnp_tanh(c[j]);
  }
}

static void nnp_update_usual_cell(const nnp_cell* cell, const nnp_cell_state* state) {
  if (cell->kind == NNP_CELL_GRU) {
    nnp_step_gru(cell->units, state->x, state->s, state->h);
  } else {
    nnp_step_lstm(cell->units, state->x, state->s, state->h, state->c);
  }
  for (int64_t j = 0; j < cell->units; ++j) state->y[j] = state->h[j];
}

nnp_cell_kernels nnp_portable_find_cell(const nnp_cell* cell) {
  const int is_usual_lstm = cell->kind == NNP_CELL_LSTM && cell->k.op == NNP_GATE_TANH;
  const int is_usual = (cell->kind == NNP_CELL_GRU || is_usual_lstm) &&
                       cell->f.op == NNP_GATE_SIGMOID && cell->g.op == NNP_GATE_TANH &&
                       !(cell->clip > 0) && !cell->peepholes;
  const nnp_cell_kernels kernels = {is_usual ? nnp_update_usual_cell : nnp_update_cell,
                                    nnp_reset_cell};
  return kernels;
}

static nnp_weighing nnp_weigh(const nnp_scores* scores) {
  float* values = scores->values;
  nnp_weighing weighing = {-INFINITY, 0};
  for (int64_t j = 0; j < scores->length; ++j) {
    float score = !scores->keep || scores->keep[j] ? scores->scale * values[j] : scores->fill;
    if (scores->mask) score += scores->mask[j];
    if (score > weighing.largest || isnan(score)) weighing.largest = score;
    values[j] = score;
  }
  for (int64_t j = 0; j < scores->length; ++j) values[j] = nnp_exp(values[j] - weighing.largest);
  weighing.total = nnp_sum_around(values, scores->length, 0, 0);
  return weighing;
}

static void nnp_times_matrix(const float* x, const nnp_matrix* matrix, float* y) {
  if (matrix->row_stride == 1) {
    for (int64_t j = 0; j < matrix->columns; ++j) {
      y[j] = nnp_dot(x, matrix->values + j * matrix->column_stride, matrix->rows);
    }
    return;
  }
  for (int64_t j = 0; j < matrix->columns; ++j) y[j] = 0;
  for (int64_t i = 0; i < matrix->rows; ++i) {
    const float* row = matrix->values + i * matrix->row_stride;
    const float factor = x[i];
    for (int64_t j = 0; j < matrix->columns; ++j) y[j] += factor * row[j * matrix->column_stride];
  }
}

/* The floats of `count` elements of a row, which `spare` has room for. */
static const float* nnp_cached_floats(const nnp_cache_rows* rows, int64_t first, int64_t count,
                                      float* spare) {
  if (!rows->halves) return (const float*)rows->first + first;
  for (int64_t i = 0; i < count; ++i)
    spare[i] = nnp_from_f16(((const uint16_t*)rows->first)[first + i]);
  return spare;
}

enum { NNP_CACHE_PIECE = 256 };

static void nnp_score_keys(const float* query, const nnp_cache_rows* keys, float* scores) {
  float spare[NNP_CACHE_PIECE];
  for (int64_t i = 0; i < keys->count; ++i) {
    scores[i] = 0;
    for (int64_t at = 0; at < keys->length; at += NNP_CACHE_PIECE) {
      const int64_t count =
          keys->length - at < NNP_CACHE_PIECE ? keys->length - at : NNP_CACHE_PIECE;
      scores[i] +=
          nnp_dot(query + at, nnp_cached_floats(keys, i * keys->stride + at, count, spare), count);
    }
  }
}

static void nnp_sum_values(const float* weights, const nnp_cache_rows* values, float* y) {
  float spare[NNP_CACHE_PIECE];
  for (int64_t at = 0; at < values->length; at += NNP_CACHE_PIECE) {
    const int64_t count =
        values->length - at < NNP_CACHE_PIECE ? values->length - at : NNP_CACHE_PIECE;
    for (int64_t i = 0; i < values->count; ++i) {
      const float* row = nnp_cached_floats(values, i * values->stride + at, count, spare);
      const float weight = weights[i];
      for (int64_t j = 0; j < count; ++j) y[at + j] += weight * row[j];
    }
  }
}

extern const nnp_sequence_kernels nnp_portable_sequence;
const nnp_sequence_kernels nnp_portable_sequence = {
    nnp_portable_find_cell, nnp_weigh, nnp_times_matrix, nnp_score_keys, nnp_sum_values};

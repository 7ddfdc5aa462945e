// Recurrent cells and attention on vectors.
#include "kernels/sequence.h"

#include "kernels/simd/cache_rows.h"
#include "kernels/simd/elementary.h"
#include "kernels/simd/epilogue.h"
#include "kernels/simd/reducers.h"

namespace nnplay::NNP_ISA {
namespace {

/// A time step's pointers, held by value so that a store cannot be thought to change them.
struct Gates : nnp_cell_state {
  int64_t units;

  Vector sum(auto place, int gate) const {
    return place.read(x + gate * units) + place.read(s + gate * units);
  }
  void finish(auto place, Vector next) const {
    place.write(h, next);
    place.write(y, next);
  }
};

/// The sigmoid by way of tanh has half the latency, which is what a small cell waits for. Its
/// error is small next to 1, though not next to a result near 0: enough for a gate.
Vector gate_sigmoid(Vector x) {
  const Vector half(0.5F);
  return fma(tanh(x * half), half, half);
}

void update_simple(const nnp_cell* cell, const nnp_cell_state* state) {
  const Gates gates{*state, cell->units};
  const bool relu = cell->f.op == NNP_GATE_RELU;
  const Vector infinity(std::numeric_limits<float>::infinity());
  for_each_place(0, gates.units, [&](auto place) {
    const Vector sum = gates.sum(place, 0);
    gates.finish(place, relu ? clamp(sum, Vector(0), infinity) : tanh(sum));
  });
}

void update_gru(const nnp_cell* cell, const nnp_cell_state* state) {
  const Gates gates{*state, cell->units};
  const bool resets = cell->kind == NNP_CELL_GRU;
  for_each_place(0, gates.units, [&](auto place) {
    const Vector r = resets ? gate_sigmoid(gates.sum(place, 1)) : Vector(1);
    const Vector z = gate_sigmoid(gates.sum(place, 0));
    const int64_t last = 2 * gates.units;
    const Vector n = tanh(fma(r, place.read(gates.s + last), place.read(gates.x + last)));
    gates.finish(place, fma(Vector(1) - z, n, z * place.read(gates.h)));
  });
}

void reset_gru(const nnp_cell* cell, const nnp_cell_state* state) {
  const Gates gates{*state, cell->units};
  for_each_place(0, gates.units, [&](auto place) {
    place.write(gates.y, gate_sigmoid(gates.sum(place, 1)) * place.read(gates.h));
  });
}

void update_lstm(const nnp_cell* cell, const nnp_cell_state* state) {
  const Gates gates{*state, cell->units};
  for_each_place(0, gates.units, [&](auto place) {
    const Vector added = gate_sigmoid(gates.sum(place, 0)) * tanh(gates.sum(place, 3));
    const Vector c = fma(gate_sigmoid(gates.sum(place, 2)), place.read(gates.c), added);
    place.write(gates.c, c);
    gates.finish(place, gate_sigmoid(gates.sum(place, 1)) * tanh(c));
  });
}

/// Only cells with the usual functions have kernels here.
nnp_cell_kernels find_cell(const nnp_cell* cell) {
  if (cell->clip > 0 || cell->peepholes != nullptr) return nnp_portable_find_cell(cell);
  const nnp_gate_op f = cell->f.op;
  if (cell->kind == NNP_CELL_SIMPLE) {
    if (f == NNP_GATE_TANH || f == NNP_GATE_RELU) return {update_simple, nullptr};
  } else if (f == NNP_GATE_SIGMOID && cell->g.op == NNP_GATE_TANH) {
    if (cell->kind < NNP_CELL_LSTM) return {update_gru, reset_gru};
    if (cell->kind == NNP_CELL_LSTM && cell->k.op == NNP_GATE_TANH) return {update_lstm, nullptr};
  }
  return nnp_portable_find_cell(cell);
}

/// Scales the scores that are kept, and fills the others.
void apply_keep(const nnp_scores& scores) {
  const Vector scale(scores.scale);
  const Vector fill(scores.fill);
  int64_t at = 0;
  for (; at + kLanes <= scores.length; at += kLanes) {
    const auto dropped = xsimd::to_float(load_bytes(scores.keep + at)) == Vector(0);
    store(scores.values + at, xsimd::select(dropped, fill, load(scores.values + at) * scale));
  }
  for (; at < scores.length; ++at) {
    scores.values[at] = scores.keep[at] != 0 ? scores.values[at] * scores.scale : scores.fill;
  }
}

/// exp x for x up to 0, as 2^n 2^r. Like `silu`, it takes several vectors through each operation in
/// turn. Its error is small next to 1, the largest weight, and it gives 0 below -88.
template <int kCount>
[[gnu::always_inline]] inline void decay(Vector (&x)[kCount]) {
  const Vector log2_e(1.44269504F);
  const Vector bias(kRounder + 127);
  Vector biased[kCount];
  Vector sum[kCount];
  const auto each = [](const auto& step) { unrolled<kCount>(step); };
  each([&](int i) { x[i] = at_least(x[i], Vector(-88.0F)); });
  each([&](int i) { biased[i] = fma(x[i], log2_e, bias); });
  each([&](int i) { x[i] = fma(x[i], log2_e, bias - biased[i]); });
  // A minimax fit of 2^r up to 1 / 2.
  each([&](int i) { sum[i] = polynomial(x[i], 0.00967152361F, 0.00132647137F); });
#pragma GCC unroll 4
  for (const float coefficient : {0.0555073388F, 0.240222419F, 0.693146977F, 1.0F}) {
    each([&](int i) { sum[i] = fma(sum[i], x[i], Vector(coefficient)); });
  }
  each([&](int i) { x[i] = sum[i] * from_bits(bits_of(biased[i]) << 23); });
}

/// Turns a row's values into weights, and gives their sums lane by lane.
Vector weigh_lanes(float* values, int64_t length, Vector scale, Vector largest) {
  Vector total(0);
  int64_t at = 0;
  for (; at + kChains * kLanes <= length; at += kChains * kLanes) {
    Vector x[kChains];
    unrolled<kChains>([&](int i) { x[i] = load(values + at + i * kLanes) * scale - largest; });
    decay(x);
    unrolled<kChains>([&](int i) { store(values + at + i * kLanes, x[i]); });
    total += (x[0] + x[1]) + (x[2] + x[3]);
  }
  return total + reduce_places<SumReducer>(0, length - at, [=](auto place) {
           Vector x[] = {place.read(values + at) * scale - largest};
           decay(x);
           place.write(values + at, x[0]);
           return x[0];
         });
}

[[gnu::flatten]] nnp_weighing weigh(const nnp_scores* given) {
  const nnp_scores scores = *given;
  if (scores.keep != nullptr) apply_keep(scores);
  Vector scale(scores.keep != nullptr ? 1 : scores.scale);
  Vector largest;
  if (scores.mask == nullptr && first_lane(scale) > 0) {
    // Such a scale keeps the order, so the values need not be written yet.
    largest = reduce_values<AnyMaxReducer>(scores.values, scores.length) * scale;
  } else {
    largest = reduce_row<AnyMaxReducer>(scores.length, [=](auto place) {
      Vector score = place.read(scores.values) * scale;
      if (scores.mask != nullptr) score += place.read(scores.mask);
      place.write(scores.values, score);
      return score;
    });
    scale = Vector(1.0F);
  }
  if (!std::isfinite(first_lane(largest))) [[unlikely]] {
    largest = reduce_values<MaxReducer>(scores.values, scores.length) * scale;
  }
  const Vector total = reduce_blocks<SumReducer>(scores.length, [=](int64_t begin, int64_t end) {
    return weigh_lanes(scores.values + begin, end - begin, scale, largest);
  });
  // Beside a finite score, only a NaN makes the total one.
  const bool hid_nan = std::isfinite(first_lane(largest)) && std::isnan(first_lane(total));
  return {first_lane(hid_nan ? total : largest), first_lane(total)};
}

/// Computes y from column `at` on, `kCount` vectors at a time, and returns where it had to stop.
template <int kCount>
int64_t combine_rows(const float* x, const nnp_matrix& matrix, float* y, int64_t at) {
  for (; at + int64_t{kCount} * kLanes <= matrix.columns; at += int64_t{kCount} * kLanes) {
    Vector sums[kCount];
    unrolled<kCount>([&](int i) { sums[i] = Vector(0); });
    for (int64_t row = 0; row < matrix.rows; ++row) {
      const Vector factor(x[row]);
      const float* values = matrix.values + row * matrix.row_stride + at;
      unrolled<kCount>([&](int i) { sums[i] = fma(factor, load(values + i * kLanes), sums[i]); });
    }
    unrolled<kCount>([&](int i) { store(y + at + i * kLanes, sums[i]); });
  }
  return at;
}

void times_matrix(const float* x, const nnp_matrix* given, float* y) {
  const nnp_matrix matrix = *given;
  if (matrix.column_stride != 1) {
    for (int64_t j = 0; j < matrix.columns; ++j) {
      const float* column = matrix.values + j * matrix.column_stride;
      const Vector sums = reduce_places<SumReducer>(
          0, matrix.rows, [=](auto place) { return place.read(x) * place.read(column); });
      y[j] = first_lane(reduce_lanes(sums, SumReducer()));
    }
    return;
  }
  const int64_t done =
      combine_rows<kChains>(x, matrix, y, combine_rows<2 * kChains>(x, matrix, y, 0));
  for_each_place(done, matrix.columns, [&](auto place) {
    Vector sum(0);
    for (int64_t row = 0; row < matrix.rows; ++row) {
      sum = fma(Vector(x[row]), place.read(matrix.values + row * matrix.row_stride), sum);
    }
    place.write(y, sum);
  });
}

}  // namespace

extern const nnp_sequence_kernels kSequenceKernels = {
    .find_cell = find_cell,
    .weigh = weigh,
    .times_matrix = times_matrix,
    .score_keys = score_keys,
    .sum_values = sum_values,
};

}  // namespace nnplay::NNP_ISA

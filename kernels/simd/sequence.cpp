// Recurrent cells and attention on vectors.
#include "kernels/sequence.h"

#include "kernels/simd/elementary.h"
#include "kernels/simd/fold.h"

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
  return xsimd::fma(tanh(x * half), half, half);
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
    const Vector n = tanh(xsimd::fma(r, place.read(gates.s + last), place.read(gates.x + last)));
    gates.finish(place, xsimd::fma(Vector(1) - z, n, z * place.read(gates.h)));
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
    const Vector c = xsimd::fma(gate_sigmoid(gates.sum(place, 2)), place.read(gates.c), added);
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

}  // namespace

extern const nnp_sequence_kernels kSequenceKernels = {.find_cell = find_cell};

}  // namespace nnplay::NNP_ISA

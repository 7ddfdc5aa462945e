#include "converter/import/ops/recurrent_loop.h"

#include "converter/import/expansion/subgraphs.h"

namespace nnplay::converter {
namespace {

Value gate_function(const Recurrent::Function& f, Value x) {
  switch (f.op) {
    case GateOp::Sigmoid: return apply(MapOp::Sigmoid, x);
    case GateOp::Tanh: return apply(MapOp::Tanh, x);
    case GateOp::Relu: return max(x, 0.0);
    case GateOp::Affine: return x * f.alpha + f.beta;
    case GateOp::LeakyRelu: return apply(MapOp::LeakyRelu, x, f.alpha);
    case GateOp::ThresholdedRelu: return select(less(f.alpha, x), x, scalar_like(x, 0.0));
    case GateOp::ScaledTanh: return apply(MapOp::Tanh, x * f.beta) * f.alpha;
    case GateOp::HardSigmoid: return apply(MapOp::HardSigmoid, x, f.alpha, f.beta);
    case GateOp::Elu: return apply(MapOp::Elu, x, f.alpha);
    case GateOp::Softsign: return x / (apply(MapOp::Abs, x) + 1.0);
    case GateOp::Softplus: break;
  }
  return apply(MapOp::Softplus, x);
}

/// One direction's cell at one time. Its formulas are those of `Cell`.
struct CellStep {
  const Recurrent& op;
  const Recurrent::Direction& direction;
  /// The input's share of the gates [b, gates * n], and the direction's parameters.
  Value x, weights, bias, peepholes;
  Dim n = weights.extent(0);

  Value part(Value gates, int index) const { return slice(gates, -1, index * n, n); }

  Value activated(int function, Value gate) const {
    if (op.clip > 0) gate = apply(MapOp::Clamp, gate, -op.clip, op.clip);
    return gate_function(direction.functions[function], gate);
  }

  Value gru(Value h) const {
    const auto recurrence = [&](Value state, int gate) {
      const Value product = matmul(state, part(weights, gate));
      return bias ? product + part(bias, gate) : product;
    };
    const Value update = activated(0, part(x, 0) + recurrence(h, 0));
    const Value reset = activated(0, part(x, 1) + recurrence(h, 1));
    const Value recalled =
        op.cell == Cell::Gru ? reset * recurrence(h, 2) : recurrence(reset * h, 2);
    return (1.0 - update) * activated(1, part(x, 2) + recalled) + update * h;
  }

  std::vector<Operand> lstm(Value h, Value c) const {
    enum { kInputGate, kOutputGate, kForgetGate, kCandidate };
    const Value sums = x + matmul(h, weights);
    const auto gate = [&](int index, Value seen) {
      const Value sum = part(sums, index);
      return activated(0, peepholes ? sum + part(peepholes, index) * seen : sum);
    };
    const Value admitted = gate(kInputGate, c);
    const Value kept = op.cell == Cell::CoupledLstm ? 1.0 - admitted : gate(kForgetGate, c);
    c = kept * c + admitted * activated(1, part(sums, kCandidate));
    return {gate(kOutputGate, c) * gate_function(direction.functions[2], c), c};
  }

  std::vector<Operand> next(const std::vector<Operand>& states) const {
    const Value h = states[0].value;
    if (states.size() == 2) return lstm(h, states[1].value);
    return {op.cell == Cell::Simple ? activated(0, x + matmul(h, weights)) : gru(h)};
  }
};

/// The last states of one direction, and then its h at each time. `inputs` are that direction's,
/// and the lengths are a column.
Results run_direction(const Recurrent& op, const Recurrent::Direction& direction,
                      std::vector<Operand> inputs, const std::vector<Operand>& first) {
  const Value x = inputs[Recurrent::kX].value;
  const Dim& times = x.extent(0);
  inputs[Recurrent::kX] = with_one_to_read(x, 0);
  Results results =
      loop(x.graph(), times, 1, first, inputs,
           [&](Graph& /*graph*/, const Dim& iteration, const std::vector<Operand>& states,
               const std::vector<Operand>& seen) {
             const Dim time = direction.backwards ? max(times, 1) - 1 - iteration : iteration;
             const CellStep cell{op,
                                 direction,
                                 pick(seen[Recurrent::kX].value, 0, time),
                                 seen[Recurrent::kWeights].value,
                                 seen[Recurrent::kBias].value,
                                 seen[Recurrent::kPeepholes].value};
             Iteration next{.carried = cell.next(states)};
             Value y = next.carried[0].value;
             if (const Value lengths = seen[Recurrent::kLengths].value) {
               const Value has_ended = less_equal(lengths, time);
               y = select(has_ended, scalar_like(y, 0.0), y);
               for (size_t i = 0; i < states.size(); ++i) {
                 next.carried[i] = select(has_ended, states[i].value, next.carried[i].value);
               }
             }
             next.stacked.emplace_back(y);
             return next;
           });
  if (direction.backwards) results.back() = reverse(results.back().value, 0);
  return results;
}

/// Fails the run unless each length is from 0 to `times`.
void require_lengths(Value lengths, const Dim& times) {
  const Value is_wrong = either(less(lengths, 0.0), less(scalar_like(lengths, times), lengths));
  const Value any = reduce(ReduceOp::Max, is_wrong, {0});
  require(lengths.graph(), negation(read_condition(any)),
          "each sequence's length must be from 0 to {}", {times});
}

}  // namespace

std::vector<Value> recurrent_loop(const Recurrent& op, const std::vector<Value>& inputs) {
  const Value x = inputs[Recurrent::kX];
  const Value zeros =
      broadcast_to(scalar_like(x, 0.0), {x.extent(2), inputs[Recurrent::kWeights].extent(1)});
  Value lengths = inputs[Recurrent::kLengths];
  if (lengths) {
    require_lengths(lengths, x.extent(1));
    lengths = unsqueeze(lengths, {1});
  }
  const size_t states = op.cell == Cell::Lstm || op.cell == Cell::CoupledLstm ? 2 : 1;
  // y, h and c, each with a part for each direction.
  std::vector<std::vector<Value>> parts(1 + states);
  for (int64_t d = 0; d < std::ssize(op.directions); ++d) {
    const auto own = [&](size_t index) {
      return inputs[index] ? pick(inputs[index], 0, d) : Value{};
    };
    std::vector<Operand> first;
    for (size_t i = 0; i < states; ++i) {
      const Value given = own(Recurrent::kFirstH + i);
      // An empty sequence ends with states of zero.
      first.emplace_back(!given    ? zeros
                         : lengths ? select(equal(lengths, 0.0), zeros, given)
                                   : given);
    }
    const Results results =
        run_direction(op, op.directions[d],
                      {own(Recurrent::kX), own(Recurrent::kWeights), own(Recurrent::kBias),
                       own(Recurrent::kPeepholes), lengths},
                      first);
    parts[0].push_back(unsqueeze(results.back().value, {0}));
    for (size_t i = 0; i < states; ++i) parts[1 + i].push_back(unsqueeze(results[i].value, {0}));
  }
  std::vector<Value> outputs;
  outputs.reserve(parts.size());
  for (const std::vector<Value>& each : parts) outputs.push_back(concat(each, 0));
  return outputs;
}

}  // namespace nnplay::converter

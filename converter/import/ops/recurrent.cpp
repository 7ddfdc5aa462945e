// RNN, GRU and LSTM: one matrix product for the inputs of all time steps, then the recurrence.
#include <algorithm>
#include <cctype>

#include "converter/import/expansion/call.h"
#include "converter/import/ops/recurrent_loop.h"
#include "converter/ir/graph/sequence_primitives.h"

namespace nnplay::converter {
namespace {

enum Input {
  kInput,
  kInputWeights,
  kStateWeights,
  kBiases,
  kLengths,
  kFirstH,
  kFirstC,
  kPeepholes
};

/// An activation, with the defaults of the parameters that it takes.
struct KnownFunction {
  GateOp op;
  std::optional<float> alpha;
  std::optional<float> beta;
};

constexpr KnownFunction kFunctions[] = {
    {GateOp::Sigmoid},
    {GateOp::Tanh},
    {GateOp::Relu},
    {GateOp::Affine, 1.0F, 0.0F},
    {GateOp::LeakyRelu, 0.01F},
    {GateOp::ThresholdedRelu, 1.0F},
    {GateOp::ScaledTanh, 1.0F, 1.0F},
    {GateOp::HardSigmoid, 0.2F, 0.5F},
    {GateOp::Elu, 1.0F},
    {GateOp::Softsign},
    {GateOp::Softplus},
};

const KnownFunction& find_function(std::string_view name) {
  const auto same_letter = [](unsigned char x, unsigned char y) {
    return std::tolower(x) == std::tolower(y);
  };
  for (const KnownFunction& known : kFunctions) {
    if (std::ranges::equal(name, std::string_view(EnumNameGateOp(known.op)), same_letter)) {
      return known;
    }
  }
  invalid("activation \"{}\" is not one that ONNX defines for a recurrent layer", name);
}

/// The functions that the node names. Each takes the next alpha and beta only if it has a use.
std::vector<Recurrent::Function> named_functions(const Call& call) {
  const auto next = [](std::vector<double>& given, std::optional<float> fallback) {
    if (!fallback || given.empty()) return fallback.value_or(0);
    const auto value = static_cast<float>(given.front());
    given.erase(given.begin());
    return value;
  };
  std::vector<double> alphas = call.reals("activation_alpha");
  std::vector<double> betas = call.reals("activation_beta");
  std::vector<Recurrent::Function> functions;
  for (const std::string& name : call.texts("activations")) {
    const KnownFunction& known = find_function(name);
    functions.push_back({known.op, next(alphas, known.alpha), next(betas, known.beta)});
  }
  return functions;
}

std::vector<Recurrent::Direction> read_directions(const Call& call,
                                                  const std::vector<GateOp>& defaults) {
  const int choice = call.choice("direction", {"forward", "reverse", "bidirectional"});
  std::vector<Recurrent::Direction> directions = {{.backwards = choice == 1}};
  if (choice == 2) directions.push_back({.backwards = true});

  const std::vector<Recurrent::Function> named = named_functions(call);
  const size_t needed = directions.size() * defaults.size();
  if (!named.empty() && named.size() < needed) {
    invalid("there must be {} activations, but there are {}", needed, named.size());
  }
  for (size_t i = 0; i < needed; ++i) {
    const size_t slot = i % defaults.size();
    directions[i / defaults.size()].functions[slot] =
        named.empty() ? Recurrent::Function{defaults[slot]} : named[i];
  }
  return directions;
}

/// An optional input, which must have this type.
Value checked(Value x, std::string_view name, const Shape& shape, ElementType type) {
  if (!x) return x;
  if (x.element() != type || x.rank() != std::ssize(shape)) {
    invalid("{} must be {}, but is {}", name, to_string(TensorType{type, shape}),
            to_string(x.type()));
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    require_equal(x.graph(), x.extent(axis), shape[axis],
                  fmt::format("extents that axis {} of {} has and needs", axis, name));
  }
  return reshape(x, shape);
}

/// What is added to the input's product, and to the state's.
struct Biases {
  Value input;
  Value state;
};

/// The two halves of B are summed, except that a Gru's reset gate scales the second.
Biases split_biases(Value given, Cell cell, const Dim& width) {
  if (!given) return {};
  const Value input = slice(given, 1, 0, width);
  const Value state = slice(given, 1, width, width);
  return cell == Cell::Gru ? Biases{input, state} : Biases{input + state, {}};
}

/// The longest of the `lengths`, where to read it can pay; and otherwise all the `times`. A length
/// that is out of range is left for the step to refuse.
Dim longest_of(Value lengths, const Dim& times) {
  constexpr int64_t kFewTimes = 16;
  if (!lengths || at_most(times, kFewTimes)) return times;
  // Exporters often give each sequence the length of the axis.
  const std::optional<std::vector<Dim>> known = known_dims(under_views(lengths));
  if (known) {
    const bool is_valid = !known->empty() && std::ranges::all_of(*known, [](const Dim& each) {
      return each.min() >= 0;
    });
    return is_valid ? min(max(*known), times) : times;
  }
  // As unsigned numbers, the negative ones are too long.
  const Value longest =
      reduce(ReduceOp::Max, cast(cast(lengths, ElementType::U32), ElementType::I64), {0});
  const Symbol like{
      .name = "the longest sequence", .min = 0, .typical = times.typical(), .only_shortens = true};
  return min(read_dims(max(longest, 0.0), like)[0], times);
}

Results recurrent(const Call& call, Cell cell, int64_t gates, const std::vector<GateOp>& defaults) {
  call.ignore({"output_sequence"});  // said only whether Y may be left out
  Value x = call.input(kInput);
  const ElementType type = x.element();
  const Value state_weights = call.input(kStateWeights);
  if (!is_float(type) || x.rank() != 3 || state_weights.rank() != 3) {
    invalid("X and R must be floats with three axes, but are {} and {}", to_string(x.type()),
            to_string(state_weights.type()));
  }
  const Recurrent op{cell, read_directions(call, defaults), call.real("clip", 0)};
  const bool batch_first = call.flag("layout");
  const Dim d = std::ssize(op.directions);
  const Dim t = x.extent(batch_first ? 1 : 0);
  const Dim b = x.extent(batch_first ? 0 : 1);
  const Dim n = call.has("hidden_size") ? call.integer("hidden_size") : state_weights.extent(2);
  const Dim width = gates * n;
  require(call.graph(), less(0, n), "the hidden size must be positive, but is {}", {n});

  const Value weights = call.input(kInputWeights);
  const Dim& features = weights.extent(-1);
  const Biases biases =
      split_biases(checked(call.nonempty_input(kBiases), "B", {d, 2 * width}, type), cell, width);
  // Nothing is computed for the times that no sequence reaches.
  const Value lengths =
      checked(call.nonempty_input(kLengths), "sequence_lens", {b}, ElementType::I32);
  const Dim reached = longest_of(lengths, t);
  x = slice(x, batch_first ? 1 : 0, 0, reached);
  x = matmul(x,
             swap_axes(merge_axes(checked(weights, "W", {d, width, features}, type), 0, 2), 0, 1));
  if (biases.input) x = x + merge_axes(biases.input, 0, 2);
  x = transpose(split_axis(x, 2, {d, width}), batch_first ? Axes{2, 1, 0, 3} : Axes{2, 0, 1, 3});

  const auto first_state = [&](int index, std::string_view name) {
    const Value state = checked(call.nonempty_input(index), name,
                                batch_first ? Shape{b, d, n} : Shape{d, b, n}, type);
    return state && batch_first ? swap_axes(state, 0, 1) : state;
  };
  const bool has_c = cell == Cell::Lstm || cell == Cell::CoupledLstm;
  std::vector<Value> inputs = {
      x,
      swap_axes(checked(state_weights, "R", {d, width, n}, type), 1, 2),
      biases.state,
      has_c ? checked(call.nonempty_input(kPeepholes), "P", {d, 3 * n}, type) : Value{},
      lengths,
      first_state(kFirstH, "initial_h"),
      has_c ? first_state(kFirstC, "initial_c") : Value{}};
  std::vector<TensorType> types(has_c ? 3 : 2, {ElementType::F32, {d, b, n}});
  types[0].shape = {d, reached, b, n};

  const std::vector<Value> outputs = type == ElementType::F32
                                         ? add_primitive(call.graph(), op, inputs, types)
                                         : recurrent_loop(op, inputs);
  const Value all =
      reached == t ? outputs[0] : pad(outputs[0], 1, 0, t - reached, scalar_like(x, 0.0));
  Results results = {transpose(all, batch_first ? Axes{2, 1, 0, 3} : Axes{1, 0, 2, 3})};
  for (size_t i = 1; i < outputs.size(); ++i) {
    results.emplace_back(batch_first ? swap_axes(outputs[i], 0, 1) : outputs[i]);
  }
  return results;
}

Results rnn(const Call& call) { return recurrent(call, Cell::Simple, 1, {GateOp::Tanh}); }

Results gru(const Call& call) {
  const Cell cell = call.flag("linear_before_reset") ? Cell::Gru : Cell::GruResetFirst;
  return recurrent(call, cell, 3, {GateOp::Sigmoid, GateOp::Tanh});
}

Results lstm(const Call& call) {
  const Cell cell = call.flag("input_forget") ? Cell::CoupledLstm : Cell::Lstm;
  return recurrent(call, cell, 4, {GateOp::Sigmoid, GateOp::Tanh, GateOp::Tanh});
}

constexpr std::string_view kNote =
    "In float64 it runs as a loop of general steps, which is slower.";
constexpr Operator kRecurrentRows[] = {
    {"GRU", gru, kNote}, {"LSTM", lstm, kNote}, {"RNN", rnn, kNote}};

}  // namespace

extern const Family kRecurrentOperators = {"Recurrent layers", kRecurrentRows};

}  // namespace nnplay::converter

// The builder's foundations: adding a node or folding it, constants, Dims and checks.
#include <algorithm>
#include <limits>

#include "converter/base/budget.h"
#include "converter/ir/builder/builder.h"
#include "converter/ir/builder/fold_dims.h"
#include "converter/ir/graph/sequence_primitives.h"

namespace nnplay::converter {
namespace {

/// A view of a larger constant stays a view: weights are then transposed as they are packed, and a
/// broadcast scalar stays one number.
constexpr int64_t kLargestFoldedView = 256;
/// A result may be this many elements, or as many as the constants that it is made from. Beyond
/// that it is cheaper to compute than to store.
constexpr int64_t kLargestGrownConstant = int64_t{1} << 20;

/// A step cannot be stopped, so one of more operations than this, some seconds' worth on the
/// portable kernels, is left to the player.
constexpr double kMostFoldedWork = 0x1p32;

/// Of a shape, pads or the sizes of a Split's parts.
constexpr int64_t kLongestList = 1 << 16;

void check_rank(size_t rank) {
  if (rank <= kMaxRank) return;
  refuse("it needs a tensor of rank {}, and the limit is {}; merge some axes in the model", rank,
         kMaxRank);
}

/// Whether `node` is not a view whose position depends on symbols.
bool has_fixed_position(const Node& node) {
  const auto* slice = node.as<Slice>();
  const auto* view = node.as<Windows>();
  return (!slice || is_static({slice->start, slice->step})) &&
         (!view || is_static({view->step, view->dilation}));
}

double count_of(Value x) { return static_cast<double>(element_count(x.shape()).value()); }

/// About how many operations a node with static shapes takes. It can be far more than is stored,
/// since an input may be a broadcast.
double work_of(const Node& node) {
  if (is_view(node)) return 0;
  double work = 0;
  for (const Value input : node.inputs()) work += input ? count_of(input) : 0;
  const auto extent = [&](int input, int axis) {
    return static_cast<double>(node.input(input).extent(axis).value());
  };
  double per_result = 1;
  if (node.as<MatMul>()) per_result = extent(kX, -1);
  if (node.as<Conv>())
    per_result = count_of(node.input(kWeights)) / std::max(extent(kWeights, 0), 1.0);
  if (node.as<Attention>()) per_result = extent(Attention::kKeys, -2);
  if (const auto* pool = node.as<Pool>()) {
    for (const WindowAxis& axis : pool->window) per_result *= static_cast<double>(axis.taps);
  }
  return work + per_result * count_of(node.output());
}

/// A broadcast inside an operator, which the limit on each tensor's size has not yet seen.
bool is_past_the_limit(Value constant) {
  const double most = static_cast<double>(current_limits().max_arena_bytes);
  return count_of(constant) > static_cast<double>(stored_tensor(constant).count()) &&
         count_of(constant) * size_of(constant.element()) > most;
}

bool worth_folding(const Node& node) {
  int64_t stored = 0;
  for (const Value input : node.inputs()) {
    if (!input) continue;
    if (!is_constant(input) || is_past_the_limit(input)) return false;
    stored += stored_tensor(input).count();
  }
  const bool shares_data = node.as<Reshape>() && node.input(0).made_by<Constant>();
  if (!has_fixed_position(node)) return false;
  const int64_t largest =
      std::max(Meter::has_folded_much() && !shares_data ? 0 : stored, kLargestGrownConstant);
  const int64_t most = is_view(node) && !shares_data ? kLargestFoldedView : largest;
  const std::vector<Value> outputs = node.outputs();
  const auto is_small = [&](Value y) {
    return is_static(y.shape()) && element_count(y.shape()).value() <= most;
  };
  return !node.inputs().empty() && !outputs.empty() && std::ranges::all_of(outputs, is_small) &&
         work_of(node) <= kMostFoldedWork + 4 * static_cast<double>(stored);
}

Value dims_of_type(Graph& graph, const std::vector<Dim>& values, const TensorType& type) {
  if (is_static(values)) {
    return constant(
        graph,
        Tensor::of_integers(values_of(values), type.element).reshaped(values_of(type.shape)));
  }
  if (type.element == ElementType::I32) {
    for (const Dim& value : values) {
      require(graph, both(less_equal(INT32_MIN, value), less_equal(value, INT32_MAX)),
              "the size {} does not fit in int32", {value});
    }
  }
  return graph.add_node(Dims{values}, {}, {type}).output();
}

std::string format_check(std::string_view message, const std::vector<Dim>& arguments) {
  std::string text;
  size_t next = 0;
  for (size_t i = 0; i < message.size(); ++i) {
    const std::string_view pair = message.substr(i, 2);
    text += pair == "{}" ? arguments[next++].str() : std::string(1, message[i]);
    if (pair == "{}" || pair == "{{" || pair == "}}") ++i;
  }
  return text;
}

Value extreme_like(Value like, bool highest) {
  const ElementType type = like.element();
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (is_float(type)) return scalar_like(like, highest ? kInfinity : -kInfinity);
  const int64_t signed_highest = INT64_MAX >> (64 - 8 * size_of(type));
  // All ones, cut to the type's width, is the highest unsigned number, and true.
  const int64_t value = is_signed_integer(type) ? (highest ? signed_highest : -signed_highest - 1)
                                                : (highest ? -1 : 0);
  return scalar_like(like, Dim(value));
}

}  // namespace

std::vector<Value> add_primitive(Graph& graph, Op op, const std::vector<Value>& inputs,
                                 std::vector<TensorType> outputs) {
  for (const TensorType& output : outputs) {
    check_rank(output.shape.size());
    if (is_static(output.shape)) checked_count(values_of(output.shape));
  }
  if (outputs.size() == 1) {
    if (const auto elements = evaluate_dims(op, inputs, outputs[0])) {
      return {dims_of_type(graph, *elements, outputs[0])};
    }
  }
  Node& node = graph.add_node(std::move(op), inputs, std::move(outputs));
  if (!worth_folding(node)) return node.outputs();

  std::vector<Value> results;
  for (Tensor& tensor : graph.evaluator()(node)) {
    if (!node.as<Reshape>()) Meter::count_folded_bytes(std::ssize(tensor.bytes()));
    results.push_back(constant(graph, std::move(tensor)));
  }
  graph.remove_node(node);
  return results;
}

Value add_primitive(Op op, const std::vector<Value>& inputs, TensorType output) {
  return add_primitive(inputs[0].graph(), std::move(op), inputs, {std::move(output)})[0];
}

const Tensor& stored_tensor(Value constant) {
  return under_views(constant).made_by<Constant>()->tensor;
}

Value constant(Graph& graph, Tensor tensor) {
  check_rank(tensor.shape().size());
  const TensorType type{tensor.type(), shape_of(tensor.shape())};
  return graph.add_node(Constant{std::move(tensor)}, {}, {type}).output();
}

Value scalar_like(Value like, double value) {
  return constant(like.graph(), Tensor::of_reals({value}, like.element()).reshaped({}));
}

Value scalar_like(Value like, const Dim& value) {
  if (value.is_constant()) return dims_of_type(like.graph(), {value}, {like.element(), {}});
  return cast(dims_of_type(like.graph(), {value}, {ElementType::I64, {}}), like.element());
}

Value lowest_like(Value like) { return extreme_like(like, false); }
Value highest_like(Value like) { return extreme_like(like, true); }

Value dims(Graph& graph, const std::vector<Dim>& values) {
  return dims_of_type(graph, values, {ElementType::I64, {std::ssize(values)}});
}

Value iota(Graph& graph, const Dim& count, ElementType type) {
  const Value ones = broadcast_to(dims(graph, {1}), {count});
  return cast(prefix(ReduceOp::Sum, ones, 0, true), type);
}

bool is_constant(Value x) {
  if (!x || !under_views(x).made_by<Constant>()) return false;
  for (; is_view(*x.node); x = x.node->input(0)) {
    if (!is_static(x.shape()) || !has_fixed_position(*x.node)) return false;
  }
  return true;
}

std::optional<Tensor> tensor_of(Value x) {
  if (!is_constant(x)) return std::nullopt;
  if (const auto* constant = x.made_by<Constant>()) return constant->tensor;
  return x.graph().evaluator()(*x.node)[0];
}

std::optional<double> uniform_value(Value x) {
  const auto* constant = x ? under_views(x).made_by<Constant>() : nullptr;
  if (constant == nullptr || constant->tensor.count() == 0) return std::nullopt;
  const Tensor& tensor = constant->tensor;
  // Each element equals the next, so all are equal.
  const std::span<const std::byte> bytes = tensor.bytes();
  const int size = size_of(tensor.type());
  if (std::memcmp(bytes.data(), bytes.data() + size, bytes.size() - size) != 0) return std::nullopt;
  return size == 2 && is_float(tensor.type()) ? std::nullopt : std::optional(tensor.real(0));
}

std::optional<std::vector<Dim>> known_dims(Value x) {
  if (const auto* known = x.made_by<Dims>()) return known->values;
  if (is_float(x.element()) || x.element() == ElementType::U64 || !is_constant(x) ||
      element_count(x.shape()).value() > kMostDims) {
    return std::nullopt;
  }
  return shape_of(tensor_of(x)->integers());
}

std::vector<Dim> read_dims(Value x, const Symbol& like) {
  if (is_float(x.element())) invalid("expected integers, but got {}", to_string(x.type()));
  if (const auto known = known_dims(x)) return *known;
  const int64_t count = values_of({element_count(x.shape())})[0];
  if (count > kLongestList) {
    refuse("it takes a list of {} sizes, and the limit is {}", count, kLongestList);
  }
  if (const auto tensor = tensor_of(x)) return shape_of(tensor->integers());

  Graph& graph = x.graph();
  if (count == 0) return {};
  const std::string& name = x.node->output_name(x.index);
  std::vector<Dim> symbols;
  for (int64_t i = 0; i < count; ++i) {
    Symbol symbol = like;
    if (symbol.name.empty()) symbol.name = name.empty() ? "a computed size" : name + "'s value";
    symbols.push_back(graph.add_symbol(symbol));
  }
  // Bounds that leave one value make a constant of the symbol.
  if (is_static(symbols)) return symbols;
  const Value flat = reshape(cast(x, ElementType::I64), {count});
  graph.add_control_edge(graph.add_node(ReadDims{symbols}, {flat}, {}), graph.sink());
  return symbols;
}

std::string escape_braces(std::string_view text) {
  std::string escaped;
  for (const char c : text) escaped.append(c == '{' || c == '}' ? 2 : 1, c);
  return escaped;
}

void require(Graph& graph, const Dim& condition, std::string_view message,
             const std::vector<Dim>& arguments) {
  if (condition.min() > 0) return;
  if (condition == 0) invalid("{}", format_check(message, arguments));

  Check check{condition, "", arguments};
  if (!graph.cursor.origins.empty()) {
    check.message = "node \"" + escape_braces(graph.cursor.origins.front()) + "\": ";
  }
  check.message += message;
  std::string involved;
  constexpr size_t kMostNamed = 8;
  for (const Symbol* symbol : condition.symbols(kMostNamed)) {
    involved += (involved.empty() ? "" : ", ") + escape_braces(symbol->name) + " = {}";
    check.arguments.emplace_back(*symbol);
  }
  check.message += " (given " + involved + ")";
  graph.add_control_edge(graph.add_node(std::move(check), {}, {}), graph.sink());
}

Dim require_equal(Graph& graph, const Dim& x, const Dim& y, std::string_view what) {
  if (x == y) return x;
  require(graph, equal(x, y), fmt::format("the {} differ: {{}} and {{}}", what), {x, y});
  return y.is_constant() || (x.from_data() && !y.from_data()) ? y : x;
}

}  // namespace nnplay::converter

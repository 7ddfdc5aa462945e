// A backward data-flow analysis. Each node reveals some details of its inputs by itself, and lets
// through some of those that are told about its result.
#include "converter/passes/rewriting/sensitivity.h"

#include <algorithm>
#include <unordered_map>

#include "converter/base/progress.h"
#include "converter/ir/graph/control_primitives.h"
#include "converter/ir/graph/external_primitive.h"
#include "converter/ir/graph/quantized_primitives.h"
#include "converter/ir/graph/selection_primitives.h"
#include "converter/ir/graph/signal_primitives.h"
#include "converter/ir/graph/state_primitives.h"
#include "converter/passes/rewriting/exactness.h"
#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {
namespace {

/// A denormal that is added to a number of this size vanishes in its rounding.
constexpr double kAbsorbsDenormals = 0x1p-100;
/// To add a number of this size is a way to round: 1.5 * 2^23 rounds to integers.
constexpr double kRoundingShift = 0x1p16;
/// A comparison with a number in float16's last binade, or beyond, looks for an overflow.
constexpr double kNearlyOverflowing = 0x1p15;

bool absorbs_denormals(Value term) {
  return is_constant(term) && magnitudes_of(term).least >= kAbsorbsDenormals;
}

/// Whether the model keeps a divisor away from the denormals, as it does with an epsilon.
bool is_never_tiny(Value divisor) {
  divisor = under_views(divisor);
  if (const Node* root = made_by(divisor, MapOp::Sqrt)) divisor = under_views(root->input(0));
  const auto* function = divisor.made_by<Elementwise>();
  if (function == nullptr) return absorbs_denormals(divisor);
  switch (function->op) {
    case MapOp::Cast: return !is_float(divisor.node->input(0).element());
    case MapOp::Affine: return std::abs(function->beta) >= kAbsorbsDenormals;
    case MapOp::Clamp: return function->alpha >= kAbsorbsDenormals;
    case MapOp::Add:
    case MapOp::Max: return std::ranges::any_of(divisor.node->inputs(), absorbs_denormals);
    default: return false;
  }
}

/// Whether a factor may lift a denormal to an ordinary size.
bool magnifies(Value factor) {
  if (is_constant(factor)) return magnitudes_of(factor).largest > kLargestFactor;
  const Node* reciprocal = made_by(under_views(factor), MapOp::Reciprocal);
  return reciprocal != nullptr && !is_never_tiny(reciprocal->input(0));
}

/// Whether `node` is one of the three with which DynamicQuantizeLinear reads its input: the least
/// element, the greatest, and the division by the scale. Like Quantize, it stands behind every
/// layer of a quantised model, and its levels owe nothing to the last bit.
bool quantises_dynamically(const Node& node) {
  const auto finds = [](const Node& reader, ReduceOp op) {
    const auto* reduction = reader.as<Reduce>();
    return reduction != nullptr && reduction->op == op &&
           element_count(reader.output().shape()) == 1;
  };
  const auto is_least = [&](const Node& reader) { return finds(reader, ReduceOp::Min); };
  const auto is_greatest = [&](const Node& reader) { return finds(reader, ReduceOp::Max); };
  const auto is_division = [&](const Node& reader) {
    const auto* function = reader.as<Elementwise>();
    return function != nullptr && function->op == MapOp::Div && reader.input(0) == node.input(0) &&
           reader.input(1).rank() == 0 && made_by(reader.input(1), MapOp::Select) != nullptr;
  };
  const auto is_read_by = [&](const auto& is_reader) {
    return std::ranges::any_of(node.input(0).uses(),
                               [&](const Use& use) { return is_reader(*use.node); });
  };
  return (is_least(node) || is_greatest(node) || is_division(node)) && is_read_by(is_least) &&
         is_read_by(is_greatest) && is_read_by(is_division);
}

/// For a function of one operand, given what is told about its result.
unsigned before_function(const Elementwise& function, unsigned told) {
  const unsigned absorbed = told & ~kNearZero;
  switch (function.op) {
    case MapOp::Floor:
    case MapOp::Ceil:
    case MapOp::Sign: return told | kLastBit | kNearZero;
    case MapOp::Round: return absorbed | kLastBit;
    case MapOp::Log:
    case MapOp::Sqrt:
    case MapOp::Reciprocal: return told | kNearZero;
    case MapOp::Exp:
    case MapOp::Sigmoid:
    case MapOp::Softplus:
    case MapOp::Cos:
    case MapOp::Cosh: return absorbed;
    case MapOp::Clamp: return function.alpha >= kAbsorbsDenormals ? absorbed : told;
    case MapOp::Affine:
      if (std::abs(function.alpha) > kLargestFactor) return told | kNearZero;
      if (std::abs(function.beta) >= kRoundingShift) return absorbed | kLastBit;
      return std::abs(function.beta) >= kAbsorbsDenormals ? absorbed : told;
    case MapOp::Quantize: return 0;
    default: return told;
  }
}

/// Whether `test` only finds the rows of a softmax that are masked wholly, to replace their NaNs.
bool guards_softmax(const Node& test) {
  const Value weights = test.input(0);
  const auto replaces = [&](const Use& use) {
    return use.node->as<Elementwise>() && use.input == 0 && use.node->input(2) == weights;
  };
  return weights.made_by<Softmax>() && std::ranges::all_of(test.output().uses(), replaces);
}

unsigned before_comparison(const Node& node, Value x, Value other) {
  if (x == other) return guards_softmax(node) ? 0U : kOverflow;
  const double threshold = std::abs(uniform_value(other).value_or(0));
  if (!std::isfinite(threshold)) return kOverflow;
  if (threshold >= kNearlyOverflowing) return kLastBit | kOverflow;
  return absorbs_denormals(other) ? kLastBit : kLastBit | kNearZero;
}

unsigned before_elementwise(const Node& node, int input, unsigned told) {
  const Elementwise& function = *node.as<Elementwise>();
  if (function.op == MapOp::Cast) {
    const ElementType type = node.output().element();
    if (is_float(type)) return told;
    if (made_by(node.input(0), MapOp::Quantize)) return 0;
    return type == ElementType::Bool ? kLastBit | kNearZero : kLastBit;
  }
  if (operand_count(function.op) != 2) return before_function(function, told);

  const Value x = node.input(input);
  const Value other = node.input(1 - input);
  if (is_comparison(function.op)) return before_comparison(node, x, other);
  switch (function.op) {
    case MapOp::Add:
    case MapOp::Sub:
      if (is_constant(other) && magnitudes_of(other).least >= kRoundingShift) told |= kLastBit;
      return (told & kNearZero) != 0 && absorbs_denormals(other) ? told & ~kNearZero : told;
    case MapOp::Mul:
      if (x == other) return told & ~kNearZero;
      return magnifies(other) ? told | kNearZero : told;
    case MapOp::Div: {
      const bool is_modest = is_constant(other) ? magnitudes_of(other).least >= 1 / kLargestFactor
                                                : is_never_tiny(other);
      return input == 0 && is_modest ? told : told | kNearZero;
    }
    case MapOp::Pow: return uniform_value(other) == 2 ? told & ~kNearZero : told | kNearZero;
    case MapOp::Rem:
    case MapOp::Mod: return told | kLastBit | kNearZero;
    default: return told;
  }
}

unsigned before_layer(const Node& layer, const Elementwise& activation, int input, unsigned told) {
  told = before_function(activation, told);
  if (input == kBias || input == kResidual) return told;
  if ((told & kLastBit) == 0 || !is_layer_at(layer, LayerPrecision::Full)) return told & kOverflow;
  const Value weights = layer.input(kWeights);
  const bool may_be_exact =
      is_constant(weights) ? is_hand_written(layer) : !under_views(weights).made_by<CodedWeights>();
  return told & (may_be_exact ? kLastBit | kOverflow : kOverflow);
}

/// What is told about an input of a node without subgraphs, given what is told about its result.
unsigned before_node(const Node& node, int input, unsigned told) {
  if (is_view(node) || node.as<Concat>() || node.as<Gather>() || node.as<Scatter>() ||
      node.as<NonZero>() || node.as<Sort>()) {
    return told;
  }
  if (node.as<External>()) return (told & kOverflow) | kReturned;
  if (node.as<Reinterpret>()) return kLastBit | kNearZero;

  told &= ~kReturned;
  if (input == 0 && quantises_dynamically(node)) return told & kOverflow;
  if (node.as<Elementwise>()) return before_elementwise(node, input, told);
  if (const Elementwise* activation = fused_activation(node)) {
    return before_layer(node, *activation, input, told);
  }
  if (node.as<Reduce>() || node.as<Pool>() || node.as<Prefix>() || node.as<Resample>()) return told;
  return told & kOverflow;
}

class Propagation {
 public:
  Propagation(const Graph& outermost, ValueMap<unsigned>& details)
      : details_(details), writers_(state_nodes<WriteState>(outermost)) {
    for (const Value output : outermost.sink().inputs()) add(output, kReturned);
    start_in(outermost);
  }

  void run() {
    while (!changed_.empty()) {
      const Value value = changed_.back();
      changed_.pop_back();
      propagate(value, details_.at(value));
    }
  }

 private:
  /// The node that runs a subgraph, and the first of its inputs that the subgraph takes.
  struct Caller {
    const Node* node;
    int first_input;
  };

  void start_in(const Graph& graph) {
    for (const Node* node : graph.nodes()) {
      if (node->subgraphs.empty()) add_to_inputs(*node, 0);
      int first_input = 0;
      for (const auto& subgraph : node->subgraphs) {
        callers_[subgraph.get()] = {node, first_input};
        first_input += subgraph->source().output_count();
        start_in(*subgraph);
      }
    }
  }

  void add(Value value, unsigned details) {
    if (details == 0 || !value || !is_float(value.element())) return;
    unsigned& known = details_[value];
    if ((details & ~known) != 0) changed_.push_back(value);
    known |= details;
  }

  void add_to_inputs(const Node& node, unsigned told) {
    ProgressInForce::heartbeat();
    for (int i = 0; i < std::ssize(node.inputs()); ++i) {
      const Value input = node.input(i);
      if (input && is_float(input.element())) add(input, before_node(node, i, told));
    }
  }

  void propagate(Value value, unsigned told) {
    const Node& node = *value.node;
    if (node.as<Source>()) {
      const auto found = callers_.find(&value.graph());
      if (found == callers_.end()) return;
      const auto [caller, first_input] = found->second;
      add(caller->input(first_input + value.index), told);
      if (is_carried(*caller, value.index)) add(value.graph().sink().input(value.index), told);
    } else if (const auto* state = node.as<ReadState>()) {
      if (state->index < std::ssize(writers_)) add(writers_[state->index]->input(0), told);
    } else if (node.subgraphs.empty()) {
      add_to_inputs(node, told);
    } else {
      for (const auto& subgraph : node.subgraphs) add(subgraph->sink().input(value.index), told);
      if (is_carried(node, value.index)) add(node.input(value.index), told);
    }
  }

  static bool is_carried(const Node& node, int index) {
    const auto* loop = node.as<Loop>();
    return loop != nullptr && index < loop->carried;
  }

  ValueMap<unsigned>& details_;
  std::vector<Node*> writers_;
  std::unordered_map<const Graph*, Caller> callers_;
  std::vector<Value> changed_;
};

}  // namespace

Sensitivity::Sensitivity(const Graph& outermost) { Propagation(outermost, details_).run(); }

bool Sensitivity::tells_of_sums(const Node& layer, unsigned details) const {
  const auto found = details_.find(layer.output());
  const unsigned told = found != details_.end() ? found->second : 0;
  return (before_function(*fused_activation(layer), told) & details) != 0;
}

}  // namespace nnplay::converter

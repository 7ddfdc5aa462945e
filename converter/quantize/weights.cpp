// --weights: gives each layer CodedWeights in place of its float32 constant.
//
// Whatever the layer, its weights are rounded as a matrix [outputs, terms] with the terms in the
// order of the packed rows, and views lead from that back to the layer's shape. So blocks lie along
// the sum, and a table and the product that is tied to it come to one node.
#include "converter/quantize/weights.h"

#include <algorithm>
#include <map>

#include "converter/backend/lower/winograd.h"
#include "converter/ir/builder/builder.h"
#include "converter/ir/graph/sequence_primitives.h"
#include "converter/passes/passes.h"
#include "converter/quantize/padded_taps.h"
#include "converter/quantize/weight_rounding.h"

namespace nnplay::converter {
namespace {

/// Fewer weights than this save next to nothing.
constexpr int64_t kFewestWeights = 256;

std::string name_of(nnp_weight_format type) { return nnp_traits_of(type).name; }

nnp_weight_format format_of(Weights type) {
  static_assert(static_cast<int>(Weights::Int4) == NNP_WEIGHTS_INT4);
  return static_cast<nnp_weight_format>(type);
}

class Coder {
 public:
  Coder(Graph& graph, nnp_weight_format type, const LayerMoments& moments,
        std::vector<std::string>& notices)
      : graph_(graph), type_(type), moments_(moments), notices_(notices) {}

  LayerReport code(const Use& use) {
    Node& node = *use.node;
    const Value weights = node.input(use.input);
    const int term_axis = node.as<Conv>() || node.as<Gather>() ? 1 : weights.rank() - 2;
    graph_.cursor = {&node, node.origins};
    const auto [known, is_new] = coded_.try_emplace({weights.node, term_axis});
    if (is_new) known->second = code(node, weights, term_axis);
    const auto& [value, type, error] = known->second;
    if (value) {
      graph_.update_edge(use, value);
      graph_.prune(*weights.node);
    }
    graph_.cursor = {&graph_.sink(), {}};
    const bool only_stores =
        value && ((type != NNP_WEIGHTS_INT16 && nnp_is_q(type) == 0) || node.as<Gather>());
    return {.node = node.first_origin(),
            .type = only_stores ? fmt::format("{} weights", name_of(type)) : name_of(type),
            .error = error};
  }

 private:
  struct Coded {
    /// Absent if the weights stay float32.
    Value value;
    nnp_weight_format type = NNP_WEIGHTS_FLOAT32;
    double error = 0;
  };

  Coded code(const Node& node, Value weights, int term_axis) {
    const Value arranged = move_axis(weights, term_axis, -1);
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): its node is pruned below
    const Shape shape = arranged.shape();
    const int64_t count = element_count(shape).value();
    const int64_t terms = node.as<Conv>() ? count / shape[0].value() : shape.back().value();
    const Tensor channels = tensor_of(arranged)->reshaped({count / terms, terms});
    graph_.prune(*arranged.node);

    const WordLayout words{.matrices = node.as<Conv>()
                                           ? node.as<Conv>()->groups
                                           : count / terms / shape[shape.size() - 2].value(),
                           .block = block_within_taps(node)};
    const nnp_weight_format wanted = worth_using(type_, terms);
    Coded coded{.type = wanted};
    std::string_view misfit;
    for (; coded.type != NNP_WEIGHTS_FLOAT32; coded.type = next_wider(coded.type)) {
      const RoundedWeights rounded = round(node, channels, coded.type, words);
      if (misfit.empty()) misfit = rounded.misfit;
      if (!rounded.misfit.empty()) continue;
      coded.value = move_axis(reshape(node_for(rounded.tensor), shape), -1, term_axis);
      coded.error = rounded.error;
      break;
    }
    if (!misfit.empty()) {
      notices_.push_back(fmt::format("the weights of node \"{}\" are {}, not {}: {}",
                                     node.first_origin(), name_of(coded.type), name_of(wanted),
                                     misfit));
    }
    return coded;
  }

  /// A table takes the codes of the product that is tied to it, which were chosen for its inputs.
  RoundedWeights round(const Node& node, const Tensor& channels, nnp_weight_format type,
                       const WordLayout& words) {
    const auto own = moments_.find(&node);
    if (own != moments_.end()) return round_weights(channels, type, words, &own->second);
    for (const auto& [product, moments] : moments_) {
      const Value weights = product->input(kWeights);
      if (!node.as<Gather>() || !is_constant(weights) ||
          weights.shape() != shape_of({channels.shape()[1], channels.shape()[0]}))
        continue;
      Graph scratch(graph_.evaluator());
      if (*tensor_of(swap_axes(constant(scratch, channels), 0, 1)) == *tensor_of(weights))
        return round_weights(channels, type, words, &moments);
    }
    return round_weights(channels, type, words);
  }

  /// Exporters often write a tied table twice, once transposed.
  Value node_for(const NarrowTensor& tensor) {
    for (const auto& [known, value] : nodes_) {
      if (known == tensor) return value;
    }
    return nodes_.emplace_back(tensor, tensor.add_to(graph_)).second;
  }

  Graph& graph_;
  nnp_weight_format type_;
  const LayerMoments& moments_;
  std::vector<std::string>& notices_;
  /// By the float32 weights and the axis of their terms.
  std::map<std::pair<const Node*, int>, Coded> coded_;
  std::vector<std::pair<NarrowTensor, Value>> nodes_;
};

bool is_worth_narrowing(Value weights) {
  if (!is_constant(weights)) return false;
  const int64_t count = element_count(weights.shape()).value();
  // A broadcast is smaller as it is.
  return count >= kFewestWeights && count <= element_count(under_views(weights).shape()).value();
}

void code_graph(Graph& graph, nnp_weight_format type,
                const std::function<bool(const Node&)>& chosen, const LayerMoments& moments,
                std::vector<std::string>& notices, std::vector<LayerReport>& reports) {
  Coder coder(graph, type, moments, notices);
  for (Node* node : graph.nodes()) {
    if (node->is_removed()) continue;
    for (const auto& subgraph : node->subgraphs) {
      code_graph(*subgraph, type, chosen, {}, notices, reports);
    }
    const Use use{node, node->as<Gather>() ? 0 : int{kWeights}};
    if (!is_worth_narrowing(node->input(use.input)) || (chosen && !chosen(*node))) continue;
    if (takes_narrow(use)) {
      reports.push_back(coder.code(use));
    } else if (node->backend != schema::Backend::Native) {
      notices.push_back(
          fmt::format("the weights of node \"{}\" are f32, not {}: it is placed on oneDNN; use "
                      "--backend native",
                      node->first_origin(), name_of(type)));
    }
  }
}

}  // namespace

std::vector<LayerReport> code_weights(Graph& graph, nnp_weight_format type,
                                      std::vector<std::string>& notices,
                                      const std::function<bool(const Node&)>& chosen,
                                      const LayerMoments& moments) {
  std::vector<LayerReport> reports;
  if (type == NNP_WEIGHTS_FLOAT32) return reports;
  code_graph(graph, type, chosen, moments, notices, reports);
  decode_weights(graph);
  return reports;
}

void narrow_weights(Graph& graph, const ConvertOptions& options, ConvertSummary& summary) {
  std::vector<LayerReport> reports;
  if (options.weights != Weights::Float32) {
    const int64_t earlier_notices = std::ssize(summary.notices);
    int64_t spared = 0;
    reports =
        code_weights(graph, format_of(options.weights), summary.notices, [&](const Node& node) {
          const bool wide = options.optimize == Optimize::Speed && prefers_winograd_to_narrow(node);
          spared += wide ? 1 : 0;
          return !wide;
        });
    if (spared > 0) {
      summary.notices.push_back(fmt::format(
          "{} f32 weights for Winograd's algorithm, which is faster; --optimize size makes them {}",
          spared == 1 ? "1 convolution keeps" : fmt::format("{} convolutions keep", spared),
          name_of(format_of(options.weights))));
    }
    const bool unexplained = std::ssize(summary.notices) == earlier_notices;
    const bool is_first =
        !summary.compact ||
        std::ranges::none_of(summary.compact->layers, [](const LayerReport& layer) {
          return layer.type.ends_with("weights");
        });
    if (reports.empty() && unexplained && is_first && options.quantization == Quantization::None) {
      summary.notices.emplace_back(
          "--weights has changed no layer: none has float32 weights that are worth narrowing");
    }
  } else if (options.quantization != Quantization::None && !options.max_error) {
    // No integer step has recurrent weights, and --max-error could not take their rounding back.
    reports = code_weights(graph, NNP_WEIGHTS_INT8, summary.notices,
                           [](const Node& node) { return node.as<Recurrent>() != nullptr; });
  }
  if (summary.compact) {
    summary.compact->layers.insert(summary.compact->layers.end(), reports.begin(), reports.end());
  }
  if (options.optimize == Optimize::Size) narrow_exactly(graph);
}

}  // namespace nnplay::converter

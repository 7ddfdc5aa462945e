#include "converter/quantize/blocks.h"

#include <algorithm>

#include "converter/base/progress.h"
#include "converter/ir/builder/builder.h"
#include "converter/ir/graph/copy.h"
#include "converter/passes/passes.h"
#include "converter/quantize/weights.h"

namespace nnplay::converter {
namespace {

bool multiplies_by_matrix(const Node& node) {
  const Value weights = node.input(kWeights);
  return at_full_precision<MatMul>(node) != nullptr && weights.rank() == 2 &&
         is_constant(weights) && takes_narrow({const_cast<Node*>(&node), kWeights});
}

/// Whether a product scores each row of a table, as a language model does its tokens. Such models
/// have a few inputs that are far larger than the others, so one scale for a row is too coarse.
bool predicts_tokens(const Graph& graph) {
  constexpr int64_t kFewestTokens = 100;
  const std::vector<Node*> nodes = graph.nested_nodes();
  return std::ranges::any_of(nodes, [&](const Node* lookup) {
    return is_row_lookup(*lookup) && at_most(kFewestTokens, lookup->input(0).extent(0)) &&
           std::ranges::any_of(nodes, [&](const Node* product) {
             const Shape& table = lookup->input(0).shape();
             return multiplies_by_matrix(*product) &&
                    product->input(kWeights).shape() == Shape{table[1], table[0]};
           });
  });
}

/// Plays a copy of the graph that also gives x' x for the input of each product.
LayerMoments measure_moments(const Graph& graph, const Trials& trials, const Samples& samples) {
  const GraphCopy copy = copy_graph(graph);
  LayerMoments moments;
  std::vector<std::vector<float>*> sums;
  for (const Node* node : graph.nodes()) {
    if (!multiplies_by_matrix(*node)) continue;
    const Value x = copy.values.at(node->input(kX));
    const int64_t terms = node->input(kWeights).extent(0).value();
    const int64_t side = moments_side(terms);
    const Value rows = merge_axes(x, 0, x.rank() - 1);
    SecondMoments& own = moments[node] = SecondMoments((terms + side - 1) / side);
    for (int64_t first = 0; first < terms; first += side) {
      const Value part = slice(rows, 1, first, std::min(side, terms - first));
      copy.graph->add_output(matmul(swap_axes(part, 0, 1), part));
      sums.push_back(&own[first / side]);
    }
  }
  if (sums.empty()) return {};
  const size_t first_output = graph.sink().inputs().size();
  trials.play_all(*copy.graph, samples, [&](Player& player) {
    for (size_t i = 0; i < sums.size(); ++i) {
      const std::span<const float> more = player.output(first_output + i).values<float>();
      sums[i]->resize(more.size());
      std::ranges::transform(*sums[i], more, sums[i]->begin(), std::plus{});
    }
  });
  return moments;
}

}  // namespace

bool fits_weights_to_inputs(const ConvertOptions& options) {
  return options.weights == Weights::Int4 && options.optimize != Optimize::None &&
         (options.quantization == Quantization::Dynamic ||
          (options.quantization == Quantization::None && options.precision == Precision::Float32));
}

bool code_in_blocks(Graph& graph, const Trials& trials, const Samples& samples,
                    const ConvertOptions& options, ConvertSummary& summary) {
  const bool is_dynamic = options.quantization == Quantization::Dynamic;
  const bool is_fitted = fits_weights_to_inputs(options) && samples;
  nnp_weight_format type = NNP_WEIGHTS_INT4;
  if (is_dynamic && options.weights == Weights::Int4) {
    type = NNP_WEIGHTS_Q4;
  } else if (is_dynamic && !options.max_error && (options.decoder || predicts_tokens(graph))) {
    // --max-error takes layers back one by one, which the quantiser does for its own.
    type = NNP_WEIGHTS_Q8;
  } else if (!is_fitted) {
    return false;
  }
  if (is_dynamic) summary.rewrites["merge_products"] += merge_all_products(graph);
  const LayerMoments moments = is_fitted ? measure_moments(graph, trials, samples) : LayerMoments{};
  const bool codes_tables = options.weights == Weights::Int4 || options.weights == Weights::Int8;
  const std::vector<Node*> nodes = graph.nested_nodes();
  const auto total = static_cast<double>(
      std::ranges::count_if(nodes, [](const Node* node) { return multiplies_by_matrix(*node); }));
  double done = 0;
  const std::vector<LayerReport> reports = code_weights(
      graph, type, summary.notices,
      [&](const Node& node) {
        if (node.as<Gather>()) return codes_tables;
        if (!multiplies_by_matrix(node)) return false;
        ProgressInForce::report("rounding", done++ / total);
        return true;
      },
      moments);
  std::ranges::copy(reports, std::back_inserter(summary.compact->layers));
  return !reports.empty();
}

}  // namespace nnplay::converter

#include "converter/quantize/fast_precision.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <unordered_set>

#include "converter/backend/lower/winograd.h"
#include "converter/ir/builder/builder.h"
#include "converter/ir/builder/narrow_tensor.h"
#include "converter/ir/graph/sequence_primitives.h"
#include "converter/quantize/output_error.h"
#include "converter/quantize/padded_taps.h"
#include "converter/quantize/weights.h"
#include "schema/words.h"

namespace nnplay::converter {
namespace {

/// A tile of integers takes this part of the time of one of floats.
constexpr double kWordShare = 0.45;
/// To code a term costs as much as this many of its float32 products, and to finish a sum as this.
constexpr double kColumnsPerCode = 10;
constexpr double kTermsPerResult = 8;
/// Winograd's algorithm keeps a layer that has few of a network's weights, if it is faster at all.
constexpr double kWorthWeights = 1.25;
/// For the hint: the part of all the time that is saved, and the multiplications in a millisecond.
constexpr double kClearGain = 0.25;
constexpr double kManyMultiplies = 1e8;

/// Counted in a plain float32 product's multiplications.
struct Times {
  double floats = 0;
  double words = 0;
};

Times times_of(const Node& layer) {
  const Value weights = layer.input(kWeights);
  const auto* conv = layer.as<Conv>();
  const auto typical = [](const Dim& dim) {
    return static_cast<double>(std::max<int64_t>(dim.typical(), 1));
  };
  const double terms = conv ? typical(element_count(weights.shape())) / typical(weights.extent(0))
                            : typical(weights.extent(-2));
  const double columns = conv ? typical(weights.extent(0)) / static_cast<double>(conv->groups)
                              : typical(weights.extent(-1));
  const double plain = terms * typical(element_count(layer.output().shape()));
  // A row is coded in whole vectors, a run at a time. With few channels, that is a window's line.
  double run = terms;
  if (conv != nullptr) {
    run = typical(weights.extent(1)) * (conv->groups == 1 ? typical(weights.extent(-1)) : 1);
  }
  const double padding = std::ceil(run / int{NNP_WORD_LANES}) * int{NNP_WORD_LANES} / run;
  Times times{plain,
              plain * (kWordShare + padding * kColumnsPerCode / columns + kTermsPerResult / terms)};
  if (conv != nullptr) times.floats *= live_share(layer);
  if (const auto block = static_cast<double>(block_within_taps(layer)); block > 0) {
    // The first block and the last are never left out.
    times.words *= std::min(live_share(layer) + 2 * block / terms, 1.0);
  }
  // A trained first layer seldom passes the guard of that algorithm.
  if (gains_by_winograd(layer) && weights.extent(1).value() >= NNP_HALF_PANEL_WIDTH) {
    const ConvCost cost(typical_sizes(layer), {.lanes = NNP_PANEL_WIDTH, .fuses = true});
    const double worth = prefers_winograd_to_narrow(layer) ? 1 : kWorthWeights;
    times.floats = std::min(times.floats, plain * worth * cost.least() / cost.direct());
  }
  return times;
}

bool gains(const Node& layer) {
  if (!is_constant(layer.input(kWeights)) || !takes_narrow({const_cast<Node*>(&layer), kWeights})) {
    return false;
  }
  const Times times = times_of(layer);
  return times.words < times.floats;
}

/// Whether a lookup's table looks trained. One of indices, angles or masks has digits that matter:
/// its numbers are whole, or of one sign, or many would round to nothing beside their row's
/// largest.
bool is_embedding(const Node& lookup) {
  if (!takes_narrow({const_cast<Node*>(&lookup), 0})) return false;
  const Tensor table = *tensor_of(lookup.input(0));
  std::vector<float> row(table.shape()[1]);
  int64_t negative = 0;
  int64_t positive = 0;
  int64_t lost = 0;
  bool whole = true;
  for (int64_t i = 0; i < table.shape()[0]; ++i) {
    const size_t bytes = row.size() * sizeof(float);
    std::memcpy(row.data(), table.bytes().data() + i * bytes, bytes);
    float largest = 0;
    for (const float x : row) largest = std::max(largest, std::abs(x));
    for (const float x : row) {
      negative += x < 0 ? 1 : 0;
      positive += x > 0 ? 1 : 0;
      lost += x != 0 && std::abs(x) * int{2 * NNP_LARGEST_WORD} < largest ? 1 : 0;
      whole = whole && x == std::trunc(x);
    }
  }
  const int64_t count = negative + positive;
  return !whole && std::min(negative, positive) > count / 10 && lost <= count / 100;
}

std::vector<Node*> float_layers(const Graph& graph) {
  std::vector<Node*> layers = graph.nested_nodes();
  std::erase_if(layers, [](const Node* node) {
    return !is_layer_at(*node, LayerPrecision::Full) ||
           node->output().element() != ElementType::F32;
  });
  return layers;
}

}  // namespace

bool gains_by_fast_precision(const Graph& graph) {
  double total = 0;
  double saved = 0;
  for (const Node* layer : float_layers(graph)) {
    const Times times = times_of(*layer);
    total += times.floats;
    if (gains(*layer)) saved += times.floats - times.words;
  }
  return total >= kManyMultiplies && saved >= kClearGain * total;
}

void use_fast_precision(Graph& graph, const FloatStages& kept, const ConvertOptions& options,
                        ConvertSummary& summary) {
  const std::vector<Node*> layers = float_layers(graph);
  const auto gaining = static_cast<size_t>(
      std::ranges::count_if(layers, [](const Node* layer) { return gains(*layer); }));
  std::unordered_set<const Node*> chosen;
  std::vector<LayerReport> reports;
  size_t passed = 0;
  for (const Node* layer : layers) {
    const bool would_gain = gains(*layer);
    const size_t stage = would_gain ? passed++ * kLayerStages / gaining : 0;
    if (would_gain && !kept[stage]) {
      chosen.insert(layer);
    } else if (options.quantization == Quantization::None && is_constant(layer->input(kWeights))) {
      const char* reason = layer->backend != schema::Backend::Native ? "it is placed on oneDNN"
                           : !would_gain                             ? "it is faster so"
                           : options.max_error                       ? "--max-error needs it so"
                                               : "the later layers magnify its error";
      reports.push_back({.node = layer->first_origin(), .type = "f32", .reason = reason});
    }
  }
  const bool takes_tables = options.weights == Weights::Float32 && !kept[kTableStage];
  const std::vector<LayerReport> coded =
      code_weights(graph, NNP_WEIGHTS_INT16, summary.notices, [&](const Node& node) {
        return node.as<Gather>() != nullptr ? takes_tables && is_embedding(node)
                                            : chosen.contains(&node);
      });
  const auto is_attention = [](const Node* node) { return node->as<Attention>() != nullptr; };
  if (coded.empty() && options.quantization == Quantization::None &&
      std::ranges::none_of(graph.nested_nodes(), is_attention)) {
    summary.notices.emplace_back("--precision fast has changed no layer");
  }
  if (!summary.compact) return;
  std::ranges::copy(reports, std::back_inserter(summary.compact->layers));
  std::ranges::copy(coded, std::back_inserter(summary.compact->layers));
}

FloatStages stages_to_keep(double limit, const StagesErrors& errors_with) {
  const auto error_of = [&](const FloatStages& kept) { return largest_error(errors_with(kept)); };
  FloatStages best;
  double least = error_of(best);
  if (least <= limit) return best;
  std::vector<std::pair<double, size_t>> ranked;
  ranked.reserve(best.size());
  for (size_t stage = 0; stage < best.size(); ++stage) {
    ranked.emplace_back(error_of(FloatStages().set().reset(stage)), stage);
  }
  std::ranges::sort(ranked, std::greater{});
  // To keep more can be worse, since --weights then takes those layers.
  FloatStages kept;
  for (size_t i = 0; i < ranked.size() && !(least <= limit); ++i) {
    const double error = error_of(kept.set(ranked[i].second));
    if (error >= least) continue;
    least = error;
    best = kept;
  }
  return best;
}

FloatStages stages_to_keep_unasked(const std::vector<OutputError>& errors,
                                   const StagesErrors& errors_with) {
  constexpr double kUnusualError = 3e-3;
  constexpr double kLeastCut = 2;
  constexpr double kNearlyAsGood = 1.25;
  constexpr size_t kMostStages = kLayerStages / 3;
  const auto peak_of = [](const std::vector<OutputError>& each) {
    return largest_error(each, &OutputError::peak_error);
  };
  const auto first = [](size_t stages) { return FloatStages((1U << stages) - 1); };

  if (!(peak_of(errors) > kUnusualError)) return {};
  const FloatStages most = first(kMostStages).set(kTableStage);
  const double least = peak_of(errors_with(most));
  if (!(least < peak_of(errors) / kLeastCut)) return {};
  for (size_t stages = 1; stages <= kMostStages; stages *= 2) {
    const double error = peak_of(errors_with(first(stages)));
    if (error <= std::max(kUnusualError, kNearlyAsGood * least)) return first(stages);
  }
  return most;
}

}  // namespace nnplay::converter

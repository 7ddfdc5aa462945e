#include "converter/import/expand_model.h"

#include <algorithm>
#include <optional>

#include "converter/import/boundary/boundary.h"
#include "converter/import/boundary/labels.h"
#include "converter/import/decoder/decoder.h"
#include "converter/import/decoder/ports.h"
#include "converter/import/expand_stream.h"
#include "converter/import/expansion/expansion.h"
#include "converter/import/expansion/external.h"
#include "converter/import/onnx/census.h"
#include "converter/import/state/pairs.h"

namespace nnplay::converter {
namespace {

bool has_encoder(const Graph& graph) {
  return std::ranges::any_of(graph.nested_nodes(), [](const Node* node) {
    const auto* op = node->as<OnnxOp>();
    return op != nullptr && op->domain == "ai.onnx.ml" &&
           (op->type.ends_with("Encoder") || op->type == "CategoryMapper");
  });
}

bool has_encoder(const OnnxModel& model) {
  const auto in_body = [](const auto& entry) { return has_encoder(*entry.second.body); };
  return has_encoder(*model.graph) || std::ranges::any_of(model.functions.all(), in_body);
}

using Progress = std::function<void(double)>;

/// Whether an expansion may fork, and whether one has tried to.
struct Forking {
  bool is_allowed;
  bool was_tried = false;
};

ExpandedModel expand(const OnnxModel& model, Evaluator evaluator, const ConvertOptions& options,
                     const Ties& ties, const Progress& progress, Forking& forking) {
  ExpandedModel expanded{std::make_shared<Graph>(evaluator)};
  Graph& graph = *expanded.graph;
  Placement placement(model, options);
  const std::vector<Operand> inputs = add_inputs(graph, model, options, ties, expanded.interface);
  Expansion expansion(model, take_census(model.graph->nodes(), model.functions), placement,
                      progress);
  expansion.encodes_categories = has_encoder(model);
  expansion.may_fork = forking.is_allowed;
  for (const auto& [name, array] : options.constants) {
    Meter::count_given_bytes(std::ssize(array.data));
  }
  try {
    add_outputs(graph, model, options, expansion.expand(*model.graph, graph, inputs),
                expanded.interface);
  } catch (const ConvertError&) {
    forking.was_tried = expansion.has_tried_forks();
    throw;
  }
  forking.was_tried = expansion.has_tried_forks();
  expanded.notices = placement.notices();
  if (forking.is_allowed && expansion.node_with_guess != nullptr) {
    expanded.notices.push_back(fmt::format(
        "node \"{}\" is past the limits on ranks that vary, so a run in which it needs another "
        "rank will fail; --shape or --dim can leave fewer of them open",
        expansion.node_with_guess->first_origin()));
  }
  return expanded;
}

/// A state's axis may be tied to an axis of an input, as a batch is. That shows only once the model
/// is expanded, so a model that has such ties is expanded a second time, knowing them.
ExpandedModel expand_with_ties(const OnnxModel& model, Evaluator evaluator,
                               const ConvertOptions& options, const Progress& progress,
                               Forking& forking) {
  ExpandedModel expanded = expand(model, evaluator, options, {}, progress, forking);
  const Ties ties = find_ties(*expanded.graph, expanded.interface, options);
  if (!ties.empty()) expanded = expand(model, evaluator, options, ties, progress, forking);
  return expanded;
}

/// If forks lead to a refusal, the model may still convert without them.
ExpandedModel expand_ranks(const OnnxModel& model, Evaluator evaluator,
                           const ConvertOptions& options, const Progress& progress, Ranks ranks) {
  Forking forking{.is_allowed = ranks == Ranks::EachValid};
  try {
    return expand_with_ties(model, evaluator, options, progress, forking);
  } catch (const ConvertError& error) {
    if (!forking.was_tried) throw;
    forking.is_allowed = false;
    ExpandedModel expanded = expand_with_ties(model, evaluator, options, progress, forking);
    expanded.notices.push_back(fmt::format(
        "each tensor has been given one rank, and a run that needs another will fail, since {}",
        error.what()));
    return expanded;
  }
}

std::optional<std::string> state_suggestion(const OnnxModel& model, const ConvertOptions& options) {
  if (options.decoder) return std::nullopt;
  if (options.states.empty() && find_decoder_ports(model).fault.empty()) {
    return "this looks like a language model; to keep its cache in the player, and never copy it, "
           "add --decoder";
  }
  std::string flags;
  for (const auto& [input, output] : likely_states(model)) {
    if (is_state(options, input) || options.constants.contains(input)) continue;
    flags += fmt::format(" --state {}={}", input, output);
  }
  if (flags.empty()) return std::nullopt;
  return "some outputs look like the next run's inputs; to keep them in the player, add" + flags;
}

}  // namespace

OnnxModel read_model(const OnnxSource& onnx, const ConvertOptions& options) {
  std::vector<std::string> outputs = options.outputs;
  for (const StatePair& pair : options.states) {
    if (!outputs.empty() && std::ranges::count(outputs, pair.output) == 0) {
      outputs.push_back(pair.output);
    }
  }
  std::vector<Declaration> caches;
  if (options.decoder && !outputs.empty()) {
    const OnnxModel whole = read_onnx(onnx);
    for (const DecoderInput& input : find_decoder_ports(whole).inputs) {
      if (input.present < 0) continue;
      const std::string& name = caches.emplace_back(whole.outputs[input.present]).name;
      if (std::ranges::count(outputs, name) == 0) outputs.push_back(name);
    }
  }
  OnnxModel model = read_onnx(onnx, outputs);
  // A cut declares only names, and a cache is found by its shape too.
  for (const Declaration& cache : caches)
    *std::ranges::find(model.outputs, cache.name, &Declaration::name) = cache;
  check_names(model, options);
  add_user_operators(model, options);
  take_census(model.graph->nodes(), model.functions);
  check_operators(model);
  carry_labels(model);
  return model;
}

ExpandedModel expand_model(const OnnxModel& model, Evaluator evaluator,
                           const ConvertOptions& options, const Progress& progress, Ranks ranks) {
  if (options.stream) return expand_as_stream(model, evaluator, options, progress);
  ExpandedModel expanded = options.decoder
                               ? expand_decoder(model, evaluator, options, progress)
                               : expand_ranks(model, evaluator, options, progress, ranks);
  for (const Declaration& input : model.inputs) {
    const auto given = options.constants.find(input.name);
    if (given == options.constants.end() || given->second.shape.empty() ||
        given->second.type == input.onnx_type) {
      continue;
    }
    expanded.notices.push_back(fmt::format("--const: converted \"{}\" from {} to {}", input.name,
                                           nnp_type_name(given->second.type),
                                           nnp_type_name(input.onnx_type)));
  }
  if (const auto suggestion = state_suggestion(model, options)) {
    expanded.notices.push_back(*suggestion);
  }
  return expanded;
}

}  // namespace nnplay::converter

#include "converter/import/state/stream.h"

#include <algorithm>

#include "converter/import/state/axes.h"
#include "converter/import/state/causal.h"
#include "converter/import/state/recurrent_states.h"
#include "converter/import/state/time_candidates.h"
#include "converter/ir/builder/builder.h"
#include "converter/ir/graph/state_primitives.h"
#include "nnplay/converter.hpp"

namespace nnplay::converter {
namespace {

/// Whether a node of this kind slides, slices or pads along the candidate.
template <class Test>
bool moves_along_it(const Graph& graph, const Candidate& candidate, const Test& is_of_kind) {
  return std::ranges::any_of(graph.nodes(), [&](const Node* node) {
    return is_of_kind(*node) && std::ranges::any_of(node->inputs(), [&](Value x) {
             const std::optional<TimeAxis> place = candidate.flow.place_in(x);
             return place && (x == node->input(0) || node->as<Concat>()) &&
                    moves_along(*node, place->axis);
           });
  });
}

/// The axes of `declared` that are time, if layers need their past along them. Of those that
/// windows slide along, it is the one that is still dynamic, or else that the model declares so.
std::vector<InputAxis> find_time_of_windows(const Graph& graph, const Graph& declared) {
  const std::vector<Node*> layers = recurrent_layers(declared);
  std::vector<Candidate> candidates = candidates_for_time(declared, layers);
  std::erase_if(candidates, [&](const Candidate& each) {
    return !moves_along_it(declared, each, [&](const Node& node) {
      return each.drives_a_layer || window_of(node) || node.as<Windows>();
    });
  });
  const auto prefer = [&](const auto& test) {
    if (std::ranges::none_of(candidates, test)) return false;
    std::erase_if(candidates, [&](const Candidate& each) { return !test(each); });
    return true;
  };
  const auto is_dynamic_in_graph = [&](const InputAxis& at) {
    return !graph.source().output(at.input.index).extent(at.axis).is_constant();
  };
  prefer(
      [&](const Candidate& each) { return std::ranges::any_of(each.axes, is_dynamic_in_graph); });
  const bool dynamic = prefer([](const Candidate& each) { return each.is_dynamic(); });
  const bool drives = prefer([](const Candidate& each) { return each.drives_a_layer; });
  // A fixed axis is more likely to lie within a frame, if anything else could be time.
  const auto may_be_time = [](const InputAxis& at) {
    return !at.extent().is_constant() && at.extent().typical() != 1;
  };
  const bool has_rival = layers.empty() ? std::ranges::any_of(long_axes(declared), may_be_time)
                                        : !drives || std::ranges::any_of(layers, takes_one_step);
  if (candidates.empty() || (!dynamic && has_rival)) return {};
  if (candidates.size() > 1) {
    refuse(
        "--stream: layers slide along both {} and {}; say which is time by leaving only that one "
        "dynamic, with --shape or in the export",
        name_of(candidates[0].axes[0]), name_of(candidates[1].axes[0]));
  }
  return candidates[0].axes;
}

std::shared_ptr<Graph> lengthened(const Lengthen& lengthen, const std::vector<InputAxis>& time,
                                  int64_t least) {
  try {
    std::shared_ptr<Graph> graph = lengthen(time, least);
    remove_dead_nodes(*graph);
    return graph;
  } catch (const ConvertError& error) {
    refuse(
        "--stream: the model does not take long sequences along {}; export it with a dynamic "
        "length, and with nothing that is fixed to one. It fails so: {}",
        name_of(time[0]), error.what());
  }
}

BlockGraph with_histories(const Graph& graph, const std::vector<InputAxis>& time,
                          const Lengthen& lengthen) {
  const std::shared_ptr<Graph> whole = lengthened(lengthen, time, kLongSequence);
  const std::vector<InputAxis> long_time = same_axes_of(*whole, time);
  const TimeFlow flow = follow_time(*whole, long_time, Memories::Histories);
  if (const Node* culprit = flow.culprit) {
    const bool picks = culprit->as<Slice>() || culprit->as<Gather>();
    refuse_node(*culprit, flow.fault,
                picks ? "pad with a constant and export with a dynamic length" : "");
  }
  refuse_use_of_length(*whole, time, Memories::Histories);
  // A branch on the length, or a table that is sliced to it, is folded away in a long sequence.
  refuse_use_of_length(*lengthened(lengthen, time, 1), time, Memories::Histories);

  std::vector<Dim> blocks;
  for (const InputAxis& at : same_axes_of(graph, time)) blocks.push_back(at.extent());
  return in_blocks(*whole, long_time, flow, blocks);
}

/// Marks the layers that keep a state. It needs no histories, and refuses a model that would.
BlockGraph without_histories(const std::shared_ptr<Graph>& graph, const Interface& interface,
                             const Variants& variants) {
  BlockGraph result{graph};
  const std::vector<Node*> layers = recurrent_layers(*graph);
  if (!layers.empty()) {
    const bool alike = recurrent_layers(variants.whole).size() == layers.size();
    const std::vector<bool> in_time = find_layers_in_time(
        *graph, interface, alike ? variants.whole : *graph, variants.declared, variants.free_axis);
    for (size_t i = 0; i < layers.size(); ++i) {
      if (in_time[i]) result.layers_in_time.push_back(layers[i]);
    }
  }
  if (result.layers_in_time.empty()) {
    refuse(
        "--stream: no RNN, GRU or LSTM of the model steps through time, and no convolution or "
        "pooling slides along it, outside of branches and loops; if the model passes its own "
        "memory in and out, use --state");
  }
  return result;
}

int state_count(const Graph& graph) {
  return static_cast<int>(state_nodes<ReadState>(graph).size());
}

std::shared_ptr<Graph> with_recurrent_states(const BlockGraph& result, int paired,
                                             std::vector<std::string>& notices) {
  for (const Node* layer : recurrent_layers(*result.graph)) {
    if (std::ranges::count(result.layers_in_time, layer) > 0) continue;
    notices.push_back(fmt::format(
        "--stream: node \"{}\" keeps no state, as its steps are taken to lie within a frame; if "
        "they are time, leave only that axis dynamic, with --shape",
        layer->origins[0]));
  }
  keep_recurrent_states(*result.graph, result.layers_in_time, paired);
  return result.graph;
}

}  // namespace

std::shared_ptr<Graph> as_stream(const std::shared_ptr<Graph>& graph, const Interface& interface,
                                 const Variants& variants, std::vector<std::string>& notices) {
  for (Graph* each : {graph.get(), &variants.whole, &variants.declared}) remove_dead_nodes(*each);
  BlockGraph result;
  // The windows of a recurrent model may lie within its frames, so that reading is tried first.
  try {
    result = without_histories(graph, interface, variants);
  } catch (const ConvertError&) {
    auto rebuilt =
        as_stream_of_windows(*graph, variants.declared, interface, variants.lengthen, notices);
    if (rebuilt == nullptr) throw;
    return rebuilt;
  }
  return with_recurrent_states(result, state_count(*graph), notices);
}

std::shared_ptr<Graph> as_stream_of_windows(const Graph& blocks, Graph& declared,
                                            const Interface& interface, const Lengthen& lengthen,
                                            std::vector<std::string>& notices) {
  remove_dead_nodes(declared);
  const std::vector<InputAxis> time = find_time_of_windows(blocks, declared);
  if (time.empty()) return nullptr;
  const BlockGraph result =
      with_histories(blocks, with_namesakes(time, declared, interface), lengthen);
  if (time[0].extent().is_constant()) {
    notices.push_back(fmt::format(
        "--stream: time is taken to be {}, so each run is the next part of one sequence",
        name_of(time[0])));
  }
  return with_recurrent_states(result, state_count(blocks), notices);
}

}  // namespace nnplay::converter

#include "converter/import/expand_model.h"

#include <algorithm>
#include <optional>

#include "converter/import/boundary/boundary.h"
#include "converter/import/decoder/decoder.h"
#include "converter/import/decoder/ports.h"
#include "converter/import/expansion/expansion.h"
#include "converter/import/expansion/external.h"
#include "converter/import/onnx/census.h"
#include "converter/import/state/pairs.h"
#include "converter/import/state/stream.h"

namespace nnplay::converter {
namespace {

using Progress = std::function<void(double)>;

ExpandedModel expand(const OnnxModel& model, Evaluator evaluator, const ConvertOptions& options,
                     const Ties& ties, const Progress& progress) {
  ExpandedModel expanded{std::make_shared<Graph>(evaluator)};
  Graph& graph = *expanded.graph;
  Placement placement(model, options);
  const std::vector<Operand> inputs = add_inputs(graph, model, options, ties, expanded.interface);
  Expansion expansion(model, take_census(model.graph->nodes(), model.functions), placement,
                      progress);
  for (const auto& [name, array] : options.constants) {
    Meter::count_given_bytes(std::ssize(array.data));
  }
  add_outputs(graph, model, options, expansion.expand(*model.graph, graph, inputs),
              expanded.interface);
  expanded.notices = placement.notices();
  return expanded;
}

/// A state's axis may be tied to an axis of an input, as a batch is. That shows only once the model
/// is expanded, so a model that has such ties is expanded a second time, knowing them.
ExpandedModel expand_with_ties(const OnnxModel& model, Evaluator evaluator,
                               const ConvertOptions& options, const Progress& progress) {
  ExpandedModel expanded = expand(model, evaluator, options, {}, progress);
  const Ties ties = find_ties(*expanded.graph, expanded.interface, options);
  if (!ties.empty()) expanded = expand(model, evaluator, options, ties, progress);
  return expanded;
}

bool is_fixed(const SizeRange& range) { return range.min == range.max; }
bool is_bounded(const SizeRange& range) { return range.max < kUnbounded; }
bool is_one(const SizeRange& range) { return is_fixed(range) && range.min == 1; }

/// Null if the model cannot be expanded so.
std::shared_ptr<Graph> try_to_expand(const OnnxModel& model, Evaluator evaluator,
                                     const ConvertOptions& options) {
  try {
    return expand_with_ties(model, evaluator, options, nullptr).graph;
  } catch (const ConvertError&) {
    return nullptr;
  }
}

/// The options without some of the ranges that --dim and --shape give: those that `is_undone` picks
/// go back to what the model declares. Nothing if it picks none.
std::optional<ConvertOptions> without_ranges(const OnnxModel& model, ConvertOptions options,
                                             bool (*is_undone)(const SizeRange&)) {
  bool differs =
      std::erase_if(options.dims, [&](const auto& dim) { return is_undone(dim.second); }) > 0;
  for (const Declaration& input : model.inputs) {
    const auto given = options.shapes.find(input.name);
    if (given == options.shapes.end() || !input.shape) continue;
    for (size_t axis = 0; axis < std::min(given->second.size(), input.shape->size()); ++axis) {
      const int64_t declared = (*input.shape)[axis].extent;
      if (!is_undone(given->second[axis]) || declared == given->second[axis].min) continue;
      given->second[axis] = declared < 0 ? SizeRange{} : SizeRange{declared, declared};
      differs = true;
    }
  }
  return differs ? std::optional(options) : std::nullopt;
}

/// Null if `is_undone` picks no range, or if the model needs them.
std::shared_ptr<Graph> with_declared_lengths(const OnnxModel& model, Evaluator evaluator,
                                             const ConvertOptions& options,
                                             bool (*is_undone)(const SizeRange&)) {
  const std::optional<ConvertOptions> freer = without_ranges(model, options, is_undone);
  return freer ? try_to_expand(model, evaluator, *freer) : nullptr;
}

/// Lets the caller's `axis` of an input be `least` or more. Returns whether the model declares it
/// dynamic, or nothing if it cannot be made so.
std::optional<bool> free_axis(const OnnxModel& model, ConvertOptions& options,
                              const std::string& name, int axis, int64_t least) {
  const auto input = std::ranges::find(model.inputs, name, &Declaration::name);
  if (input == model.inputs.end() || options.images.contains(name)) return std::nullopt;
  std::vector<SizeRange> ranges = axis_ranges(*input, options);
  // --layout has moved the caller's axes, and --shape names the model's.
  if (axis > 0 && std::ranges::count(options.channels_last, name) > 0) {
    axis = axis + 1 == std::ssize(ranges) ? 1 : axis + 1;
  }
  ranges[axis] = {.min = least};
  options.shapes[name] = ranges;
  return !input->shape || (*input->shape)[axis].extent < 0;
}

FreedAxis with_free_axis(const OnnxModel& model, Evaluator evaluator, ConvertOptions options,
                         const std::string& name, int axis) {
  const std::optional<bool> is_dynamic = free_axis(model, options, name, axis, 1);
  return is_dynamic ? FreedAxis{try_to_expand(model, evaluator, options), *is_dynamic}
                    : FreedAxis{};
}

std::shared_ptr<Graph> with_long_axes(const OnnxModel& model, Evaluator evaluator,
                                      ConvertOptions options, const std::vector<InputAxis>& axes,
                                      int64_t least) {
  for (const auto& [input, axis] : axes) {
    const std::string& name = input.node->output_name(input.index);
    if (!free_axis(model, options, name, axis, least).has_value()) {
      refuse("--image makes a picture of \"{}\"", name);
    }
  }
  return expand_with_ties(model, evaluator, options, nullptr).graph;
}

/// For a model that cannot be expanded with the sizes that the options give. They may be those of a
/// block that is shorter than a window, which is no fault in a stream.
std::optional<ExpandedModel> expand_for_short_blocks(const OnnxModel& model, Evaluator evaluator,
                                                     const ConvertOptions& options,
                                                     const Lengthen& lengthen) {
  const std::optional<ConvertOptions> freer = without_ranges(model, options, is_bounded);
  if (!freer || try_to_expand(model, evaluator, *freer) == nullptr) return std::nullopt;
  ExpandedModel expanded = expand_model(model, evaluator, *freer, nullptr);
  Graph blocks(evaluator);
  Interface unread;
  add_inputs(blocks, model, options, {}, unread);
  expanded.graph =
      as_stream_of_windows(blocks, *expanded.graph, expanded.interface, lengthen, expanded.notices);
  return expanded.graph != nullptr ? std::optional(expanded) : std::nullopt;
}

ExpandedModel expand_as_stream(const OnnxModel& model, Evaluator evaluator, ConvertOptions options,
                               const Progress& progress) {
  options.stream = false;
  const Lengthen lengthen =
      std::bind_front(with_long_axes, std::cref(model), evaluator, std::cref(options));
  ExpandedModel expanded;
  try {
    expanded = expand_model(model, evaluator, options, progress);
  } catch (const ConvertError&) {
    if (auto streamed = expand_for_short_blocks(model, evaluator, options, lengthen))
      return *streamed;
    throw;
  }
  const auto whole = with_declared_lengths(model, evaluator, options, is_one);
  const auto declared = with_declared_lengths(model, evaluator, options, is_fixed);
  Graph& graph = *expanded.graph;
  const Variants variants{
      whole ? *whole : graph, declared ? *declared : graph,
      std::bind_front(with_free_axis, std::cref(model), evaluator, std::cref(options)), lengthen};
  expanded.graph = as_stream(expanded.graph, expanded.interface, variants, expanded.notices);
  return expanded;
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
  return model;
}

ExpandedModel expand_model(const OnnxModel& model, Evaluator evaluator,
                           const ConvertOptions& options, const Progress& progress) {
  if (options.stream) return expand_as_stream(model, evaluator, options, progress);
  ExpandedModel expanded =
      (options.decoder ? expand_decoder : expand_with_ties)(model, evaluator, options, progress);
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

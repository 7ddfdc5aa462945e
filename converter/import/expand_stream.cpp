#include "converter/import/expand_stream.h"

#include <algorithm>
#include <optional>

#include "converter/import/expand_model.h"
#include "converter/import/state/stream.h"

namespace nnplay::converter {
namespace {

bool is_fixed(const SizeRange& range) { return range.min == range.max; }
bool is_bounded(const SizeRange& range) { return range.max < kUnbounded; }
bool is_one(const SizeRange& range) { return is_fixed(range) && range.min == 1; }

/// Time is followed through one copy of each layer, so each tensor gets one rank.
ExpandedModel expand_whole(const OnnxModel& model, Evaluator evaluator,
                           const ConvertOptions& options,
                           const std::function<void(double)>& progress = nullptr) {
  return expand_model(model, evaluator, options, progress, Ranks::One);
}

/// Null if the model cannot be expanded so.
std::shared_ptr<Graph> try_to_expand(const OnnxModel& model, Evaluator evaluator,
                                     const ConvertOptions& options) {
  try {
    return expand_whole(model, evaluator, options).graph;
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
  return expand_whole(model, evaluator, options).graph;
}

/// For a model that cannot be expanded with the sizes that the options give. They may be those of a
/// block that is shorter than a window, which is no fault in a stream.
std::optional<ExpandedModel> expand_for_short_blocks(const OnnxModel& model, Evaluator evaluator,
                                                     const ConvertOptions& options,
                                                     const Lengthen& lengthen) {
  const std::optional<ConvertOptions> freer = without_ranges(model, options, is_bounded);
  if (!freer || try_to_expand(model, evaluator, *freer) == nullptr) return std::nullopt;
  ExpandedModel expanded = expand_whole(model, evaluator, *freer);
  Graph blocks(evaluator);
  Interface unread;
  add_inputs(blocks, model, options, {}, unread);
  expanded.graph =
      as_stream_of_windows(blocks, *expanded.graph, expanded.interface, lengthen, expanded.notices);
  return expanded.graph != nullptr ? std::optional(expanded) : std::nullopt;
}

}  // namespace

ExpandedModel expand_as_stream(const OnnxModel& model, Evaluator evaluator, ConvertOptions options,
                               const std::function<void(double)>& progress) {
  options.stream = false;
  const Lengthen lengthen =
      std::bind_front(with_long_axes, std::cref(model), evaluator, std::cref(options));
  ExpandedModel expanded;
  try {
    expanded = expand_whole(model, evaluator, options, progress);
  } catch (const ConvertError&) {
    if (auto streamed = expand_for_short_blocks(model, evaluator, options, lengthen)) {
      return *streamed;
    }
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

}  // namespace nnplay::converter

#include "converter/import/state/time_flow.h"

#include <algorithm>

#include "converter/import/state/axes.h"
#include "converter/import/state/length_use.h"
#include "converter/ir/builder/builder.h"
#include "converter/ir/graph/quantized_primitives.h"
#include "converter/ir/graph/sequence_primitives.h"
#include "converter/ir/graph/state_primitives.h"

namespace nnplay::converter {
namespace {

std::optional<TimeAxis> place_after_reshape(const Node& node, const TimeAxis& time) {
  const Shape& from = node.input(0).shape();
  const Shape& to = node.output().shape();
  const Dim stride = time.inner * element_count(part_of(from, time.axis + 1, from.size()));
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const std::optional<Dim> inner =
        exact_div(stride, element_count(part_of(to, axis + 1, to.size())));
    if (inner && exact_div(to[axis], *inner * time.length)) {
      return TimeAxis{static_cast<int>(axis), time.length, *inner};
    }
  }
  return std::nullopt;
}

/// How much padding Concats have put before `x` along this axis.
Dim padding_before(Value x, int axis, int depth = kLongestProof) {
  const auto* concat = x.made_by<Concat>();
  if (concat == nullptr || depth == 0) return 0;
  Dim padding = 0;
  for (const Value part : x.node->inputs()) {
    if (!uniform_value(part)) return padding + padding_before(part, axis, depth - 1);
    if (concat->axis == axis) padding += part.extent(axis);
  }
  return 0;
}

const char* crossing_of(const Node& node) {
  if (node.as<Reshape>()) return "it reshapes time into other axes";
  if (node.as<Slice>() || node.as<Gather>()) {
    return "it picks moments by their position, as does padding that reflects or replicates";
  }
  if (node.as<Concat>()) return "it joins or pads along time";
  if (node.as<Pool>() || node.as<IntegerPool>()) return "it pools along time";
  if (window_of(node) || node.as<Windows>()) return "its windows span time";
  if (node.as<Reduce>() || node.as<Prefix>()) return "it reduces along time";
  if (node.as<Softmax>() || node.as<Norm>()) return "it normalises along time";
  if (node.as<MatMul>()) return "it sums over time";
  if (node.as<Attention>()) return "it attends over time";
  return "it cannot be shown to keep the moments apart";
}

class Follower {
 public:
  Follower(const std::vector<InputAxis>& time, Memories memories)
      : time_(time), keeps_histories_(memories == Memories::Histories) {
    for (const InputAxis& each : time) flow_.places[each.input] = {each.axis, each.extent()};
  }

  TimeFlow follow(const Graph& graph) {
    for (const Node* node : graph.nodes()) {
      if (node->as<WriteState>() == nullptr) visit(*node);
    }
    for (const Value output : graph.sink().inputs()) check_output(output);
    return std::move(flow_);
  }

 private:
  void blame(const Node& node, std::string fault) {
    if (flow_.culprit != nullptr) return;
    flow_.culprit = &node;
    flow_.fault = std::move(fault);
  }

  bool uses_length(const Dim& dim) const {
    return std::ranges::any_of(time_, [&](const InputAxis& axis) { return depends_on(dim, axis); });
  }

  void visit(const Node& node) {
    const auto is_timed = [&](Value x) { return flow_.places.contains(x); };
    const auto is_whole = [&](Value x) { return of_whole_sequence_.contains(x); };
    const bool takes_whole =
        std::ranges::any_of(node.inputs(), is_whole) || mentions(node, sizes_of_whole_);
    const auto timed = std::ranges::find_if(node.inputs(), is_timed);
    if (timed == node.inputs().end()) {
      if (const auto* read = node.as<ReadDims>(); read && takes_whole) {
        sizes_of_whole_.insert(sizes_of_whole_.end(), read->symbols.begin(), read->symbols.end());
      }
      if (node.as<Recurrent>() && uses_length(node.output().extent(kStepAxis))) {
        blame(node, "it steps through time, but does not read the sequence");
      }
      for (int i = 0; takes_whole && i < node.output_count(); ++i) {
        of_whole_sequence_.insert(node.output(i));
      }
      return;
    }
    if (takes_whole) blame(node, "it applies the state at the sequence's end to each moment");
    if (node.output_count() == 0) return blame(node, crossing_of(node));

    const int input = static_cast<int>(timed - node.inputs().begin());
    const TimeAxis& before = flow_.places.at(*timed);
    if (keeps_histories_ && moves_along(node, before.axis) && (input == 0 || node.as<Concat>()) &&
        std::ranges::count_if(node.inputs(), is_timed) == 1) {
      return move_along(node, *timed);
    }
    if (const std::optional<TimeAxis> after = place_after(node, input, before)) {
      check_other_inputs(node, *after);
      define_outputs(node, *after);
      return;
    }
    blame(node, crossing_of(node));
    // The guess lets a recurrence further on still tell which axis is time.
    const Value y = node.output();
    if (y.rank() == timed->rank() && !node.as<Reshape>()) {
      flow_.places[y] = {before.axis, y.extent(before.axis)};
    }
  }

  void move_along(const Node& node, Value x) {
    const TimeAxis before = flow_.places.at(x);
    const Dim& extent = node.output().extent(before.axis);
    if (x.extent(before.axis) != before.length) {
      blame(node, "it moves along time merged with another axis");
    }
    if (!uses_length(extent)) blame(node, crossing_of(node));
    flow_.places[node.output()] = {before.axis, extent};
  }

  /// Merging time with a fixed axis inside it gives more moments, as upsampling does, and splitting
  /// that axis off again gives fewer.
  static std::optional<TimeAxis> place_at_any_rate(const Node& reshape, const TimeAxis& before) {
    const Value y = reshape.output();
    std::optional<TimeAxis> after = place_after_reshape(reshape, before);
    for (int axis = 0; !after && axis < y.rank(); ++axis) {
      const std::optional<Dim> group = exact_div(before.length, y.extent(axis));
      if (!group || !group->is_constant()) continue;
      after = place_after_reshape(reshape, {before.axis, y.extent(axis), before.inner * *group});
    }
    if (after && after->inner.is_constant() &&
        y.extent(after->axis) == after->length * after->inner) {
      return TimeAxis{after->axis, y.extent(after->axis)};
    }
    return after;
  }

  /// Whether time is sure to start afresh along its axis. Under a dynamic batch it need not.
  bool recurs_in(Value x) const {
    const std::optional<TimeAxis> time = flow_.place_in(x);
    return time && time->length != 1 &&
           exact_div(x.extent(time->axis), time->inner * time->length).value_or(1).min() > 1;
  }

  /// The pieces of an output must add up to the whole when they are laid end to end.
  void check_output(Value x) {
    if (!recurs_in(x)) return;
    for (;;) {
      const auto& inputs = x.node->inputs();
      const auto earlier = std::ranges::find_if(inputs, [&](Value y) { return recurs_in(y); });
      if (earlier == inputs.end()) return blame(*x.node, "it lays several sequences end to end");
      x = *earlier;
    }
  }

  std::optional<TimeAxis> place_after(const Node& node, int input, const TimeAxis& before) const {
    if (node.as<Reshape>()) {
      return keeps_histories_ ? place_at_any_rate(node, before) : place_after_reshape(node, before);
    }
    const std::optional<int> axis = axis_after(node, input, before.axis);
    if (!axis) return std::nullopt;
    // Broadcasting against another sequence spells the same length in another way.
    const bool unmerged = node.input(input).extent(before.axis) == before.length;
    return TimeAxis{*axis, unmerged ? node.output().extent(*axis) : before.length, before.inner};
  }

  void check_other_inputs(const Node& node, const TimeAxis& time) {
    for (int input = 0; input < std::ssize(node.inputs()); ++input) {
      const Value x = node.input(input);
      if (const std::optional<TimeAxis> place = flow_.place_in(x)) {
        const std::optional<TimeAxis> after = place_after(node, input, *place);
        if (!after) blame(node, crossing_of(node));
        if (after && (after->axis != time.axis || after->inner != time.inner)) {
          blame(node, "it pairs each moment with the others");
        }
        continue;
      }
      for (int axis = 0; x && axis < x.rank(); ++axis) {
        if (axis_after(node, input, axis) != time.axis || is_same_along(x, axis)) continue;
        blame(node, "it treats moments differently by their position");
      }
    }
  }

  void define_outputs(const Node& node, const TimeAxis& time) {
    const auto* recurrent = node.as<Recurrent>();
    flow_.places[node.output()] = time;
    for (int i = 1; i < node.output_count(); ++i) {
      if (recurrent && time.axis == kStepAxis) {
        of_whole_sequence_.insert(node.output(i));
      } else {
        flow_.places[node.output(i)] = {time.axis - (recurrent ? 1 : 0), time.length, time.inner};
      }
    }
    if (recurrent && time.axis == kStepAxis &&
        (time.inner != 1 ||
         exact_div(node.output().extent(kStepAxis), time.length).value_or(1) != 1)) {
      blame(node, "its steps are time merged with another axis");
    }
  }

  const std::vector<InputAxis>& time_;
  bool keeps_histories_;
  TimeFlow flow_;
  /// The layers' last states, and what is computed from them.
  ValueSet of_whole_sequence_;
  /// The sizes and conditions that are read from those.
  std::vector<Dim> sizes_of_whole_;
};

}  // namespace

std::optional<TimeAxis> TimeFlow::place_in(Value value) const {
  const auto found = places.find(value);
  return found == places.end() ? std::nullopt : std::optional(found->second);
}

bool TimeFlow::drives(const Node& node) const {
  const std::optional<TimeAxis> place = place_in(node.input(Recurrent::kX));
  return node.as<Recurrent>() && place && place->axis == kStepAxis;
}

TimeFlow follow_time(const Graph& graph, const std::vector<InputAxis>& time, Memories memories) {
  return Follower(time, memories).follow(graph);
}

void refuse_node(const Node& node, std::string_view fault, std::string_view remedy) {
  refuse(
      "--stream: node \"{}\" would give another answer in pieces, as {}; {}{}cut the graph before "
      "it with --outputs, or export the model with its memory as inputs and outputs, for --state",
      node.first_origin(), fault, remedy, remedy.empty() ? "" : ", or ");
}

bool averages(const Node& node) {
  return node.as<Reduce>() || node.as<Pool>() || node.as<IntegerPool>();
}

bool mixes_moments(const Node& node) {
  return averages(node) || window_of(node) || node.as<Prefix>() || node.as<Softmax>() ||
         node.as<Norm>() || node.as<MatMul>() || node.as<Attention>() ||
         (node.as<Concat>() && std::ranges::any_of(node.inputs(), [](Value part) {
            return uniform_value(part).has_value();
          }));
}

bool pads_for_the_past(const Node& node) {
  const Window* window = window_of(node);
  for (int i = 0; window != nullptr && i < std::ssize(*window); ++i) {
    const WindowAxis& along = (*window)[i];
    const Value x = node.input(kX);
    const Dim joined = padding_before(x, i + 2);
    if (along.taps > 1 && x.extent(i + 2) - joined == 1 &&
        along.pad_before + joined == along.span() - 1) {
      return true;
    }
  }
  return false;
}

bool depends_on(const Dim& dim, const InputAxis& axis) { return mentions(dim, {axis.extent()}); }

}  // namespace nnplay::converter

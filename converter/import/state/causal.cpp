#include "converter/import/state/causal.h"

#include <algorithm>
#include <limits>

#include "converter/import/state/axes.h"
#include "converter/import/state/clock.h"
#include "converter/import/state/counts.h"
#include "converter/import/state/history.h"
#include "converter/import/state/whole_lengths.h"
#include "converter/ir/builder/builder.h"
#include "converter/ir/graph/quantized_primitives.h"
#include "converter/ir/graph/state_primitives.h"

namespace nnplay::converter {
namespace {

/// What stands for a tensor that has time. Padding and cropping only move it along the sequence
/// that is computed, so that the layer after them needs just one history.
struct Track {
  /// This run's moments of the computed sequence, and that sequence's count.
  Value block;
  Dim made;
  /// The tensor's own count. Its moment i is moment i + shift of the computed sequence.
  Dim count;
  int64_t shift = 0;
  /// The scalar at the moments that come out negative.
  std::optional<Tensor> fill;
  /// The node at which its tail began, if it has one.
  const Node* looks_ahead = nullptr;
};

Track plain(Value block, const Dim& count) { return {block, count, count}; }

/// Output i reads `span` moments from i * stride on.
struct Reach {
  int64_t stride = 1;
  int64_t span = 1;

  Dim windows_in(const Dim& count) const { return floor_div(count - span, stride) + 1; }
};

/// The scalar that a uniform tensor repeats.
Tensor element_of(Value uniform) {
  return {uniform.element(), {}, stored_tensor(uniform).bytes().data()};
}

int64_t fixed(const Dim& parameter, const Node& node) {
  if (parameter.is_constant()) return parameter.value();
  refuse_node(node, "where it starts along time depends on the sequence's length or on an input",
              "pad and slice by constants");
}

/// What a convolution or a pooling reads before the sequence.
Tensor padding_of(const Node& node) {
  const Value x = node.input(kX);
  const auto* pool = node.as<IntegerPool>() ? &node.as<IntegerPool>()->pool : node.as<Pool>();
  if (pool != nullptr && pool->op == PoolOp::Average) {
    refuse_node(node, "its first averages leave the padding out of their divisors",
                "export it with count_include_pad=1, or with no padding");
  }
  if (const Value zero = node.input(Int8Input::kXZero)) {
    if (!is_constant(zero)) refuse_node(node, "it pads with a zero point that is no constant");
    return *tensor_of(zero);
  }
  double value = 0;
  if (const auto* bytes = node.as<IntegerPool>()) {
    value = pool->op == PoolOp::Max ? 0 : bytes->x.zero;
  } else if (pool != nullptr && pool->op == PoolOp::Max) {
    value = -std::numeric_limits<double>::infinity();
  }
  return Tensor::of_reals({value}, x.element()).reshaped({});
}

/// The op of a convolution or a pooling, with another window along this axis of its input.
Op with_window(const Node& node, int axis, const WindowAxis& along) {
  Window window = *window_of(node);
  window[axis - 2] = along;
  if (const auto* conv = node.as<Conv>()) return Conv{*conv, window, conv->groups};
  if (const auto* pool = node.as<Pool>()) return Pool{pool->op, window};
  IntegerPool bytes = *node.as<IntegerPool>();
  bytes.pool.window = window;
  return bytes;
}

class Rebuilder {
 public:
  Rebuilder(const Graph& whole, const TimeFlow& flow, const WholeLengths& lengths)
      : whole_(whole), flow_(flow), lengths_(lengths), result_{whole.new_subgraph()} {}

  BlockGraph rebuild(const std::vector<InputAxis>& time, const std::vector<Dim>& blocks,
                     const Cycle& cycle) {
    add_inputs(time, blocks);
    // The states of --state keep their places, ahead of the new ones.
    for (const Node* node : state_nodes<ReadState>(whole_)) copy_timeless(*node);
    clock_.emplace(graph(), block_, cycle);
    for (const Node* node : whole_.nodes()) {
      if (!node->as<ReadState>()) visit(*node);
    }
    for (const Value output : whole_.sink().inputs()) add_output(output);
    graph().cursor.origins.clear();
    return result_;
  }

  /// The cycle that the graph turns out to need, if a clock at rest does not do.
  std::optional<Cycle> missing_cycle() const {
    const Cycle& cycle = clock_->needed();
    return cycle.stands_still(block_) ? std::nullopt : std::optional(cycle);
  }

 private:
  Graph& graph() const { return *result_.graph; }
  bool is_timed(Value x) const { return flow_.places.contains(x); }
  const TimeAxis& place_of(Value x) const { return flow_.places.at(x); }

  // ---- The boundary ----

  void add_inputs(const std::vector<InputAxis>& time, const std::vector<Dim>& blocks) {
    graph().cursor.origins.clear();
    block_ = blocks[0];
    for (const Dim& other : blocks) {
      block_ = require_equal(graph(), block_, other, "lengths of the inputs' blocks");
    }
    for (const Value input : whole_.source().outputs()) {
      const auto at = std::ranges::find(time, input, &InputAxis::input);
      TensorType type = input.type();
      if (at != time.end()) type.shape[at->axis] = blocks[at - time.begin()];
      const Value added = graph().add_input(type);
      added.node->output_name(added.index) = input.node->output_name(input.index);
      if (at == time.end()) {
        values_[input] = added;
      } else {
        tracks_[input] = plain(moments_of(added, at->axis, 0, block_), input_count());
      }
    }
  }

  void add_output(Value y) {
    graph().cursor.origins = y.node->origins;
    if (!is_timed(y)) {
      if (lengths_.sizes(y.shape())) refuse_node(*y.node, "it depends on the sequence's length");
      return graph().add_output(values_.at(y));
    }
    refuse_tail(tracks_.at(y));
    graph().add_output(settled(tracks_.at(y), y).block);
  }

  static void refuse_tail(const Track& track) {
    if (track.looks_ahead == nullptr) return;
    refuse_node(*track.looks_ahead, "it looks ahead, into padding after the sequence's end",
                "pad on the left only, or slice the padded end off");
  }

  // ---- Nodes ----

  void visit(const Node& node) {
    graph().cursor.origins = node.origins;
    const auto timed = std::ranges::find_if(node.inputs(), [&](Value x) { return is_timed(x); });
    if (timed == node.inputs().end()) return copy_timeless(node);
    if (node.as<WriteState>()) refuse_node(*timed->node, "--state keeps a whole sequence of it");
    if (moves_along(node, place_of(*timed).axis)) {
      tracks_[node.output()] = moved(node, *timed);
    } else if (!carry_padding(node, *timed)) {
      copy_timed(node, *timed);
    }

    const Node* looks_ahead = &node;
    for (const Value x : node.inputs()) {
      if (is_timed(x) && tracks_.at(x).looks_ahead) looks_ahead = tracks_.at(x).looks_ahead;
    }
    for (const Value y : node.outputs()) {
      if (is_timed(y)) {
        Track& track = tracks_.at(y);
        track.looks_ahead = lengths_.exceeds(length_of(y), track.count) ? looks_ahead : nullptr;
      } else if (!y.uses().empty()) {
        refuse_tail(tracks_.at(node.output()));  // a last state has seen the tail
      }
    }
  }

  Node& add_like(const Node& node, const Op& op, const std::vector<Value>& inputs,
                 std::vector<TensorType> types) {
    Node& added = graph().add_node(op, inputs, std::move(types));
    added.origins = node.origins;
    added.subgraphs = node.subgraphs;
    added.backend = node.backend;
    added.declared = node.declared;
    for (const Value y : node.outputs()) added.output_name(y.index) = y.node->output_name(y.index);
    if (!node.control_outputs().empty()) graph().add_control_edge(added, graph().sink());
    return added;
  }

  /// The copies of the inputs that have no time. The others are absent.
  std::vector<Value> timeless_inputs(const Node& node) const {
    std::vector<Value> inputs = node.inputs();
    for (Value& x : inputs) x = x && !is_timed(x) ? values_.at(x) : Value{};
    return inputs;
  }

  /// A tensor that the length only sizes is the same at each moment, so one moment is made.
  void copy_timeless(const Node& node) {
    if (const auto* check = node.as<Check>()) {
      if (const auto rest = lengths_.without_length(*check)) add_like(node, *rest, {}, {});
      return;
    }
    std::vector<TensorType> types;
    bool is_stretched = false;
    for (const Value y : node.outputs()) {
      is_stretched |= lengths_.sizes(y.shape());
      for (Dim& extent : types.emplace_back(y.type()).shape) {
        if (lengths_.sizes({extent})) extent = 1;
      }
    }
    for (const Value x : node.inputs()) is_stretched |= x && lengths_.sizes(x.shape());
    if (is_stretched && node.output_count() == 1 && uniform_value(node.output())) {
      values_[node.output()] =
          broadcast_to(constant(graph(), element_of(node.output())), types[0].shape);
      return;
    }
    const std::vector<Value> inputs = timeless_inputs(node);
    if (is_stretched && node.as<Reshape>() &&
        element_count(inputs[0].shape()) != element_count(types[0].shape)) {
      refuse_node(node, "it depends on the sequence's length");
    }
    const Node& added = add_like(node, node.op(), inputs, types);
    for (const Value y : node.outputs()) values_[y] = added.output(y.index);
  }

  /// For a node that keeps the moments apart. It makes those that all its inputs have.
  void copy_timed(const Node& node, Value first) {
    Dim count = tracks_.at(first).count;
    for (const Value x : node.inputs()) {
      if (is_timed(x)) count = least_of(count, tracks_.at(x).count, node);
    }
    Dim taken = count;
    if (node.as<Reshape>()) {
      const Dim& before = place_of(first).length;
      const Dim& after = place_of(node.output()).length;
      if (const std::optional<Dim> finer = exact_div(after, before)) {
        count *= *finer;
      } else {
        const Dim coarser = exact_div(before, after).value_or(1);
        count = floor_div(count, coarser);
        taken = count * coarser;
      }
    }

    std::vector<TensorType> types;
    for (const Value y : node.outputs()) types.push_back(type_for(y, count));
    const Dim& extent = types[0].shape[place_of(node.output()).axis];
    std::vector<Value> inputs = timeless_inputs(node);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Value x = node.input(i);
      if (is_timed(x)) {
        inputs[i] = read(tracks_.at(x), x, taken);
      } else if (x && !node.as<Elementwise>()) {
        Shape shape = x.shape();
        std::ranges::replace_if(shape, [&](const Dim& at) { return lengths_.sizes({at}); }, extent);
        inputs[i] = broadcast_to(inputs[i], shape);
      }
    }
    Node& added = add_like(node, node.op(), inputs, types);
    if (flow_.drives(node)) result_.layers_in_time.push_back(&added);
    for (const Value y : node.outputs()) {
      if (is_timed(y)) {
        tracks_[y] = plain(added.output(y.index), count);
      } else {
        values_[y] = added.output(y.index);
      }
    }
  }

  /// Lets padding wait past the views and casts that exporters put between a Pad and its layer.
  /// Otherwise the first block would have to be longer than the others.
  bool carry_padding(const Node& node, Value x) {
    Track track = tracks_.at(x);
    const Value y = node.output();
    const bool maps = node.as<Elementwise>() || node.as<Reinterpret>();
    if (track.shift >= 0 || place_of(x).length != place_of(y).length ||
        (!maps && !node.as<Transpose>() && !node.as<Reshape>())) {
      return false;
    }
    std::vector<Value> inputs = timeless_inputs(node);
    if (maps) {
      std::vector<Value> scalars;
      for (const Value operand : node.inputs()) {
        if (operand != x && !uniform_value(operand)) return false;
        scalars.push_back(constant(graph(), operand == x ? *track.fill : element_of(operand)));
      }
      track.fill = tensor_of(add_primitive(node.op(), scalars, {y.element(), {}}));
      if (!track.fill) return false;
    }
    std::ranges::replace(inputs, Value{}, track.block);
    track.block = add_like(node, node.op(), inputs, {type_for(y, track.made)}).output();
    tracks_[y] = track;
    return true;
  }

  /// For a node that pads, crops or slides a window along time.
  Track moved(const Node& node, Value x) {
    const Value y = node.output();
    const int axis = place_of(x).axis;
    Track track = tracks_.at(x);
    if (node.as<Concat>()) {
      const auto& parts = node.inputs();
      for (auto i = std::ranges::find(parts, x) - parts.begin() - 1; i >= 0; --i) {
        track = padded(track, x, fixed(parts[i].extent(axis), node), element_of(parts[i]));
      }
      return track;
    }

    Reach reach;
    if (const auto* slice = node.as<Slice>()) {
      if (!at_most(1, slice->step)) refuse_node(node, "it runs backwards through time");
      track = cropped(track, fixed(slice->start, node));
      reach.stride = fixed(slice->step, node);
    } else if (const auto* view = node.as<Windows>()) {
      reach = {fixed(view->step, node), fixed((y.extent(-1) - 1) * view->dilation + 1, node)};
    } else {
      const WindowAxis& along = (*window_of(node))[axis - 2];
      const int64_t before = fixed(along.pad_before, node);
      track = before > 0 ? padded(track, x, before, padding_of(node)) : cropped(track, -before);
      reach = {along.stride, along.span()};
    }
    const Dim count = least_of(reach.windows_in(track.count), length_of(y), node);
    if (node.as<Slice>() && reach.stride == 1) {
      track.count = count;
      return track;
    }

    std::vector<Value> inputs = timeless_inputs(node);
    Op op = node.as<Slice>() ? Op(Slice{axis, 0, reach.stride}) : node.op();
    if (window_of(node)) {
      WindowAxis along = (*window_of(node))[axis - 2];
      inputs[kX] = read_windows(track, x, count, along);
      along.may_be_empty = clock_->fresh(count).min() == 0;
      op = with_window(node, axis, along);
    } else {
      inputs[0] = read(track, x, count, reach);
    }
    return plain(add_like(node, op, inputs, {type_for(y, count)}).output(), count);
  }

  /// A layer's input for this run. `along` becomes the window that suits it.
  Value read_windows(const Track& track, Value x, const Dim& count, WindowAxis& along) {
    along = {.taps = along.taps, .stride = along.stride, .dilation = along.dilation};
    if (along.stride == 1 && count == track.made) {
      const Past past{place_of(x).axis, -track.shift, track.fill, true};
      if (const Value taps =
              histories_.taps_from_ring(track.block, past, along.taps, along.dilation)) {
        along = {.taps = along.taps, .stride = along.taps};
        return taps;
      }
    }
    return read(track, x, count, {along.stride, along.span()}, true);
  }

  // ---- Tracks, each of which stands for a tensor like `x` of the whole graph ----

  static Track cropped(Track track, int64_t moments) {
    track.shift += moments;
    track.count += -moments;
    return track;
  }

  Track padded(Track track, Value x, int64_t moments, const Tensor& fill) {
    if (track.shift > 0 || (track.shift < 0 && track.fill != fill)) track = settled(track, x);
    track.fill = fill;
    return cropped(track, -moments);
  }

  Track settled(const Track& track, Value x) {
    return plain(read(track, x, track.count), track.count);
  }

  /// The moments under this run's windows, of which there are `count` in all.
  Value read(const Track& track, Value x, const Dim& count, const Reach& reach = {},
             bool is_image = false) {
    if (track.shift == 0 && count == track.made && reach.stride == 1 && reach.span == 1) {
      return track.block;
    }
    const auto& [axis, length, inner] = place_of(x);
    if (x.extent(axis) != length) {
      refuse_node(*x.node, "it must wait for another branch while time is merged with an axis");
    }
    // A moment is kept from when it is made until the windows have passed it.
    const int64_t backlog = lead_of(track.made, count * reach.stride + track.shift).value().most;
    const int64_t kept = std::max({backlog, -track.shift, int64_t{0}});
    const Value joined = histories_.with_past(
        track.block, {axis, kept, track.shift < 0 ? track.fill : std::nullopt, is_image});

    const Dim start =
        clock_->elapsed(count) * reach.stride + track.shift - clock_->elapsed(track.made) + kept;
    const Dim size = max((clock_->fresh(count) - 1) * reach.stride + reach.span, 0);
    // Only a run with no window can start outside.
    return moments_of(joined, axis, max(min(start, joined.extent(axis) - size), 0), size);
  }

  // ---- Sizes ----

  /// The count that y has in the whole graph, tail included.
  Dim length_of(Value y) const {
    const Dim count = lengths_.as_count(place_of(y).length);
    if (!is_steady(count)) refuse_node(*y.node, "its length does not keep step with the input's");
    return count;
  }

  static Dim least_of(const Dim& x, const Dim& y, const Node& node) {
    const std::optional<Lead> lead = lead_of(x, y);
    if (!lead) refuse_node(node, "it pairs or picks moments at different rates");
    if (lead->most <= 0) return x;
    return lead->least >= 0 ? y : min(x, y);
  }

  /// The type of y in this run, if it has this count.
  TensorType type_for(Value y, const Dim& count) {
    TensorType type = y.type();
    const std::optional<TimeAxis> place = flow_.place_in(y);
    if (place) {
      Dim& extent = type.shape[place->axis];
      extent = exact_div(extent, place->length).value_or(extent);
    }
    if (lengths_.sizes(type.shape)) refuse_node(*y.node, "it depends on the sequence's length");
    if (place) type.shape[place->axis] *= clock_->fresh(count);
    return type;
  }

  const Graph& whole_;
  const TimeFlow& flow_;
  const WholeLengths& lengths_;
  BlockGraph result_;
  Dim block_;
  std::optional<Clock> clock_;
  Histories histories_;
  ValueMap<Track> tracks_;
  ValueMap<Value> values_;
};

}  // namespace

BlockGraph in_blocks(const Graph& whole, const std::vector<InputAxis>& time, const TimeFlow& flow,
                     const std::vector<Dim>& blocks) {
  const WholeLengths lengths(whole, time);
  // The counts show only as the graph is built, so one that needs a clock is built twice.
  Rebuilder first(whole, flow, lengths);
  BlockGraph result = first.rebuild(time, blocks, {});
  if (const std::optional<Cycle> cycle = first.missing_cycle()) {
    result = Rebuilder(whole, flow, lengths).rebuild(time, blocks, *cycle);
  }
  return result;
}

}  // namespace nnplay::converter

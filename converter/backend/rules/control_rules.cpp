// How If and Loop become segments and jumps.
//
// A carried value that an iteration only lengthens along its first axis stays in its variable, with
// that axis outermost, and each Concat writes only the new part. So n iterations take linear time.
// The shorter values on the way remain valid, as the start of the same memory.
#include <algorithm>
#include <utility>

#include "converter/backend/lower/lowering.h"
#include "converter/ir/graph/control_primitives.h"

namespace nnplay::converter {
namespace {

/// Memory that several segments write. Where its shape is set as they do, it is a variable, since
/// the arena can place only what has a known size from the start of its life.
View shared_place(Lowering& lowering, const TensorType& type, const Order& order,
                  bool size_varies) {
  if (!size_varies) return lowering.allocate(type, order);
  return lowering.add_buffer({.memory = Memory::Variable, .block = lowering.program().variables++},
                             type, order);
}

void reserve(Lowering& lowering, const View& place, const Dim& elements) {
  const Buffer& buffer = lowering.program().buffers[place.buffer];
  if (buffer.memory != Memory::Variable) return;
  lowering.segment().reservations.push_back({buffer.block, elements * size_of(place.type)});
}

/// At the end of the current segment, sets each symbol in `to` that stands for a size in `from`.
void set_extents(Lowering& lowering, const Shape& to, const Shape& from) {
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis] != from[axis]) lowering.segment().moves.push_back({to[axis], from[axis]});
  }
}

/// Copies `value` into `place`, which then has its shape.
Step& store(Lowering& lowering, const View& value, const View& place, const Order& order) {
  reserve(lowering, place, element_count(value.shape));
  set_extents(lowering, place.shape, value.shape);
  return lowering.copy(
      value, {place.buffer, place.type, 0, value.shape, dense_strides(value.shape, order)});
}

std::vector<View> lower_subgraph(Lowering& lowering, const Graph& graph,
                                 const std::vector<View>& inputs) {
  lowering.begin_segment();
  for (const Value input : graph.source().outputs()) lowering.define(input, inputs[input.index]);
  lowering.lower_nodes(graph);
  std::vector<View> outputs;
  for (const Value output : graph.sink().inputs()) outputs.push_back(lowering.view(output));
  return outputs;
}

std::vector<View> input_views(const Lowering& lowering, const Node& node) {
  std::vector<View> views;
  for (const Value input : node.inputs()) views.push_back(lowering.view(input));
  return views;
}

/// Writes this iteration's slice of a stacked output.
void append(Lowering& lowering, const View& value, const View& stack, const Dim& iteration) {
  const Dim size = element_count(value.shape);
  reserve(lowering, stack, (iteration + 1) * size);
  set_extents(lowering, part_of(stack.shape, 1, stack.rank()), value.shape);
  lowering.copy(value, {stack.buffer, stack.type, iteration * size, value.shape,
                        dense_strides(value.shape, row_major(value.rank()))});
}

Value lengthened_from(Value last, std::vector<Value>& links);

/// The input of an If or a Loop that this output is with more behind it, on every path; or none.
Value lengthened_input(Value y, std::vector<Value>& links) {
  Value common;
  int first_input = 0;
  for (const auto& subgraph : y.node->subgraphs) {
    const Value start = lengthened_from(subgraph->sink().input(y.index), links);
    if (!start.made_by<Source>()) return {};
    const auto* loop = y.made_by<Loop>();
    if (loop != nullptr && (start.index != y.index || y.index >= loop->carried)) return {};
    const Value outside = y.node->input(first_input + start.index);
    if (common && common != outside) return {};
    common = outside;
    first_input += subgraph->source().output_count();
  }
  return common;
}

bool have_same_rows(Value x, Value y) {
  return x.rank() > 0 && x.rank() == y.rank() &&
         part_of(x.shape(), 1, x.rank()) == part_of(y.shape(), 1, y.rank());
}

/// The earliest value in its graph that `last` is with more behind it along the first axis. Those
/// on the way are added to `links`, which mean nothing unless it is an input of the graph.
Value lengthened_from(Value last, std::vector<Value>& links) {
  for (;;) {
    const auto* concat = last.made_by<Concat>();
    const Value before =
        concat && concat->axis == 0 ? last.node->input(0) : lengthened_input(last, links);
    if (!before || !have_same_rows(before, last)) return last;
    links.push_back(std::exchange(last, before));
  }
}

/// Marks the links by which a Loop lengthens the carried value that gives `y`, if that is all that
/// it does to it.
bool plan_lengthening(Lowering& lowering, Value y) {
  std::vector<Value> links;
  const Value initial = lengthened_input(y, links);
  if (!initial || !have_same_rows(initial, y) || initial.shape() == y.shape()) return false;
  lowering.lengthened().insert(links.begin(), links.end());
  return true;
}

/// The same memory, holding a value that differs only in its first extent.
View with_length_of(View view, Value value) {
  view.shape = value.shape();
  return view;
}

}  // namespace

bool lower_carried_append(Lowering& lowering, const Node& node) {
  if (!lowering.lengthened().contains(node.output())) return false;
  const View y = with_length_of(lowering.view(node.input(0)), node.output());
  reserve(lowering, y, element_count(y.shape));
  append_parts(lowering, node, y);
  return true;
}

template <>
void lower_node(Lowering& lowering, const Node& node, const If& op) {
  std::vector<View> inputs = input_views(lowering, node);
  const int fork = lowering.segment_index();
  std::vector<Order> orders;
  std::vector<int> ends;
  for (const auto& branch : node.subgraphs) {
    const std::vector<View> results = lower_subgraph(lowering, *branch, inputs);
    inputs.erase(inputs.begin(), inputs.begin() + branch->source().output_count());
    for (const Value y : node.outputs()) {
      const View& result = results[y.index];
      if (ends.empty()) orders.push_back(order_of(result));
      if (lowering.lengthened().contains(y)) {
        lowering.define(y, with_length_of(result, y));
        set_extents(lowering, y.shape(), result.shape);
        continue;
      }
      if (ends.empty()) {
        lowering.define(y,
                        shared_place(lowering, y.type(), orders.back(), y.shape() != result.shape));
      }
      store(lowering, result, lowering.view(y), orders[y.index]);
    }
    ends.push_back(lowering.segment_index());
  }
  lowering.begin_segment();
  std::vector<Segment>& segments = lowering.program().segments;
  segments[fork].condition = op.condition;
  segments[fork].otherwise = ends[0] + 1;
  segments[ends[0]].next = lowering.segment_index();
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Loop& op) {
  const Graph& body = *node.subgraphs[0];
  std::vector<View> inputs = input_views(lowering, node);
  std::vector<Order> orders;
  std::vector<bool> grows;
  for (const Value y : node.outputs()) {
    if (y.index < op.carried) {
      View& carried = inputs[y.index];
      Order& order = orders.emplace_back(order_of(carried));
      const bool is_in_place = lowering.lengthened().contains(y);
      grows.push_back(is_in_place || plan_lengthening(lowering, y));
      if (is_in_place) {
        lowering.define(y, with_length_of(carried, y));
        set_extents(lowering, y.shape(), carried.shape);
      } else {
        // What grows has its first axis outermost.
        if (grows.back() && std::erase(order, 0) > 0) order.insert(order.begin(), 0);
        lowering.define(y, shared_place(lowering, y.type(), order, y.shape() != carried.shape));
        store(lowering, carried, lowering.view(y), order);
      }
      carried = lowering.view(y);
      continue;
    }
    // After no iteration, the extents that an iteration would set are 0.
    lowering.define(y, shared_place(lowering, y.type(), row_major(y.rank()), true));
    const Shape& slice = body.sink().input(y.index).shape();
    for (int axis = 1; axis < y.rank(); ++axis) {
      if (y.extent(axis) != slice[axis - 1])
        lowering.segment().moves.push_back({y.extent(axis), 0});
    }
  }
  lowering.segment().moves.push_back({op.iteration, 0});
  lowering.segment().condition = op.enters;
  const int entry = lowering.segment_index();

  std::vector<View> results = lower_subgraph(lowering, body, inputs);
  for (int i = op.carried; i < node.output_count(); ++i) {
    append(lowering, results[i], lowering.view(node.output(i)), op.iteration);
  }
  // A result that is a view of a carried value, as when two swap, is saved before any is replaced.
  for (int i = 0; i < op.carried; ++i) {
    const bool aliases = std::any_of(inputs.begin(), inputs.begin() + op.carried,
                                     [&](const View& x) { return x.buffer == results[i].buffer; });
    if (aliases && !grows[i] && results[i] != inputs[i])
      results[i] = lowering.copied(results[i], orders[i]);
  }
  for (int i = 0; i < op.carried; ++i) {
    if (grows[i]) {
      set_extents(lowering, inputs[i].shape, results[i].shape);
    } else if (results[i] != inputs[i]) {
      store(lowering, results[i], inputs[i], orders[i]);
    }
  }
  lowering.segment().moves.push_back({op.iteration, op.iteration + 1});
  lowering.segment().condition = op.repeats;
  const int last = lowering.segment_index();

  lowering.begin_segment();
  std::vector<Segment>& segments = lowering.program().segments;
  segments[last].next = entry + 1;
  segments[last].otherwise = segments[entry].otherwise = lowering.segment_index();
}

}  // namespace nnplay::converter

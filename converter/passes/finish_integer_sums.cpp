// Lets a layer that gives int32 sums make floats of them, and so take on what a float layer can.
//
//   layer(x) + c                =>   layer(x, offsets = c)                in int32
//   float(layer(x))             =>   layer(x, scales = 1)
//   layer(x) * s, * (s * c)     =>   layer(x, x_scale = s, scales * c)    in float32
//
// c is a constant for each channel, and s one number that is known only at run time, as
// DynamicQuantizeLinear makes it. The layer has no other consumer, and has added nothing that the
// scale would miss.
#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {
namespace {

bool is_sums(Value x) {
  return is_layer_at(*x.node, LayerPrecision::Int8) && x.element() == ElementType::I32 &&
         has_one_use(x);
}

Value with_input(Value layer, int index, Value input, ElementType result) {
  std::vector<Value> inputs = layer.node->inputs();
  inputs[index] = input;
  return add_primitive(layer.node->op(), inputs, {result, layer.shape()});
}

Value add_offsets(Value sums, Value term) {
  if (!is_sums(sums) || sums.node->input(Int8Input::kOffsets)) return {};
  const Value offsets = vector_along(term, sums.shape(), channel_axis_of(*sums.node));
  return offsets ? with_input(sums, Int8Input::kOffsets, offsets, ElementType::I32) : Value{};
}

Value make_floats(const Node& cast) {
  const Value sums = cast.input(0);
  if (!is_sums(sums) || cast.output().element() != ElementType::F32) return {};
  const Value ones =
      broadcast_to(scalar_like(cast.output(), 1.0), {sums.extent(channel_axis_of(*sums.node))});
  return with_input(sums, Int8Input::kScales, ones, ElementType::F32);
}

bool is_run_time_number(Value x) { return element_count(x.shape()) == 1 && !is_constant(x); }

Value scale_at_run_time(Value x, Value factor) {
  std::optional<Layer> layer = Layer::making(x);
  if (!layer || layer->common.precision != LayerPrecision::Int8) return {};
  std::vector<Value>& inputs = layer->inputs;
  if (inputs[kX].element() != ElementType::U8 || inputs[kBias] || inputs[kResidual] ||
      inputs[Int8Input::kXScale]) {
    return {};
  }
  const Node* product = made_by(factor, MapOp::Mul);
  for (int side = 0; product != nullptr && side < 2; ++side) {
    const Value scales = vector_along(product->input(side), x.shape(), layer->channel_axis);
    if (!scales || !is_finite(scales)) continue;
    inputs[Int8Input::kScales] = inputs[Int8Input::kScales] * scales;
    factor = product->input(1 - side);
    break;
  }
  if (!is_run_time_number(factor)) return {};
  inputs[Int8Input::kXScale] = reshape(factor, {});
  return layer->build();
}

Value finish(Node& node) {
  if (made_by(node.output(), MapOp::Cast)) return make_floats(node);
  const bool adds = made_by(node.output(), MapOp::Add) != nullptr;
  if (!adds && !made_by(node.output(), MapOp::Mul)) return {};
  for (const int side : {0, 1}) {
    const Value x = node.input(side);
    const Value other = node.input(1 - side);
    if (const Value y = adds ? add_offsets(x, other) : scale_at_run_time(x, other)) return y;
  }
  return {};
}

}  // namespace

int64_t finish_integer_sums(Graph& graph) { return rewrite(graph, finish); }

}  // namespace nnplay::converter

// Makes bytes where their numbers are made, so that what lies between moves bytes.
//
//   quantize(view(x))            =>   view(quantize(x))         Reshape, Transpose, Broadcast
//   quantize(concat(x, y))       =>   concat(quantize(x), quantize(y))
//   quantize(max_pool(x))        =>   max_pool(quantize(x))     if x cannot hold a NaN
//   quantize(clamp(x))           =>   quantize(x)               if the bytes saturate within it
//   quantize(dequantize(b))      =>   b                         with equal parameters
//   quantize(integer layer)      =>   that layer, writing bytes; and likewise a pooling
//
// Nothing else may need the numbers that are no longer made.
#include "converter/ir/builder/quantized.h"
#include "converter/passes/rewriting/exactness.h"
#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {
namespace {

/// A longer way is not followed, or a graph could exhaust the stack.
constexpr int kFurthest = 32;

/// Expresses the layer in steps of y, which spares the step a division and a pass. That is possible
/// if its activation commutes with scaling, and all that it adds up has a constant factor.
/// Under scales that are round numbers a quotient can be an exact tie, so it stays a quotient.
void count_in_steps(LayerOp& layer, std::vector<Value>& inputs) {
  const bool commutes =
      layer.activation.op == MapOp::Identity || layer.activation.op == MapOp::Clamp;
  const Value residual = inputs[kResidual];
  if (!commutes || (residual && residual.element() != ElementType::U8)) return;
  const float step = layer.y.scale;
  const Value given = inputs[Int8Input::kScales];
  const Value scales = given / step;
  if (has_round_numbers(given) && !has_round_numbers(scales)) return;
  const float residual_scale = layer.residual.scale / step;
  if (!is_finite(scales) || !std::isnormal(residual_scale)) return;
  inputs[Int8Input::kScales] = scales;
  if (inputs[kBias]) inputs[kBias] = inputs[kBias] / step;
  layer.residual.scale = residual_scale;
  layer.activation.alpha /= step;
  layer.activation.beta /= step;
  layer.y.scale = 1;
}

Value layer_writing_bytes(Value x, const QuantParams& params) {
  LayerOp layer = *as_layer(*x.node);
  std::vector<Value> inputs = x.node->inputs();
  layer.y = params;
  count_in_steps(layer, inputs);
  return add_primitive(with_layer_op(x.node->op(), layer), inputs, {ElementType::U8, x.shape()});
}

/// Whether x is made of bytes and finite constants alone.
bool is_never_nan(Value x) {
  const Node& node = *x.node;
  if (!is_layer_at(node, LayerPrecision::Int8)) return false;
  const auto is_bytes = [&](int input) { return node.input(input).element() == ElementType::U8; };
  const MapOp activation = as_layer(node)->activation.op;
  return is_bytes(kX) && (!node.input(kResidual) || is_bytes(kResidual)) &&
         !node.input(Int8Input::kXScale) && (!node.input(kBias) || is_finite(node.input(kBias))) &&
         (activation == MapOp::Identity || activation == MapOp::Clamp ||
          activation == MapOp::LeakyRelu);
}

bool saturates_within(const Elementwise& function, const QuantParams& params) {
  return function.op == MapOp::Clamp && byte_of(function.alpha, params) == 0 &&
         byte_of(function.beta, params) == UINT8_MAX;
}

Value quantize_early(Value x, const QuantParams& params, int distance);

/// The bytes of x, if there is a better way to them than to quantise x itself.
Value hoisted(Value x, const QuantParams& params, int distance) {
  if (const std::optional<Coded> before = as_dequantized(x); before && before->params == params) {
    return before->value;
  }
  const bool is_fill = x.made_by<Broadcast>() && uniform_value(x);
  if (distance == kFurthest || !(has_one_use(x) || is_fill)) return {};
  const Node& node = *x.node;
  const TensorType type{ElementType::U8, x.shape()};
  const auto bytes_of = [&](Value input) { return quantize_early(input, params, distance + 1); };

  if (node.as<Reshape>() || node.as<Transpose>() || node.as<Broadcast>() || node.as<Concat>()) {
    std::vector<Value> inputs = node.inputs();
    for (Value& input : inputs) input = bytes_of(input);
    return add_primitive(node.op(), inputs, type);
  }
  if (const auto* function = node.as<Elementwise>()) {
    return saturates_within(*function, params) ? bytes_of(node.input(0)) : Value{};
  }
  if (const auto* pool = node.as<Pool>()) {
    const Value image = node.input(0);
    const bool commutes = pool->op == PoolOp::Max && is_never_nan(image);
    return commutes && has_one_use(image) && is_native(node)
               ? max_pool_bytes(bytes_of(image), pool->window)
               : Value{};
  }
  if (const auto* pool = node.as<IntegerPool>()) {
    return add_primitive(IntegerPool{pool->pool, pool->x, params}, node.inputs(), type);
  }
  return is_layer_at(node, LayerPrecision::Int8) ? layer_writing_bytes(x, params) : Value{};
}

Value quantize_early(Value x, const QuantParams& params, int distance) {
  const Value bytes = hoisted(x, params, distance);
  return bytes ? bytes : quantize(x, params);
}

}  // namespace

int64_t hoist_quantize(Graph& graph) {
  return rewrite(graph, [](Node& node) {
    const std::optional<Coded> y = as_quantized(node.output());
    return y && has_one_use(node.input(0)) ? hoisted(y->value, y->params, 0) : Value{};
  });
}

}  // namespace nnplay::converter

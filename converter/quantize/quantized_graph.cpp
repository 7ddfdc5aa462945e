// Writes a scheme into a copy of the graph.
//
//   Static:    layer(x, w)  ->  layer(dequantize(quantize(x)), coded weights)
//   Dynamic:   layer(x, w)  ->  layer(x, codes) at LayerPrecision::Int8
//   bytes:     y            ->  dequantize(quantize(y))
#include <cmath>
#include <utility>

#include "converter/ir/builder/quantized.h"
#include "converter/quantize/scheme.h"

namespace nnplay::converter {
namespace {

/// The numbers of the layers that compute in integers.
std::unordered_map<const Node*, size_t> integer_layers(const Scheme& scheme) {
  std::unordered_map<const Node*, size_t> numbers;
  for (size_t i = 0; i < scheme.size(); ++i) {
    if (scheme[i].arithmetic != Arithmetic::Float) numbers.emplace(scheme[i].node, i);
  }
  return numbers;
}

Value rounded(Value x, const QuantParams& params) {
  const Value bytes = quantize(x, params);
  // Its readers take over the way back, but should not take these origins with it.
  std::vector<std::string>& origins = x.graph().cursor.origins;
  const std::vector<std::string> kept = std::exchange(origins, {});
  const Value floats = dequantize(bytes, params);
  origins = kept;
  return floats;
}

/// The bias less what the rounded weights add to each mean. For a Static layer it is a whole number
/// of the sums' units, so that it joins them.
Value corrected_bias(Graph& graph, const LayerChoice& layer, const QuantParams* x) {
  const RoundedFilters& filters = *layer.filters;
  const Value given = layer.node->input(kBias);
  std::vector<double> bias =
      given ? tensor_of(given)->reals() : std::vector<double>(filters.scales.size());
  bool needed = false;
  for (size_t i = 0; i < bias.size(); ++i) {
    bias[i] -= filters.shifts[i];
    const float unit = x != nullptr ? static_cast<float>(filters.scales[i]) * x->scale : 0;
    if (std::isnormal(unit)) bias[i] = std::round(bias[i] / unit) * unit;
    needed = needed || bias[i] != 0;
  }
  return needed ? constant(graph, Tensor::of_reals(bias)) : Value{};
}

/// `x` has the quantisation parameters of a Static layer's input, which is already rounded.
Value integer_layer(const LayerChoice& layer, std::vector<Value> inputs, const QuantParams* x) {
  Graph& graph = inputs[kX].graph();
  const auto* conv = layer.node->as<Conv>();
  const Value by_outputs = constant(graph, layer.filters->codes);
  const Value codes = conv ? move_axis(by_outputs, -1, 1) : swap_axes(by_outputs, 0, 1);
  const Value scales = constant(graph, Tensor::of_reals(layer.filters->scales));
  const TensorType& type = layer.node->output().type();
  inputs.resize(kResidual + 1);
  inputs[kBias] = corrected_bias(graph, layer, x);
  if (layer.arithmetic == Arithmetic::Static) {
    Shape by_channel(codes.rank(), 1);
    by_channel[conv ? 0 : 1] = scales.extent(0);
    inputs[kWeights] = coded_weights(codes, reshape(scales, by_channel));
    return graph.add_node(layer.node->op(), inputs, {type}).output();
  }
  inputs.resize(Int8Input::kCount);
  inputs[kWeights] = codes;
  inputs[Int8Input::kScales] = scales;
  const Op op =
      with_layer_op(layer.node->op(), {as_layer(*layer.node)->activation, LayerPrecision::Int8});
  return graph.add_node(op, inputs, {type}).output();
}

const QuantParams* input_quant_params(const LayerChoice& layer,
                                      const ValueMap<QuantParams>& quant_params) {
  return layer.arithmetic == Arithmetic::Static ? &quant_params.at(layer.node->input(kX)) : nullptr;
}

}  // namespace

GraphCopy quantized_graph(const Graph& graph, const Scheme& scheme,
                          const ValueMap<QuantParams>& quant_params) {
  const auto layers = integer_layers(scheme);
  const ValueSet bytes = byte_values(graph, scheme);
  // Readers that round one value alike are merged by the passes.
  const auto translate = [&](const Node& node, std::vector<Value> inputs) -> Value {
    const bool makes_bytes = bytes.contains(node.output());
    Value y;
    if (const auto number = layers.find(&node); number != layers.end()) {
      const LayerChoice& layer = scheme[number->second];
      const QuantParams* x = input_quant_params(layer, quant_params);
      if (x != nullptr && !bytes.contains(node.input(kX))) inputs[kX] = rounded(inputs[kX], *x);
      y = integer_layer(layer, inputs, x);
    } else if (makes_bytes) {
      for (size_t i = 0; node.as<Concat>() && i < inputs.size(); ++i) {
        if (!bytes.contains(node.input(i)))
          inputs[i] = rounded(inputs[i], quant_params.at(node.output()));
      }
      y = inputs[0].graph().copy_node(node, inputs).output();
    }
    return makes_bytes ? rounded(y, quant_params.at(node.output())) : y;
  };
  return copy_graph(graph, translate);
}

std::shared_ptr<Graph> probing_graph(const Graph& graph, const Scheme& scheme,
                                     const ValueMap<QuantParams>& quant_params) {
  const auto layers = integer_layers(scheme);
  const TensorType number_type{ElementType::I64, {}};
  Value chosen;
  const auto translate = [&](const Node& node, std::vector<Value> inputs) -> Value {
    const auto number = layers.find(&node);
    if (number == layers.end() || scheme[number->second].nested) return {};
    const LayerChoice& layer = scheme[number->second];
    Graph& copy = inputs[kX].graph();
    if (!chosen) chosen = copy.add_input(number_type);
    const Value in_floats = copy.copy_node(node, inputs).output();
    const QuantParams* x = input_quant_params(layer, quant_params);
    if (x != nullptr) inputs[kX] = rounded(inputs[kX], *x);
    const Value in_integers = integer_layer(layer, inputs, x);
    return select(equal(chosen, Dim(static_cast<int64_t>(number->second))), in_integers, in_floats);
  };
  std::shared_ptr<Graph> copy = copy_graph(graph, translate).graph;
  if (!chosen) copy->add_input(number_type);
  return copy;
}

}  // namespace nnplay::converter

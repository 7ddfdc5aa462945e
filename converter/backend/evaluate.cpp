#include "converter/backend/evaluate.h"

#include <algorithm>

#include "converter/backend/emit/file.h"
#include "converter/backend/lower/lower.h"
#include "converter/backend/plan/plan.h"
#include "converter/base/budget.h"
#include "converter/base/error.h"
#include "converter/ir/builder/builder.h"
#include "nnplay/nnplay.hpp"

namespace nnplay::converter {
namespace {

[[noreturn]] void fail_to_fold(const Error& error) {
  const nnp_code code = error.code();
  refuse_if_stopped(code, "folding its constant inputs");
  // The player's message would name an option that a conversion does not have.
  if (code == NNP_OUT_OF_MEMORY) refuse("there is too little memory to fold its constant inputs");
  if (code == NNP_INVALID_INPUT || code == NNP_LAYER_FAILED) invalid("{}", error.what());
  refuse("its constant inputs cannot be folded: {}", error.what());
}

/// Repeats a chain of views in `graph`. The constant that it starts from becomes an input, which
/// the player reads where it lies.
Value import_constant(Value value, Graph& graph, std::vector<Tensor>& inputs) {
  if (!value) return {};
  if (const auto* constant = value.made_by<Constant>()) {
    inputs.push_back(constant->tensor);
    return graph.add_input(value.type());
  }
  const Value viewed = import_constant(value.node->input(0), graph, inputs);
  return graph.copy_node(*value.node, {viewed}).output();
}

std::vector<Tensor> play(const std::vector<std::byte>& file, const std::vector<Tensor>& inputs,
                         const std::vector<TensorType>& outputs,
                         const std::vector<const nnp_layer*>& layers) {
  const Model model(file, unlimited_load(layers));
  Player player(model, {.isa = "portable"});
  std::vector<TensorView> views(inputs.size());
  std::ranges::transform(inputs, views.begin(), [](const Tensor& x) {
    return TensorView(static_cast<nnp_type>(x.type()), x.bytes().data(), x.bytes().size(),
                      x.shape());
  });

  // Allocated before the run, so that no work is done for a result that has no room.
  std::vector<Tensor> results;
  std::vector<nnp_buffer> buffers(outputs.size());
  std::vector<const nnp_buffer*> places(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::vector<int64_t> shape = values_of(outputs[i].shape);
    const int64_t size = checked_count(shape) * size_of(outputs[i].element);
    const auto data = allocate_bytes(size);
    results.emplace_back(outputs[i].element, shape, data.get(), data);
    buffers[i] = {sizeof(nnp_buffer), data.get(), static_cast<uint64_t>(size)};
    places[i] = &buffers[i];
  }
  nnp_run_options run = limited_run();
  run.output_count = static_cast<uint32_t>(places.size());
  run.outputs = places.data();
  player.run(views, run);
  return results;
}

}  // namespace

std::vector<Tensor> evaluate_on_player(const Node& node) {
  const Op& op = node.op();
  const std::vector<Value>& inputs = node.inputs();
  std::vector<TensorType> outputs(node.output_count());
  std::ranges::transform(node.outputs(), outputs.begin(), &Value::type);
  if (const auto* constant = inputs[0].made_by<Constant>(); constant && op.as<Reshape>()) {
    return {constant->tensor.reshaped(values_of(outputs[0].shape))};
  }
  Graph graph(evaluate_on_player);
  std::vector<Tensor> tensors;
  std::vector<Value> imported;
  imported.reserve(inputs.size());
  for (const Value input : inputs) imported.push_back(import_constant(input, graph, tensors));
  int64_t stored = 0;
  for (const Tensor& tensor : tensors) stored += tensor.count();
  for (const TensorType& output : outputs) {
    check_constant_size(checked_count(values_of(output.shape)), size_of(output.element), stored);
  }
  for (const Value result : graph.add_node(op, imported, outputs).outputs()) {
    graph.add_output(result);
  }
  Program program = lower(graph, Target::plain());
  plan(program);
  const Interface unnamed{.inputs = std::vector<Port>(tensors.size()),
                          .outputs = std::vector<Port>(outputs.size())};
  try {
    return play(file_bytes(program, unnamed), tensors, outputs, program.layers);
  } catch (const Error& error) {
    fail_to_fold(error);
  }
}

Tensor cast_tensor(const Tensor& tensor, ElementType type) {
  Graph graph(evaluate_on_player);
  return *tensor_of(cast(constant(graph, tensor), type));
}

}  // namespace nnplay::converter

// Walks a graph and applies each primitive's rule.
#include "converter/backend/lower/lower.h"

#include <algorithm>

#include "converter/backend/lower/denormals.h"
#include "converter/backend/lower/fuse_chains.h"
#include "converter/backend/lower/lowering.h"
#include "converter/ir/graph/control_primitives.h"
#include "converter/ir/graph/external_primitive.h"
#include "converter/ir/graph/quantized_primitives.h"
#include "converter/ir/graph/selection_primitives.h"
#include "converter/ir/graph/sequence_primitives.h"
#include "converter/ir/graph/signal_primitives.h"
#include "converter/ir/graph/state_primitives.h"

namespace nnplay::converter {

// clang-format off
#define NNP_PRIMITIVES(X) \
  X(Constant) X(CodedWeights) X(Dims) X(ReadDims) X(Check) X(Random) \
  X(Reshape) X(Transpose) X(Broadcast) X(Slice) X(Windows) X(Concat) X(Reinterpret) \
  X(Elementwise) X(FusedMap) X(Reduce) X(Prefix) X(Softmax) X(Norm) X(Gather) X(Scatter) \
  X(MatMul) X(Conv) X(Pool) X(IntegerPool) \
  X(Sort) X(NonZero) X(Nms) X(Trees) X(Fft) X(Resample) X(Recurrent) X(Attention) \
  X(If) X(Loop) X(ReadState) X(WriteState) X(External)
// clang-format on

#define NNP_DECLARE(Primitive) \
  template <>                  \
  void lower_node(Lowering&, const Node&, const Primitive&);
NNP_PRIMITIVES(NNP_DECLARE)
/// The rule for a Conv or a MatMul at LayerPrecision::Int8.
void lower_int8_layer(Lowering&, const Node&);

namespace {

void apply_rule(Lowering& lowering, const Node& node) {
  if (is_layer_at(node, LayerPrecision::Int8)) return lower_int8_layer(lowering, node);
#define NNP_DISPATCH(Primitive) \
  if (const auto* op = node.as<Primitive>()) return lower_node(lowering, node, *op);
  NNP_PRIMITIVES(NNP_DISPATCH)
  refuse("{} is not a primitive", node.op().name());
}

}  // namespace

void Lowering::lower_nodes(const Graph& graph) {
  const Node* outer = node_;
  for (const Node* node : graph.nodes()) {
    node_ = node;
    apply_rule(*this, *node);
  }
  node_ = outer;
}

Program lower(const Graph& graph, const Target& target) {
  Lowering lowering(target, target.may_grow_weights
                                ? choose_stored_tiles(graph, target.spares_filters)
                                : StoredTiles{});
  Program& program = lowering.program();
  for (const Value input : graph.source().outputs()) {
    program.inputs.push_back(lowering.add_buffer({.memory = Memory::Input, .block = input.index},
                                                 input.type(), row_major(input.rank())));
    lowering.define(input, program.inputs.back());
  }
  lower_state_reads(lowering, graph);
  lowering.lower_nodes(graph);
  for (const Value output : graph.sink().inputs()) {
    View view = lowering.view(output);
    const Memory memory = program.buffers[view.buffer].memory;
    const Order order = row_major(view.rank());
    const bool in_state = std::ranges::any_of(
        program.states, [&](const State& state) { return state.value.buffer == view.buffer; });
    if (memory == Memory::Input || memory == Memory::Weights || in_state ||
        !is_dense(view, order)) {
      const View dense = lowering.allocate(output.type(), order);
      lowering.copy(view, dense).origins = output.node->origins;
      view = dense;
    }
    view.strides = dense_strides(view.shape, order);
    program.outputs.push_back(view);
  }
  lower_state_writes(lowering, graph);
  mark_denormal_steps(program);
  if (target.may_fuse_layers) fuse_chains(program);
  return std::move(program);
}

}  // namespace nnplay::converter

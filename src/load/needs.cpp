#include "src/load/needs.h"

#include <algorithm>

#include "kernels/epilogue.h"
#include "kernels/parts.h"
#include "schema/fields.h"

namespace nnplay::player {
namespace {

using schema::ElementType;

template <class Operands, class Test>
bool any_has_type(const Operands* operands, Test test) {
  return std::any_of(items(operands).begin(), items(operands).end(), [&](const auto* operand) {
    return operand->memory() != schema::Memory::None && test(operand->type());
  });
}

bool is_float(ElementType type) { return type == ElementType::F32; }
bool is_not_float(ElementType type) { return !is_float(type); }

bool is_narrow(ElementType type) {
  using enum ElementType;
  return type != F32 && type != F64 && type != I32 && type != I64;
}

bool touches(const schema::Step& step, bool (*test)(ElementType)) {
  return any_has_type(step.reads(), test) || any_has_type(step.writes(), test);
}

/// The steps that ask this read nothing else that is narrow.
uint32_t parts_for_weights(const schema::Step& step) {
  return any_has_type(step.reads(), is_narrow) ? NNP_PART_NARROW : 0;
}

uint32_t parts_for(const schema::Activation* activation) {
  const bool fused =
      activation == nullptr || nnp_is_fused(static_cast<nnp_function>(activation->op())) != 0;
  return fused ? 0 : NNP_PART_MAP;
}

uint32_t parts_for(const schema::Conv& conv) {
  const bool winograd =
      conv.allows_winograd() || conv.algorithm() == schema::ConvAlgorithm::Winograd;
  // A direct convolution of few channels runs on the depthwise kernels.
  return NNP_PART_PRODUCT | NNP_PART_DEPTHWISE | (winograd ? NNP_PART_WINOGRAD : 0) |
         parts_for(conv.activation());
}

uint32_t parts_for(const schema::MatMul& product) {
  if (product.layout() == schema::WeightLayout::Plain) return NNP_PART_PLAIN_PRODUCT;
  return NNP_PART_PRODUCT | parts_for(product.activation());
}

uint32_t parts_for(const schema::ConvBlock& block) {
  return parts_for(block.activation()) | parts_for(*block.depthwise());
}

uint32_t parts_for(const schema::Chain& chain) {
  uint32_t parts = 0;
  for (const schema::Link* link : *chain.links()) {
    parts |= link->conv() != nullptr ? parts_for(*link->conv()) : NNP_PART_POOL;
  }
  return parts;
}

uint32_t native_parts(const schema::Step& step) {
  using enum schema::Operation;
  // With no default, the compiler asks for each new kind.
  switch (step.operation_type()) {
    case MatMul: return parts_for(*step.operation_as_MatMul()) | parts_for_weights(step);
    case Conv: return parts_for(*step.operation_as_Conv()) | parts_for_weights(step);
    case ConvBlock: return parts_for(*step.operation_as_ConvBlock()) | parts_for_weights(step);
    case Chain: return parts_for(*step.operation_as_Chain()) | parts_for_weights(step);
    case Recurrent: return NNP_PART_SEQUENCE | NNP_PART_PRODUCT | parts_for_weights(step);
    case Gather: return any_has_type(step.writes(), is_float) ? parts_for_weights(step) : 0;
    case Attention: return NNP_PART_SEQUENCE | NNP_PART_PRODUCT | NNP_PART_NARROW | NNP_PART_MAP;
    case IntegerLayer: return NNP_PART_INTEGER | NNP_PART_MAP;
    case PackMatrix: return NNP_PART_PRODUCT;
    case Pool: return NNP_PART_POOL;
    case Map:
    case Scatter: return NNP_PART_MAP;
    case Reduce: return NNP_PART_REDUCE | (touches(step, is_not_float) ? NNP_PART_TYPED_REDUCE : 0);
    case Prefix: return NNP_PART_REDUCE | NNP_PART_TYPED_REDUCE;
    case Softmax:
    case Norm: return NNP_PART_REDUCE | NNP_PART_NORM;
    case Fft:
    case Resample: return NNP_PART_SIGNAL;
    case NONE:
    case Copy:
    case StoreRegisters:
    case LoadRegisters:
    case Sort:
    case NonZero:
    case Nms:
    case Random:
    case External:
    case Trees: break;
  }
  return 0;
}

}  // namespace

uint32_t parts_needed(const schema::Step& step) {
  constexpr uint32_t kAroundOneDnn = NNP_PART_ONEDNN | NNP_PART_MAP | NNP_PART_REDUCE;
  return native_parts(step) | (touches(step, is_narrow) ? NNP_PART_SMALL_TRANSPOSE : 0) |
         (step.backend() != schema::Backend::Native ? kAroundOneDnn : 0);
}

}  // namespace nnplay::player

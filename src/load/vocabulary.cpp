#include "src/load/vocabulary.h"

#include <algorithm>

#include "schema/element_type.h"
#include "schema/map_op.h"
#include "src/base/message.h"

namespace nnplay::player {

void Vocabulary::refuse(const char* what, int number) const {
  fail(NNP_UNSUPPORTED,
       "the model uses {} {}, which nnplay {} does not have; use the nnplay that wrote it ({}) "
       "or a newer one",
       {what, number, nnp_version(), producer_});
}

void Vocabulary::check(ElementType type) const {
  if (size_of(type) == 0) refuse("element type", static_cast<int>(type));
}

void Vocabulary::check(MapOp op) const {
  if (std::ranges::binary_search(schema::EnumValuesMapOp(), op)) return;
  refuse("element-wise function", static_cast<int>(op));
}

void Vocabulary::check(schema::WeightLayout layout) const { check_listed(layout, "weight layout"); }

void Vocabulary::check(const schema::Activation* activation) const {
  if (activation != nullptr) check(activation->op());
}

void Vocabulary::check(const schema::Operand& operand) const {
  check_listed(operand.memory(), "memory");
  check(operand.type());
}

void Vocabulary::check(const schema::Port& port) const {
  check(port.type());
  check_listed(port.pixels(), "pixel format");
  check_listed(port.fit(), "fit");
}

void Vocabulary::check(const schema::RegisterInstruction& instruction) const {
  check_listed(instruction.op(), "register operation");
}

void Vocabulary::check(const schema::Conv& conv) const {
  check_listed(conv.algorithm(), "convolution algorithm");
  check(conv.layout());
  check(conv.activation());
}

// Many steps can share one list, so these two stop at the length past which the step is refused.
void Vocabulary::check(const schema::Map& map) const {
  for (uint32_t i = 0; i < std::min<uint32_t>(map.code()->size(), kMaxMapInstructions); ++i) {
    const schema::MapInstruction& instruction = *map.code()->Get(i);
    check(instruction.op());
    check(instruction.type());
    check(instruction.result_type());
  }
}

void Vocabulary::check(const schema::Recurrent& recurrent) const {
  check_listed(recurrent.cell(), "recurrent cell");
  for (uint32_t i = 0; i < std::min(recurrent.directions()->size(), 2U); ++i) {
    const schema::Direction& direction = *recurrent.directions()->Get(i);
    for (const schema::GateFunction& function : {direction.f(), direction.g(), direction.k()}) {
      check_listed(function.op(), "gate function");
    }
  }
}

void Vocabulary::check(const schema::Step& step) const {
  check_listed(step.operation_type(), "step kind");
  check_listed(step.backend(), "back end");
  if (const auto* map = step.operation_as_Map()) check(*map);
  if (const auto* reduce = step.operation_as_Reduce()) check_listed(reduce->op(), "reduction");
  if (const auto* prefix = step.operation_as_Prefix()) check_listed(prefix->op(), "reduction");
  if (const auto* scatter = step.operation_as_Scatter()) check_listed(scatter->op(), "scatter");
  if (const auto* pack = step.operation_as_PackMatrix()) check(pack->layout());
  if (const auto* conv = step.operation_as_Conv()) check(*conv);
  if (const auto* pool = step.operation_as_Pool()) check_listed(pool->op(), "pooling");
  if (const auto* recurrent = step.operation_as_Recurrent()) check(*recurrent);
  if (const auto* rows = step.operation_as_Attention()) check_listed(rows->guard(), "row guard");
  if (const auto* product = step.operation_as_MatMul()) {
    check(product->layout());
    check(product->activation());
  }
  if (const auto* block = step.operation_as_ConvBlock()) {
    check(block->activation());
    check(*block->depthwise());
  }
  if (const auto* layer = step.operation_as_IntegerLayer()) {
    check_listed(layer->headroom(), "headroom");
    check(*layer->conv());
  }
}

}  // namespace nnplay::player

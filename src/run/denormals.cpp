#include "src/run/denormals.h"

#include <algorithm>

#include "schema/denormals.h"
#include "schema/fields.h"
#include "schema/operands.h"

namespace nnplay::player {
namespace {

bool cannot_tell(const schema::Step& step) {
  if (const auto* map = step.operation_as_Map()) {
    return std::all_of(map->code()->begin(), map->code()->end(),
                       [](const auto* instruction) { return ignores_float_mode(*instruction); });
  }
  const auto& reads = items(step.reads());
  return ignores_float_mode(step.operation_type(),
                            reads.size() > 0 ? reads[operands::kX]->type() : ElementType::None);
}

/// What a layer of floats applies to its result, if anything.
const schema::Activation* last_activation(const schema::Step& step) {
  if (const auto* product = step.operation_as_MatMul()) return product->activation();
  if (const auto* conv = step.operation_as_Conv()) return conv->activation();
  if (const auto* block = step.operation_as_ConvBlock()) return block->depthwise()->activation();
  if (const auto* chain = step.operation_as_Chain()) {
    const schema::Conv* conv = chain->links()->rbegin()->conv();
    return conv != nullptr ? conv->activation() : nullptr;
  }
  return nullptr;
}

}  // namespace

std::optional<Denormals> denormals_of(const schema::Step& step) {
  if (cannot_tell(step)) return std::nullopt;
  // Such a layer's sums stay fast, and LateActivation keeps the denormals of the function.
  const schema::Activation* activation = last_activation(step);
  if (activation != nullptr && has_denormal_tail(activation->op())) return Denormals::Flushed;
  return step.keeps_denormals() ? Denormals::Kept : Denormals::Flushed;
}

}  // namespace nnplay::player

#include "src/steps/vocabulary.h"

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

}  // namespace nnplay::player

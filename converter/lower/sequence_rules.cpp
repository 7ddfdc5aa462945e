#include "converter/graph/sequence_primitives.h"
#include "converter/lower/lowering.h"

namespace nnplay::converter {

template <>
void lower_node(Lowering& /*lowering*/, const Node& /*node*/, const Recurrent& /*op*/) {
  refuse("Recurrent has no rule");
}

template <>
void lower_node(Lowering& /*lowering*/, const Node& /*node*/, const Attention& /*op*/) {
  refuse("Attention has no rule");
}

}  // namespace nnplay::converter

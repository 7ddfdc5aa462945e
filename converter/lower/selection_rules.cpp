#include "converter/graph/selection_primitives.h"
#include "converter/lower/lowering.h"

namespace nnplay::converter {

template <>
void lower_node(Lowering& /*lowering*/, const Node& /*node*/, const Sort& /*op*/) {
  refuse("Sort has no rule");
}

template <>
void lower_node(Lowering& /*lowering*/, const Node& /*node*/, const Compact& /*op*/) {
  refuse("Compact has no rule");
}

template <>
void lower_node(Lowering& /*lowering*/, const Node& /*node*/, const Nms& /*op*/) {
  refuse("Nms has no rule");
}

}  // namespace nnplay::converter

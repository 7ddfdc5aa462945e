#include "converter/graph/control_primitives.h"
#include "converter/lower/lowering.h"

namespace nnplay::converter {

template <>
void lower_node(Lowering& /*lowering*/, const Node& /*node*/, const If& /*op*/) {
  refuse("If has no rule");
}

template <>
void lower_node(Lowering& /*lowering*/, const Node& /*node*/, const Loop& /*op*/) {
  refuse("Loop has no rule");
}

}  // namespace nnplay::converter

#include "converter/graph/signal_primitives.h"
#include "converter/lower/lowering.h"

namespace nnplay::converter {

template <>
void lower_node(Lowering& /*lowering*/, const Node& /*node*/, const Fft& /*op*/) {
  refuse("Fft has no rule");
}

template <>
void lower_node(Lowering& /*lowering*/, const Node& /*node*/, const Resample& /*op*/) {
  refuse("Resample has no rule");
}

}  // namespace nnplay::converter

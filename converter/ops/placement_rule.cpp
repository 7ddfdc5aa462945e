// Where `--backend auto` falls back to oneDNN. docs/backends.md has the measurements.
#include "converter/graph/primitives.h"
#include "converter/ops/placement.h"

namespace nnplay::converter {

bool is_faster_on_onednn(const Node& /*layer*/) { return false; }

}  // namespace nnplay::converter

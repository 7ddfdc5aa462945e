#include "src/layers.h"

#include "src/message.h"
#include "src/platform/sibling.h"

namespace nnplay::player {

Layers open_plugin(const char* path) {
  const auto entry =
      reinterpret_cast<const nnp_layer* const* (*)()>(load_symbol(path, "nnp_plugin_layers"));
  const nnp_layer* const* layers = entry != nullptr ? entry() : nullptr;
  if (layers == nullptr) {
    fail(NNP_INVALID_ARGUMENT,
         "\"{}\" is not a plug-in of layers; list them in its source with NNP_PLUGIN", {path});
  }
  size_t count = 0;
  while (layers[count] != nullptr) ++count;
  return {layers, count};
}

}  // namespace nnplay::player

#include "src/load/layers.h"

#include "schema/fields.h"
#include "src/base/message.h"
#include "src/platform/loader.h"

namespace nnplay::player {
namespace {

void check_layer_inputs(const schema::Step& step, const nnp_layer& layer) {
  const auto& reads = items(step.reads());
  bool suits = reads.size() >= layer.required_inputs &&
               reads.size() <= layer.required_inputs + layer.optional_inputs;
  for (uint32_t i = 0; suits && i < layer.required_inputs; ++i) {
    suits = reads[i]->memory() != schema::Memory::None;
  }
  if (suits) return;
  fail(NNP_INVALID_MODEL,
       "the layer {} takes other inputs than the file gives it; convert the model again with this "
       "layer",
       {layer_title(layer)});
}

}  // namespace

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

const nnp_layer* layer_for(const schema::External& operation, Layers layers) {
  return find_layer(layers, text(operation.domain()), text(operation.name()), operation.version());
}

void refuse_missing_layer(const schema::External& operation, Layers layers) {
  const char* domain = text(operation.domain());
  const char* name = text(operation.name());
  std::string versions;
  for (const nnp_layer* layer : layers) {
    if (is_named(*layer, domain, name)) append_item(versions, layer->version);
  }
  fail(NNP_MISSING_LAYER,
       "the model needs the layer {}{}{}; name its plug-in with --plugin, or pass it in the load "
       "options",
       {layer_title(domain, name, operation.version()),
        versions.empty() ? "" : ", but was given only version ", versions});
}

void check_layers(const schema::Program& program, Layers layers, bool may_be_missing) {
  for (const schema::Segment* segment : *program.segments()) {
    for (const schema::Step* step : items(segment->steps())) {
      const schema::External* operation = step->operation_as_External();
      if (operation == nullptr) continue;
      if (const nnp_layer* layer = layer_for(*operation, layers)) {
        check_layer_inputs(*step, *layer);
      } else if (!may_be_missing) {
        refuse_missing_layer(*operation, layers);
      }
    }
  }
}

}  // namespace nnplay::player

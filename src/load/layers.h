// Users' layers: where they come from, and whether a file's steps find theirs.
#pragma once

#include "schema/layer.h"
#include "schema/nnplay_generated.h"

namespace nnplay::player {

Layers open_plugin(const char* path);

/// The one that a step names, or null.
const nnp_layer* layer_for(const schema::External& operation, Layers layers);

[[noreturn]] void refuse_missing_layer(const schema::External& operation, Layers layers);

/// Throws unless each step's layer is there, or `may_be_missing`, and takes the inputs it is given.
void check_layers(const schema::Program& program, Layers layers, bool may_be_missing);

}  // namespace nnplay::player

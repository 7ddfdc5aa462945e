// Users' layers: where they come from, and which of them a file's steps call.
#pragma once

#include <span>

#include "nnplay/layer.h"

namespace nnplay::player {

using Layers = std::span<const nnp_layer* const>;

Layers open_plugin(const char* path);

}  // namespace nnplay::player

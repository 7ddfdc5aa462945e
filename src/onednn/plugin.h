// Which oneDNN plug-in this process uses.
#pragma once

#include "kernels/onednn/plugin.h"

namespace nnplay::player::onednn {

/// The one that was registered, or else the one beside libnnplay, which the first call loads. Null
/// if there is none of this player's version.
const nnp_onednn* find_plugin();

/// Null stands for none. Throws for a table of another version.
void register_plugin(const nnp_onednn* plugin);

}  // namespace nnplay::player::onednn

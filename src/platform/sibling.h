// Libraries that lie beside libnnplay.
#pragma once

namespace nnplay::player {

/// Loads the library `file` from libnnplay's own folder, for good, and finds `symbol` in it. Null
/// if either is missing, and always in a static build.
void* load_sibling(const char* file, const char* symbol);

}  // namespace nnplay::player

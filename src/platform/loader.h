// Loading libraries: the oneDNN plug-in, and users' layers.
#pragma once

namespace nnplay::player {

/// Loads the library `file` from libnnplay's own folder, for good, and finds `symbol` in it. Null
/// if either is missing, and always in a static build.
void* load_sibling(const char* file, const char* symbol);

/// A symbol of the library that the user names, which then stays loaded; null if it has none.
/// Throws if the library cannot be loaded, as in a static build.
void* load_symbol(const char* path, const char* symbol);

}  // namespace nnplay::player

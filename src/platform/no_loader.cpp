// The static library loads nothing, so that it does not depend on the system's loader.
#include "src/base/message.h"
#include "src/platform/loader.h"

namespace nnplay::player {

void* load_symbol(const char* path, const char* /*symbol*/) {
  fail(NNP_UNSUPPORTED,
       "the static libnnplay cannot load the plug-in \"{}\"; link its layers into the program, or "
       "use the shared library",
       {path});
}

void* load_sibling(const char* /*file*/, const char* /*symbol*/) { return nullptr; }

}  // namespace nnplay::player

// Compiled once for each library, so that the static one does not depend on the loader.
#include "src/platform/sibling.h"

#ifdef NNP_SHARED
#include <dlfcn.h>

#include <array>
#include <climits>
#include <string>
#endif

namespace nnplay::player {

#ifdef NNP_SHARED
namespace {

/// Absolute, or empty: code is never loaded from wherever the working directory has moved to.
std::string own_folder() {
  Dl_info self;
  if (dladdr(reinterpret_cast<void*>(&own_folder), &self) == 0) return {};
  const std::string path = self.dli_fname;
  if (path.starts_with('/')) return path.substr(0, path.rfind('/') + 1);
#ifdef __GLIBC__
  // The loader remembers what a relative path meant.
  if (void* library = dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD)) {
    std::array<char, PATH_MAX> origin{};
    const bool known = dlinfo(library, RTLD_DI_ORIGIN, origin.data()) == 0;
    dlclose(library);
    if (known) return std::string(origin.data()) + '/';
  }
#endif
  return {};
}

}  // namespace

void* load_sibling(const char* file, const char* symbol) {
  const std::string folder = own_folder();
  if (folder.empty()) return nullptr;
  void* library = dlopen((folder + file).c_str(), RTLD_NOW | RTLD_LOCAL);
  return library != nullptr ? dlsym(library, symbol) : nullptr;
}
#else
void* load_sibling(const char* /*file*/, const char* /*symbol*/) { return nullptr; }
#endif

}  // namespace nnplay::player

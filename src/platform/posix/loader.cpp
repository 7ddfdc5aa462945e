#include "src/platform/loader.h"

#include <dlfcn.h>

#include <array>
#include <climits>
#include <cstring>
#include <string>

#include "src/base/message.h"

namespace nnplay::player {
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

[[gnu::cold]] void* load_sibling(const char* file, const char* symbol) {
  const std::string folder = own_folder();
  if (folder.empty()) return nullptr;
  void* library = dlopen((folder + file).c_str(), RTLD_NOW | RTLD_LOCAL);
  return library != nullptr ? dlsym(library, symbol) : nullptr;
}

[[gnu::cold]] void* load_symbol(const char* path, const char* symbol) {
  // Without a slash, the loader would search its own folders.
  const std::string file = std::strchr(path, '/') != nullptr ? path : std::string("./") + path;
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    fail(NNP_IO_ERROR, "cannot load the plug-in \"{}\": {}", {path, dlerror()});
  void* address = dlsym(library, symbol);
  if (address == nullptr) dlclose(library);
  return address;
}

}  // namespace nnplay::player

#include "src/platform/loader.h"

#include "src/base/message.h"
#include "src/platform/windows/win32.h"

namespace nnplay::player {
namespace {

/// While it lives, a library that cannot be loaded is an error, and not a dialog box.
class NoDialogs {
 public:
  NoDialogs() { SetThreadErrorMode(SEM_FAILCRITICALERRORS, &saved_); }
  NoDialogs(const NoDialogs&) = delete;
  ~NoDialogs() { SetThreadErrorMode(saved_, nullptr); }

 private:
  DWORD saved_ = 0;
};

}  // namespace

// The only one is the oneDNN plug-in, which is not built for Windows.
void* load_sibling(const char* /*file*/, const char* /*symbol*/) { return nullptr; }

void* load_symbol(const char* path, const char* symbol) {
  const NoDialogs quiet;
  // An absolute path is not searched for. The DLLs that the plug-in needs may lie beside it, but
  // are never taken from the working directory.
  constexpr DWORD kSearch = LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS;
  const std::wstring file = system_path(path);
  HMODULE library = file.empty() ? nullptr : LoadLibraryExW(file.c_str(), nullptr, kSearch);
  if (library == nullptr) {
    const std::string reason = last_error_text();
    fail(NNP_IO_ERROR, "cannot load the plug-in \"{}\": {}", {path, reason});
  }
  void* address = reinterpret_cast<void*>(GetProcAddress(library, symbol));
  if (address == nullptr) FreeLibrary(library);
  return address;
}

}  // namespace nnplay::player

// Windows' API, and the way between its strings and our UTF-8.
#pragma once

#define WIN32_LEAN_AND_MEAN
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>

#include <string>

namespace nnplay::player {

/// `path` made absolute, in a form that may be longer than MAX_PATH. If it is not UTF-8 or not a
/// path, the result is empty and last_error_text() says why.
std::wstring system_path(const char* path);

/// Why this thread's last call to Windows failed.
std::string last_error_text();

}  // namespace nnplay::player

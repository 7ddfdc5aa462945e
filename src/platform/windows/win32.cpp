#include "src/platform/windows/win32.h"

#include <array>
#include <string_view>
#include <system_error>

#include "src/base/message.h"

namespace nnplay::player {
namespace {

std::wstring from_utf8(const char* text) {
  const int size = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, nullptr, 0);
  if (size == 0) return {};
  std::wstring wide(size - 1, 0);
  MultiByteToWideChar(CP_UTF8, 0, text, -1, wide.data(), size);
  return wide;
}

std::string to_utf8(std::wstring_view wide) {
  const auto convert = [&](char* to, int size) {
    return WideCharToMultiByte(CP_UTF8, 0, wide.data(), static_cast<int>(wide.size()), to, size,
                               nullptr, nullptr);
  };
  std::string text(convert(nullptr, 0), 0);
  convert(text.data(), static_cast<int>(text.size()));
  return text;
}

}  // namespace

std::wstring system_path(const char* path) {
  SetLastError(ERROR_PATH_NOT_FOUND);  // for the empty path
  const std::wstring given = from_utf8(path);
  if (given.empty()) return {};

  // The size that it asks for may be out of date, if another thread changes the working directory.
  std::wstring full;
  DWORD size = MAX_PATH;
  while (size > full.size()) {
    full.resize(size);
    size = GetFullPathNameW(given.c_str(), size, full.data(), nullptr);
  }
  full.resize(size);

  if (size < MAX_PATH || full.starts_with(LR"(\\?\)") || full.starts_with(LR"(\\.\)")) return full;
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

std::string last_error_text() {
  const DWORD code = GetLastError();
  if (code == ERROR_NO_UNICODE_TRANSLATION) return "the path is not UTF-8";
  if (code == ERROR_FILE_NOT_FOUND || code == ERROR_PATH_NOT_FOUND) {
    return std::make_error_code(std::errc::no_such_file_or_directory).message();
  }
  // The standard library's text would be in the system's code page.
  std::array<wchar_t, 512> buffer;
  const DWORD size = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS,
                                    nullptr, code, 0, buffer.data(), buffer.size(), nullptr);
  const std::string text = to_utf8({buffer.data(), size});
  return formatted("{} (Windows error {})",
                   {text.substr(0, text.find_last_not_of(". \r\n") + 1), uint64_t{code}});
}

}  // namespace nnplay::player

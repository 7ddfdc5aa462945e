#include "src/platform/open_file.h"

#include <algorithm>

#include "src/platform/windows/win32.h"

namespace nnplay::player {

OpenFile::OpenFile(const char* path) : path_(path) {
  const std::wstring name = system_path(path);
  if (name.empty()) fail_because(last_error_text());
  // The flag opens a folder too, which would otherwise fail as "access denied".
  handle_ = CreateFileW(name.c_str(), GENERIC_READ,
                        FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                        OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  if (handle_ == INVALID_HANDLE_VALUE) fail_because(last_error_text());
}

OpenFile::~OpenFile() { CloseHandle(handle_); }

size_t OpenFile::size() const {
  if (GetFileType(handle_) != FILE_TYPE_DISK) fail_because(kIsSpecial);
  BY_HANDLE_FILE_INFORMATION status = {};
  if (!GetFileInformationByHandle(handle_, &status)) fail_because(last_error_text());
  if (status.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) fail_because(kIsFolder);
  return uint64_t{status.nFileSizeHigh} << 32 | status.nFileSizeLow;
}

size_t OpenFile::read_some(std::span<std::byte> to) const {
  // A count has 32 bits, and network drives refuse large ones.
  constexpr size_t kLargestRead = size_t{16} << 20;
  DWORD count = 0;
  if (!ReadFile(handle_, to.data(), std::min(to.size(), kLargestRead), &count, nullptr)) {
    fail_because(last_error_text());
  }
  return count;
}

const std::byte* OpenFile::map(size_t size) const {
  HANDLE section = CreateFileMappingW(handle_, nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (section == nullptr) return nullptr;
  const void* view = MapViewOfFile(section, FILE_MAP_READ, 0, 0, size);
  CloseHandle(section);  // the view keeps it alive
  return static_cast<const std::byte*>(view);
}

void OpenFile::unmap(std::span<const std::byte> mapping) { UnmapViewOfFile(mapping.data()); }

}  // namespace nnplay::player

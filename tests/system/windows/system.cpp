#include "tests/system/system.h"

#include <fcntl.h>
#include <io.h>
#include <malloc.h>
#include <windows.h>

#include <bit>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

namespace nnplay::test {

GuardedBytes::GuardedBytes(size_t size) {
  constexpr size_t kPage = 4096;
  const size_t usable = (size + kPage - 1) / kPage * kPage;
  page_bytes_ = usable + kPage;
  pages_ = static_cast<char*>(VirtualAlloc(nullptr, page_bytes_, MEM_RESERVE, PAGE_NOACCESS));
  if (usable > 0) VirtualAlloc(pages_, usable, MEM_COMMIT, PAGE_READWRITE);
  data_ = pages_ + usable - size;
}

GuardedBytes::~GuardedBytes() { VirtualFree(pages_, 0, MEM_RELEASE); }

void* aligned_malloc(size_t size, size_t alignment) { return _aligned_malloc(size, alignment); }

void aligned_free(void* memory) { _aligned_free(memory); }

void set_environment(const char* name, const char* value) { _putenv_s(name, value); }

// Here std::clock gives the time on the wall.
std::chrono::microseconds cpu_time() {
  FILETIME created, ended, kernel, user;  // in tenths of a microsecond
  GetProcessTimes(GetCurrentProcess(), &created, &ended, &kernel, &user);
  return std::chrono::microseconds((std::bit_cast<int64_t>(kernel) + std::bit_cast<int64_t>(user)) /
                                   10);
}

void use_binary_streams() {
  for (std::FILE* stream : {stdin, stdout}) _setmode(_fileno(stream), _O_BINARY);
}

}  // namespace nnplay::test

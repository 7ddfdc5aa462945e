#include "tests/system/system.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <ctime>

namespace nnplay::test {

GuardedBytes::GuardedBytes(size_t size) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t usable = (size + page - 1) / page * page;
  page_bytes_ = usable + page;
  pages_ = static_cast<char*>(
      mmap(nullptr, page_bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages_ + usable, page, PROT_NONE);
  data_ = pages_ + usable - size;
}

GuardedBytes::~GuardedBytes() { munmap(pages_, page_bytes_); }

void* aligned_malloc(size_t size, size_t alignment) {
  void* memory = nullptr;
  return posix_memalign(&memory, alignment, size) == 0 ? memory : nullptr;
}

void aligned_free(void* memory) { std::free(memory); }

void set_environment(const char* name, const char* value) { setenv(name, value, 1); }

std::chrono::microseconds cpu_time() {
  static_assert(CLOCKS_PER_SEC == 1'000'000);
  return std::chrono::microseconds(std::clock());
}

void use_binary_streams() {}

}  // namespace nnplay::test

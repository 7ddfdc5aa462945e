#include "src/platform/pages.h"

#include "src/platform/windows/win32.h"

namespace nnplay::player {

// Large pages need a privilege that few processes have.
std::byte* map_pages(size_t size) {
  return static_cast<std::byte*>(
      VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
}

void unmap_pages(std::byte* memory, size_t /*size*/) { VirtualFree(memory, 0, MEM_RELEASE); }

void populate(std::span<const std::byte> bytes) {
  WIN32_MEMORY_RANGE_ENTRY range = {const_cast<std::byte*>(bytes.data()), bytes.size()};
  PrefetchVirtualMemory(GetCurrentProcess(), 1, &range, 0);
}

void populate_for_writing(std::span<std::byte> /*pages*/) {}

void avoid_huge_pages(std::span<std::byte> /*pages*/) {}

}  // namespace nnplay::player

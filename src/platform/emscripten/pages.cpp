// WebAssembly has one flat memory, with no pages to ask for or advise on.
#include "src/platform/pages.h"

#include <cstdlib>

#include "schema/file_header.h"

namespace nnplay::player {

std::byte* map_pages(size_t size) {
  void* memory = nullptr;
  return posix_memalign(&memory, kAlignment, size) == 0 ? static_cast<std::byte*>(memory) : nullptr;
}

void unmap_pages(std::byte* memory, size_t /*size*/) { std::free(memory); }

void populate(std::span<const std::byte> /*bytes*/) {}

void populate_for_writing(std::span<std::byte> /*pages*/) {}

void avoid_huge_pages(std::span<std::byte> /*pages*/) {}

}  // namespace nnplay::player

#include "src/platform/pages.h"

#include <sys/mman.h>
#include <unistd.h>

namespace nnplay::player {
namespace {

size_t round_to_huge_pages(size_t size) { return (size + kHugePage - 1) / kHugePage * kHugePage; }

}  // namespace

std::byte* map_pages(size_t size) {
  // Map a huge page too many, and cut both ends to a boundary.
  const size_t length = round_to_huge_pages(size);
  void* mapping =
      mmap(nullptr, length + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const size_t before = -reinterpret_cast<uintptr_t>(mapping) % kHugePage;
  std::byte* memory = static_cast<std::byte*>(mapping) + before;
  if (before > 0) munmap(mapping, before);
  munmap(memory + length, kHugePage - before);
#ifdef MADV_HUGEPAGE
  madvise(memory, length, MADV_HUGEPAGE);
#endif
  return memory;
}

void unmap_pages(std::byte* memory, size_t size) { munmap(memory, round_to_huge_pages(size)); }

void populate(std::span<const std::byte> bytes) {
  const size_t before = reinterpret_cast<uintptr_t>(bytes.data()) % sysconf(_SC_PAGESIZE);
  void* start = const_cast<std::byte*>(bytes.data() - before);
#ifdef MADV_POPULATE_READ
  if (madvise(start, before + bytes.size(), MADV_POPULATE_READ) == 0) return;
#endif
  madvise(start, before + bytes.size(), MADV_WILLNEED);  // older systems can at least read ahead
}

void populate_for_writing([[maybe_unused]] std::span<std::byte> pages) {
#ifdef MADV_POPULATE_WRITE
  madvise(pages.data(), pages.size(), MADV_POPULATE_WRITE);
#endif
}

void avoid_huge_pages([[maybe_unused]] std::span<std::byte> pages) {
#ifdef MADV_NOHUGEPAGE
  madvise(pages.data(), pages.size(), MADV_NOHUGEPAGE);
#endif
}

}  // namespace nnplay::player

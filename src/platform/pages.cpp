#include "src/platform/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <new>

#include "schema/file_header.h"

namespace nnplay::player {
namespace {

constexpr size_t kSmallestPage = 4096;
constexpr size_t kHugePage = size_t{2} << 20;
/// From here on, clearing one huge page costs less than the faults of the small ones.
constexpr size_t kSmallestMapping = kHugePage / 2;

size_t round_to_huge_pages(size_t size) { return (size + kHugePage - 1) / kHugePage * kHugePage; }

/// Visits at least one byte of every page.
template <class Byte, class Visit>
void for_each_page(std::span<Byte> bytes, const Visit& visit) {
  for (size_t at = 0; at < bytes.size(); at += kSmallestPage) visit(bytes[at]);
  if (!bytes.empty()) visit(bytes.back());
}

}  // namespace

std::byte* allocate_aligned(uint64_t size) {
  if (size > SIZE_MAX / 2) return nullptr;
  if (size < kSmallestMapping) {
    return static_cast<std::byte*>(operator new(size, std::align_val_t{kAlignment}, std::nothrow));
  }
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

void free_aligned(std::byte* memory, uint64_t size) {
  if (size < kSmallestMapping) {
    operator delete(memory, std::align_val_t{kAlignment});
  } else {
    munmap(memory, round_to_huge_pages(size));
  }
}

void populate(std::span<const std::byte> bytes) {
  const size_t before = reinterpret_cast<uintptr_t>(bytes.data()) % sysconf(_SC_PAGESIZE);
  void* start = const_cast<std::byte*>(bytes.data() - before);
#ifdef MADV_POPULATE_READ
  if (madvise(start, before + bytes.size(), MADV_POPULATE_READ) == 0) return;
#endif
  madvise(start, before + bytes.size(), MADV_WILLNEED);  // older systems can at least read ahead
}

void touch_for_reading(std::span<const std::byte> bytes) {
  for_each_page(bytes, [](const volatile std::byte& byte) -> std::byte { return byte; });
}

void touch_for_writing(std::span<std::byte> bytes) {
  for_each_page(bytes, [](volatile std::byte& byte) {
    const std::byte value = byte;
    byte = value;
  });
}

}  // namespace nnplay::player

#include "src/platform/pages.h"

#include <new>

#include "schema/file_header.h"

namespace nnplay::player {
namespace {

constexpr size_t kSmallestPage = 4096;
/// From here on, clearing one huge page of 2 MiB costs less than the faults of the small ones.
constexpr size_t kSmallestMapping = size_t{1} << 20;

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
  return map_pages(size);
}

void free_aligned(std::byte* memory, uint64_t size) {
  if (size < kSmallestMapping) {
    operator delete(memory, std::align_val_t{kAlignment});
  } else {
    unmap_pages(memory, size);
  }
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

#include "src/platform/pages.h"

#include <algorithm>
#include <chrono>
#include <new>

#include "schema/file_header.h"

namespace nnplay::player {
namespace {

constexpr size_t kSmallestPage = 4096;
/// From here on, clearing one huge page of 2 MiB costs less than the faults of the small ones.
constexpr size_t kSmallestMapping = size_t{1} << 20;

/// A huge page that is at hand takes 0.1 ms, and as many small ones 0.6 ms.
constexpr std::chrono::microseconds kSlowHugePage{1200};
/// A single one may only seem slow, because the thread was preempted.
constexpr int kSlowPagesToGiveUp = 2;

/// Visits at least one byte of every page.
template <class Byte, class Visit>
void for_each_page(std::span<Byte> bytes, const Visit& visit) {
  for (size_t at = 0; at < bytes.size(); at += kSmallestPage) visit(bytes[at]);
  if (!bytes.empty()) visit(bytes.back());
}

}  // namespace

std::byte* allocate_aligned(uint64_t size, Pages pages) {
  if (size > SIZE_MAX / 2) return nullptr;
  if (size < kSmallestMapping) {
    return static_cast<std::byte*>(operator new(size, std::align_val_t{kAlignment}, std::nothrow));
  }
  std::byte* memory = map_pages(size);
  if (memory != nullptr && pages == Pages::Small)
    avoid_huge_pages({memory, static_cast<size_t>(size)});
  return memory;
}

void free_aligned(std::byte* memory, uint64_t size) {
  if (size < kSmallestMapping) {
    operator delete(memory, std::align_val_t{kAlignment});
  } else {
    unmap_pages(memory, size);
  }
}

Prefaulter::Prefaulter(std::span<std::byte> memory)
    : memory_(memory), reached_(memory.size() < kSmallestMapping ? memory.size() : 0) {}

void Prefaulter::reach(size_t end) {
  while (reached_ < end) {
    const size_t count = std::min(kHugePage, memory_.size() - reached_);
    const auto start = std::chrono::steady_clock::now();
    populate_for_writing(memory_.subspan(reached_, count));
    const bool slow = std::chrono::steady_clock::now() - start > kSlowHugePage;
    reached_ += count;
    slow_in_a_row_ = slow ? slow_in_a_row_ + 1 : 0;
    if (slow_in_a_row_ == kSlowPagesToGiveUp) {
      pages_ = Pages::Small;
      avoid_huge_pages(memory_.subspan(reached_));
    }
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

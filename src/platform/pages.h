// Memory from the operating system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace nnplay::player {

inline constexpr size_t kHugePage = size_t{2} << 20;

/// Whole pages: huge ones, where any process may have them. Null if there are none.
std::byte* map_pages(size_t size);
void unmap_pages(std::byte* memory, size_t size);

enum class Pages { Huge, Small };

/// Memory on a cache line, and on pages of its own if it is large. Null if there is none.
std::byte* allocate_aligned(uint64_t size, Pages pages = Pages::Huge);
void free_aligned(std::byte* memory, uint64_t size);

/// Asks for the pages of a mapped file in one call, which is cheaper than a fault for each.
void populate(std::span<const std::byte> bytes);

/// Hints on a part of what `map_pages` gave, which starts on a multiple of kHugePage: to fault it
/// in with one call, and to give it small pages.
void populate_for_writing(std::span<std::byte> pages);
void avoid_huge_pages(std::span<std::byte> pages);

/// Faults in fresh memory of `allocate_aligned`, just ahead of a writer that fills it in order.
///
/// Huge pages make that three times as fast, if the system has them at hand. Where it must compact
/// memory for each, or get it back from a hypervisor, they make it five times slower. So this times
/// them, and gives them up if they are slow.
class Prefaulter {
 public:
  explicit Prefaulter(std::span<std::byte> memory);

  /// To be called before the bytes below `end` are written.
  void reach(size_t end);
  /// Small, once it has given up.
  Pages pages() const { return pages_; }

 private:
  std::span<std::byte> memory_;
  size_t reached_;
  int slow_in_a_row_ = 0;
  Pages pages_ = Pages::Huge;
};

/// Takes the page faults that reading, or writing, would otherwise take later. The data is kept.
void touch_for_reading(std::span<const std::byte> bytes);
void touch_for_writing(std::span<std::byte> bytes);

}  // namespace nnplay::player

// Memory from the operating system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace nnplay::player {

/// Whole pages: huge ones, where any process may have them. Null if there are none.
std::byte* map_pages(size_t size);
void unmap_pages(std::byte* memory, size_t size);

/// Memory on a cache line, and on pages of its own if it is large. Null if there is none.
std::byte* allocate_aligned(uint64_t size);
void free_aligned(std::byte* memory, uint64_t size);

/// Asks for the pages of a mapped file in one call, which is cheaper than a fault for each.
void populate(std::span<const std::byte> bytes);

/// Takes the page faults that reading, or writing, would otherwise take later. The data is kept.
void touch_for_reading(std::span<const std::byte> bytes);
void touch_for_writing(std::span<std::byte> bytes);

}  // namespace nnplay::player

// Allocators, and the descriptions of memory. All of it is the CPU's.
#pragma once

#include <span>
#include <string>

#include "ort_api/api.h"

struct OrtMemoryInfo {
  std::string name = "Cpu";
  OrtAllocatorType allocator_type = OrtDeviceAllocator;
  int id = 0;
  OrtMemType type = OrtMemTypeDefault;

  bool operator==(const OrtMemoryInfo&) const = default;
};

namespace nnplay::ort {

const OrtMemoryInfo* cpu_memory();

/// Whether it is one of ours, whose memory any other would serve for.
bool is_own(const OrtAllocator* allocator);

/// Memory that the client frees with this allocator. Throws if there is none.
void* allocate(OrtAllocator* allocator, size_t size);
char* allocate_text(OrtAllocator* allocator, std::string_view text);

/// Null for no values.
template <class T>
T* allocate_copy(OrtAllocator* allocator, std::span<const T> values) {
  if (values.empty()) return nullptr;
  auto* copy = static_cast<T*>(allocate(allocator, values.size_bytes()));
  std::copy(values.begin(), values.end(), copy);
  return copy;
}

}  // namespace nnplay::ort

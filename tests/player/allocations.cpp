#include "tests/player/allocations.h"

#include <algorithm>
#include <atomic>
#include <new>

#include "tests/system/system.h"

namespace nnplay::test {
namespace {

std::atomic<int64_t> asked_for = 0;
std::atomic<int64_t> not_freed = 0;
std::atomic<int64_t> bytes_given = 0;
std::atomic<int64_t> shortage_begin = 0;
std::atomic<int64_t> shortage_end = 0;

}  // namespace

int64_t allocation_count() { return asked_for; }
int64_t live_allocations() { return not_freed; }
int64_t allocated_bytes() { return bytes_given; }

void* counted_allocate(size_t size, size_t alignment) noexcept {
  const int64_t number = asked_for++;
  if (shortage_begin <= number && number < shortage_end) return nullptr;
  void* memory = aligned_malloc(size, std::max(alignment, alignof(std::max_align_t)));
  if (memory == nullptr) return nullptr;
  ++not_freed;
  bytes_given += static_cast<int64_t>(size);
  return memory;
}

void counted_free(void* memory) noexcept {
  if (memory != nullptr) --not_freed;
  aligned_free(memory);
}

Shortage::Shortage(int64_t granted, int64_t refused) : first_refused_(asked_for + granted) {
  shortage_begin = first_refused_;
  shortage_end = first_refused_ + refused;
}

Shortage::~Shortage() { shortage_end = 0; }

}  // namespace nnplay::test

using nnplay::test::counted_allocate;
using nnplay::test::counted_free;

void* operator new(size_t size, std::align_val_t to, const std::nothrow_t&) noexcept {
  return counted_allocate(size, static_cast<size_t>(to));
}
void* operator new(size_t size, std::align_val_t to) {
  void* memory = operator new(size, to, std::nothrow);
  return memory != nullptr ? memory : throw std::bad_alloc();
}
void* operator new(size_t size, const std::nothrow_t&) noexcept {
  return counted_allocate(size, 1);
}
void* operator new(size_t size) { return operator new(size, std::align_val_t{1}); }
void operator delete(void* memory) noexcept { counted_free(memory); }
void operator delete(void* memory, size_t) noexcept { counted_free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { counted_free(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { counted_free(memory); }

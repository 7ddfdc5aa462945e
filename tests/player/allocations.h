// A program that links allocations.cpp allocates through it, so that tests can count allocations
// and make them fail.
#pragma once

#include <cstddef>
#include <cstdint>

namespace nnplay::test {

/// How many have been asked for, and how many are not yet freed.
int64_t allocation_count();
int64_t live_allocations();
/// The sum of all their sizes.
int64_t allocated_bytes();

/// What `operator new` and `operator delete` call. Null on failure.
void* counted_allocate(size_t size, size_t alignment) noexcept;
void counted_free(void* memory) noexcept;

/// While it lives, `granted` allocations succeed, and then `refused` fail.
class Shortage {
 public:
  static constexpr int64_t kLasting = INT32_MAX;

  Shortage(int64_t granted, int64_t refused);
  Shortage(const Shortage&) = delete;
  ~Shortage();

  /// Whether one has failed.
  bool was_felt() const { return allocation_count() > first_refused_; }

 private:
  int64_t first_refused_;
};

}  // namespace nnplay::test

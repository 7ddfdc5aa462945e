// What the tests need of the operating system, and standard C++ does not give on all of them.
#pragma once

#include <chrono>
#include <cstddef>

namespace nnplay::test {

/// `size` bytes that end where an inaccessible page begins.
class GuardedBytes {
 public:
  explicit GuardedBytes(size_t size);
  GuardedBytes(const GuardedBytes&) = delete;
  GuardedBytes& operator=(const GuardedBytes&) = delete;
  ~GuardedBytes();

  void* data() const { return data_; }

 private:
  char* pages_;
  size_t page_bytes_;
  void* data_;
};

/// Null on failure. It does not call `operator new`.
void* aligned_malloc(size_t size, size_t alignment);
void aligned_free(void* memory);

void set_environment(const char* name, const char* value);

/// What all the threads of this process have used.
std::chrono::microseconds cpu_time();

/// Makes standard input and output pass every byte as it is.
void use_binary_streams();

}  // namespace nnplay::test

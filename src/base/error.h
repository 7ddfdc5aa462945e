// Failures inside the player. They are thrown, and the C API turns them into `nnp_error`.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "nnplay/nnplay.h"

namespace nnplay::player {

struct Error : std::runtime_error {
  Error(nnp_code code, const std::string& message, uint64_t bytes_needed = 0)
      : std::runtime_error(message), code(code), bytes_needed(bytes_needed) {}

  nnp_code code;
  uint64_t bytes_needed;
};

/// Throws NNP_INVALID_MODEL, saying which `rule` of the format the file breaks.
[[noreturn]] void reject_model(const char* rule);

/// For what holds in every file that the converter writes.
inline void require(bool holds, const char* rule) {
  if (!holds) [[unlikely]] {
    reject_model(rule);
  }
}

/// Arithmetic on sizes that come from the file or from the caller's shapes.
inline int64_t checked_add(int64_t x, int64_t y) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(x, y, &sum), "sizes must fit in 64 bits");
  return sum;
}

inline int64_t checked_mul(int64_t x, int64_t y) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(x, y, &product), "sizes must fit in 64 bits");
  return product;
}

}  // namespace nnplay::player

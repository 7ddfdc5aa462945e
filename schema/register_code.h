// What register code computes, for the player and for every tool that follows a program's sizes.
#pragma once

#include <algorithm>
#include <cstdint>

#include "schema/nnplay_generated.h"

namespace nnplay {

/// One instruction's result. One that does not fit in 64 bits sets `overflowed` and saturates, so
/// that a check on it still sees which way it went.
inline int64_t result_of(schema::RegisterOp op, int64_t x, int64_t y, bool& overflowed) {
  const auto saturate = [&](bool negative) {
    overflowed = true;
    return negative ? INT64_MIN : INT64_MAX;
  };
  int64_t result = 0;
  switch (op) {
    using enum schema::RegisterOp;
    case Add: return __builtin_add_overflow(x, y, &result) ? saturate(x < 0) : result;
    case Mul: return __builtin_mul_overflow(x, y, &result) ? saturate((x < 0) != (y < 0)) : result;
    case Div:
      if (y == 0) return 0;
      if (x == INT64_MIN && y == -1) return saturate(false);
      return x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
    case Min: return std::min(x, y);
    case Max: return std::max(x, y);
    case Less: return x < y ? 1 : 0;
    case Equal: return x == y ? 1 : 0;
  }
  return result;
}

}  // namespace nnplay

// The vector type of the instruction set being compiled, and what xsimd lacks for it.
//
// Sources in simd/ are built once per set, inside `namespace nnplay::NNP_ISA`, and assume nothing
// about the width. What needs a special instruction is declared by the set's own primitives.h.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

#include <xsimd/xsimd.hpp>

#if defined(__AVX2__)
#include "kernels/avx2/primitives.h"
#elif defined(__aarch64__)
#include "kernels/neon/primitives.h"
#endif

namespace nnplay::NNP_ISA {

inline constexpr int kLanes = Vector::size;

inline Vector load(const float* from) { return Vector::load_unaligned(from); }
inline void store(float* to, Vector value) { value.store_unaligned(to); }

/// Every lane gets the four bytes at `from`, whatever their type.
inline Vector broadcast(const void* from) {
  float value = 0;
  std::memcpy(&value, from, sizeof value);
  return Vector::broadcast(value);
}

// Not xsimd::bitwise_cast, whose template argument differs between versions.
inline Integers bits_of(Vector x) { return std::bit_cast<Integers>(x); }
inline Vector from_bits(Integers x) { return std::bit_cast<Vector>(x); }

}  // namespace nnplay::NNP_ISA

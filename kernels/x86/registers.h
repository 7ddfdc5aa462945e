// What the tiles of AVX2 and AVX-512 share: a register's type, and how panels are read into one.
#pragma once

#include <algorithm>
#include <bit>
#include <cstring>

#include "kernels/simd/vector.h"

/// The intrinsic of this name for a whole register.
#if defined(__AVX512F__)
#define NNP_MM(name) _mm512_##name
#else
#define NNP_MM(name) _mm256_##name
#endif

namespace nnplay::NNP_ISA {

using Floats = Vector::register_type;
using Register = Integers::register_type;

/// A register's worth of memory, of any type and alignment, as an operand of assembly.
inline const auto& vector_at(const void* from) {
  struct [[gnu::may_alias]] Memory {
    char bytes[sizeof(Register)];
  };
  return *static_cast<const Memory*>(from);
}

/// `value` in the lanes that a half panel fills. The others are undefined.
inline Vector in_half_panel(float value) {
#if defined(__AVX512F__)
  return _mm512_castps256_ps512(_mm256_set1_ps(value));
#else
  return value;
#endif
}

// These are in assembly, which keeps their order and leaves in memory what should stay there. Left
// to themselves, compilers hold too much in registers, and spill the sums. An operand whose half is
// named, with %t, must be among the first 16 registers ("x"): Clang 19 misnames the others.

/// `kColumns` lanes of a panel. A half panel fills only half of a register of AVX-512.
template <class Value, int kColumns = kLanes>
Value fetch(const void* from) {
  Value value;
#if NNP_ASSEMBLY
  if constexpr (kColumns < kLanes) {
    asm volatile("vmovups %1, %t0" : "=x"(value) : "m"(*static_cast<const __m256i_u*>(from)));
  } else {
    asm volatile("vmovups %1, %0" : "=v"(value) : "m"(vector_at(from)));
  }
#else
  value = Value();
  std::memcpy(&value, from, std::min<int>(kColumns, kLanes) * sizeof(float));
#endif
  return value;
}

/// The four bytes at `from`, in every lane.
template <class Value>
Value broadcast(const void* from) {
#if NNP_ASSEMBLY
  Value value;
  asm volatile("vbroadcastss %1, %0" : "=v"(value) : "m"(*static_cast<const char(*)[4]>(from)));
  return value;
#else
  int32_t bits;
  std::memcpy(&bits, from, sizeof bits);
  return std::bit_cast<Value>(NNP_MM(set1_epi32)(bits));
#endif
}

}  // namespace nnplay::NNP_ISA

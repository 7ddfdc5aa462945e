// The vector type of the instruction set being compiled, and what xsimd lacks for it.
//
// Sources in simd/ are built once per set, inside `namespace nnplay::NNP_ISA`, and assume nothing
// about the width. What needs a special instruction is declared by the set's own isa.h.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

#include <xsimd/xsimd.hpp>

#include "kernels/assembly.h"
#include "kernels/kernels.h"
#include "schema/panels.h"

#if defined(__AVX512F__)
#include "kernels/avx512/isa.h"
#elif defined(__AVX2__)
#include "kernels/avx2/isa.h"
#elif defined(__aarch64__)
#include "kernels/neon/isa.h"
#elif defined(__wasm_simd128__)
#include "kernels/simd128/isa.h"
#endif

namespace nnplay::NNP_ISA {

inline constexpr int kLanes = Vector::size;
/// Whether a vector is wider than half a panel, and so than the padding of any row.
inline constexpr bool kWideVectors = kLanes > NNP_HALF_PANEL_WIDTH;

/// Takes the jobs that would not fill this set's vectors.
#if defined(__AVX512F__)
inline constexpr const nnp_kernels& kFallbackSet = nnp_kernels_avx2;
#else
inline constexpr const nnp_kernels& kFallbackSet = nnp_kernels_portable;
#endif

#if !defined(__wasm_simd128__)
/// These never round the product, for where most of its digits cancel. A set that has no fused
/// multiply-add defines its own.
inline Vector exact_fma(Vector x, Vector y, Vector z) { return fma(x, y, z); }
inline Vector exact_fnma(Vector x, Vector y, Vector z) { return fnma(x, y, z); }
inline Doubles exact_fma(Doubles x, Doubles y, Doubles z) { return fma(x, y, z); }
#endif

constexpr int vectors_in(int columns) { return (columns + kLanes - 1) / kLanes; }

inline Vector load(const float* from) { return Vector::load_unaligned(from); }
inline void store(float* to, Vector value) { value.store_unaligned(to); }

/// A vector of a row that has `count` more columns, and is padded to nnp_padded_columns.
inline Vector load_padded(const float* from, int64_t count) {
  return kWideVectors && count < kLanes ? load_first(from, count) : load(from);
}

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

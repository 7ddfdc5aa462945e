// What differs between processors: the kernel sets that they run, and their floating-point mode.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#elif !defined(__aarch64__)
#include <cfenv>
#endif

#include "kernels/kernels.h"

namespace nnplay::player {

/// The set called `name`; without a name, the one in NNPLAY_ISA, or else this CPU's best.
const nnp_kernels& choose_kernels(const char* name);

#if defined(__x86_64__) && defined(__MINGW32__)
/// MinGW's mathematical functions compute on the x87, which has a mode of its own. Its precision
/// even differs between a program's first thread and the others.
class X87Mode {
 public:
  X87Mode() { asm volatile("fnstenv %0\n fldcw %1" : "=m"(saved_) : "m"(kDefault) : "memory"); }
  X87Mode(const X87Mode&) = delete;
  ~X87Mode() { asm volatile("fldenv %0" : : "m"(saved_) : "memory"); }

 private:
  /// Full precision, rounding to nearest, and no traps.
  static constexpr uint16_t kDefault = 0x37f;
  uint32_t saved_[7];
};
#endif

/// While it lives, this thread flushes denormals, rounds to nearest and traps on nothing. Then the
/// caller's mode and exception flags are back.
class FloatMode {
 public:
  FloatMode(const FloatMode&) = delete;

#if defined(__x86_64__)
  // Leaving the flags as they are spares the CPU a slow change of state.
  FloatMode() { _mm_setcsr((saved_ & kFlags) | kFlushToZero | kMaskAll | kDenormalsAreZero); }
  ~FloatMode() { _mm_setcsr(saved_); }

 private:
  static constexpr uint32_t kFlags = 0x3f, kDenormalsAreZero = 0x40, kMaskAll = 0x1f80,
                            kFlushToZero = 0x8000;
  uint32_t saved_ = _mm_getcsr();
#ifdef __MINGW32__
  X87Mode x87_;
#endif
#elif defined(__aarch64__)
  FloatMode() {
    asm volatile("mrs %0, fpcr\n mrs %1, fpsr" : "=r"(control_), "=r"(flags_));
    asm volatile("msr fpcr, %0" : : "r"(kFlushToZero) : "memory");
  }
  ~FloatMode() {
    asm volatile("msr fpcr, %0\n msr fpsr, %1" : : "r"(control_), "r"(flags_) : "memory");
  }

 private:
  static constexpr uint64_t kFlushToZero = 1 << 24;
  uint64_t control_;
  uint64_t flags_;
#else
  // Standard C has no way to flush denormals.
  FloatMode() {
    std::feholdexcept(&saved_);
    std::fesetround(FE_TONEAREST);
  }
  ~FloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
#endif
};

/// One turn of a spin, which leaves the core's other hardware thread room.
inline void relax() {
#if defined(__x86_64__)
  _mm_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace nnplay::player

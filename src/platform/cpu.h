// What differs between processors: the kernel sets that they run, and their floating-point mode.
#pragma once

#include <cfenv>
#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#elif defined(__aarch64__)
#include <arm_acle.h>
#endif

#include "kernels/assembly.h"
#include "kernels/kernels.h"

namespace nnplay::player {

/// The set called `name`; without a name, the one in NNPLAY_ISA, or else this CPU's best.
const nnp_kernels& choose_kernels(const char* name);

#if defined(__x86_64__) && defined(__MINGW32__)
/// MinGW's mathematical functions compute on the x87, which has a mode of its own. Its precision
/// even differs between a program's first thread and the others.
class X87Mode {
 public:
  X87Mode(const X87Mode&) = delete;
#if NNP_ASSEMBLY
  X87Mode() { asm volatile("fnstenv %0\n fldcw %1" : "=m"(saved_) : "m"(kDefault) : "memory"); }
  ~X87Mode() { asm volatile("fldenv %0" : : "m"(saved_) : "memory"); }

 private:
  /// Full precision, rounding to nearest, and no traps.
  static constexpr uint16_t kDefault = 0x37f;
  uint32_t saved_[7];
#else
  X87Mode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_PC64_ENV);
  }
  ~X87Mode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
#endif
};
#endif

// AArch64's registers of floating-point control and status.
#if defined(__aarch64__) && NNP_ASSEMBLY
inline uint64_t fpcr() {
  uint64_t bits = 0;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
inline uint64_t fpsr() {
  uint64_t bits = 0;
  asm volatile("mrs %0, fpsr" : "=r"(bits));
  return bits;
}
inline void set_fpcr(uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits) : "memory"); }
inline void set_fpsr(uint64_t bits) { asm volatile("msr fpsr, %0" : : "r"(bits) : "memory"); }
#elif defined(__aarch64__) && defined(__GNUC__) && !defined(__clang__)  // ACLE's came with GCC 14
inline uint64_t fpcr() { return __builtin_aarch64_get_fpcr64(); }
inline uint64_t fpsr() { return __builtin_aarch64_get_fpsr64(); }
inline void set_fpcr(uint64_t bits) { __builtin_aarch64_set_fpcr64(bits); }
inline void set_fpsr(uint64_t bits) { __builtin_aarch64_set_fpsr64(bits); }
#elif defined(__aarch64__)
inline uint64_t fpcr() { return __arm_rsr64("fpcr"); }
inline uint64_t fpsr() { return __arm_rsr64("fpsr"); }
inline void set_fpcr(uint64_t bits) { __arm_wsr64("fpcr", bits); }
inline void set_fpsr(uint64_t bits) { __arm_wsr64("fpsr", bits); }
#endif

/// Flushed denormals count as zero, in operands and in results.
enum class Denormals : uint8_t { Kept, Flushed };

/// While it lives, this thread rounds to nearest and traps on nothing. It keeps denormals until it
/// is told otherwise. Then the caller's mode and exception flags are back.
class FloatMode {
 public:
  FloatMode(const FloatMode&) = delete;

  Denormals denormals() const { return denormals_; }
  /// A change takes some 15 ns.
  void set(Denormals denormals) {
    if (denormals == denormals_) return;
    denormals_ = denormals;
    apply();
  }

#if defined(__x86_64__)
  FloatMode() {
    if ((saved_ & ~kFlags) != kMaskAll) apply();
  }
  ~FloatMode() { _mm_setcsr(saved_); }

  /// Of this thread.
  static Denormals current() {
    return (_mm_getcsr() & kFlush) != 0 ? Denormals::Flushed : Denormals::Kept;
  }

 private:
  // Leaving the flags as they were spares the CPU a slow change of state.
  void apply() const { _mm_setcsr((saved_ & kFlags) | kMaskAll | (flushes() ? kFlush : 0)); }

  /// Flushing is two bits: flush to zero, and denormals are zero.
  static constexpr uint32_t kFlags = 0x3f, kMaskAll = 0x1f80, kFlush = 0x8040;
  uint32_t saved_ = _mm_getcsr();
#ifdef __MINGW32__
  X87Mode x87_;
#endif
#elif defined(__aarch64__)
  FloatMode() {
    if (control_ != 0) apply();
  }
  ~FloatMode() {
    set_fpcr(control_);
    set_fpsr(flags_);
  }

  static Denormals current() {
    return (fpcr() & kFlush) != 0 ? Denormals::Flushed : Denormals::Kept;
  }

 private:
  void apply() const { set_fpcr(flushes() ? kFlush : 0); }

  static constexpr uint64_t kFlush = 1 << 24;
  uint64_t control_ = fpcr();
  uint64_t flags_ = fpsr();
#else
  FloatMode() {
    std::feholdexcept(&saved_);
    std::fesetround(FE_TONEAREST);
  }
  ~FloatMode() { std::fesetenv(&saved_); }

  static Denormals current() { return Denormals::Kept; }

 private:
  // Standard C has no way to flush denormals.
  void apply() const {}

  std::fenv_t saved_;
#endif

  bool flushes() const { return denormals_ == Denormals::Flushed; }

  Denormals denormals_ = Denormals::Kept;
};

/// One turn of a spin, which leaves the core's other hardware thread room.
inline void relax() {
#if defined(__x86_64__)
  _mm_pause();
#elif defined(__aarch64__) && NNP_ASSEMBLY
  asm volatile("isb");
#elif defined(__aarch64__) && defined(__clang__)
  __isb(15);  // the whole system, as in the plain instruction
#endif
}

}  // namespace nnplay::player

// What the CPU has, and the system lets a program use.
#pragma once

namespace nnplay {

struct CpuFeatures {
  /// Some kernels pay only on AMD's cores.
  bool amd;
  /// With FMA and F16C.
  bool avx2;
  bool avx_vnni;
  /// F, CD, BW, DQ and VL.
  bool avx512;
  bool avx512_vnni;
  /// AArch64's sdot.
  bool dot_product;
};

/// Not inline: it runs before any kernel set is chosen, so it must not be compiled for one.
const CpuFeatures& cpu_features();

}  // namespace nnplay

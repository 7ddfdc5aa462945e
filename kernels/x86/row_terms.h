// Reads some terms of a product's rows, for the kernels that copy them.
#pragma once

#include <algorithm>

#include "kernels/product.h"
#include "kernels/simd/toolchain.h"

namespace nnplay::NNP_ISA {

/// Rows go through each pass side by side, and share its loops and the adding up of lanes.
inline constexpr int kAbreast = 4;
inline constexpr int64_t kMostGroupRows = 16;

/// Rows of so many terms are measured, copied and summed in groups that stay in L1.
inline int64_t group_rows(int64_t terms, int64_t most = kMostGroupRows) {
  constexpr int64_t kGroupFloats = 4096;
  return std::min(kGroupFloats / terms / kAbreast * kAbreast, most);
}

/// The same terms of each row of a product.
class RowTerms {
 public:
  RowTerms(const nnp_product& product, int64_t first, int64_t count)
      : length_(product.run_length),
        pointer_stride_(product.run_stride != 0 ? 0 : product.rows),
        run_stride_(product.run_stride),
        offset_(first % length_),
        count_(count),
        pointers_(product.a + first / length_ * pointer_stride_),
        a_offset_(product.a_offset + first / length_ * run_stride_) {}

  bool lie_in(int64_t row, const float* run) const {
    return pointers_[row] == run && offset_ + count_ <= length_;
  }

  /// Calls `visit(r, at, from, count)` for each `kWidth` terms of four rows. The last of a run may
  /// be fewer.
  template <int kWidth, class Visit>
  [[gnu::always_inline]] void for_each(const int32_t* rows, const Visit& visit) const {
    const float* const* pointers = pointers_;
    int64_t start = a_offset_ + offset_;
    for (int64_t at = 0, end = length_ - offset_; at < count_; end += length_) {
      end = std::min(end, count_);
      const float* x[kAbreast];
      unrolled<kAbreast>([&](int r) { x[r] = pointers[rows[r]] + (start - at); });
      start += run_stride_ - (at == 0 ? offset_ : 0);
      pointers += pointer_stride_;
#pragma GCC unroll 1
      for (; at + kWidth <= end; at += kWidth) {
        unrolled<kAbreast>([&](int r) { visit(r, at, x[r] + at, kWidth); });
      }
      if (at == end) continue;
      unrolled<kAbreast>([&](int r) { visit(r, at, x[r] + at, end - at); });
      at = end;
    }
  }

 private:
  int64_t length_;
  int64_t pointer_stride_;
  int64_t run_stride_;
  int64_t offset_;
  int64_t count_;
  const float* const* pointers_;
  int64_t a_offset_;
};

/// As many of `count` terms as fill a vector, and then zeros.
[[gnu::always_inline]] inline Vector load_terms(const float* from, int64_t count) {
  return count >= kLanes ? load_once(from) : load_first(from, std::max<int64_t>(count, 0));
}

}  // namespace nnplay::NNP_ISA

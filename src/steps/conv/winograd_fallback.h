// Computes a line of a Winograd tile directly, where the guard does not trust the fast path.
//
// That is rare, so the file does not hold the plain filters too. A slab's are recovered from its
// points when they are needed. Rounding would lose the taps that are faint beside their neighbours,
// zeros among them, so the file lists those.
#pragma once

#include "kernels/epilogue.h"
#include "src/steps/conv/winograd_layer.h"

namespace nnplay::player {

class WinogradFallback {
 public:
  explicit WinogradFallback(const WinogradLayer& layer) : layer_(layer) {}

  /// Returns the floats of scratch that the others need.
  int64_t bind(const Binder& binder);

  /// Makes the filters of the slab that starts at `column`.
  void recover_filters(const Frame& frame, int64_t column, float* scratch) const;
  /// Computes `columns` outputs of each pixel in a line, from those filters.
  void compute_line(const Frame& frame, const Corner& at, int line, int64_t columns,
                    const nnp_epilogue& epilogue, const float* scratch) const;

 private:
  /// Of the direct algorithm's matrix.
  int64_t rows() const { return layer_.geometry.taps() * layer_.channels; }
  void recover_panel(const float* points, int64_t point_stride, int64_t width, float* panel) const;

  const WinogradLayer& layer_;
  Tensor faint_positions_;
  Tensor faint_taps_;
};

}  // namespace nnplay::player

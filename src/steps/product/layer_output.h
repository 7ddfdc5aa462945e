// The end of a product or a convolution: y = activation(sums + bias + residual).
#pragma once

#include "kernels/epilogue.h"
#include "src/steps/product/late_activation.h"
#include "src/steps/product/packed_weights.h"
#include "src/steps/product/product_block.h"

namespace nnplay::player {

/// Rejects `packed` unless its last axis is contiguous and holds `matrices` of k x n in panels.
void require_panels(const Tensor& packed, int64_t matrices, int64_t k, int64_t n);

/// Whether the first `axes` axes of both have the same extents.
bool same_extents(const Tensor& x, const Tensor& y, int axes);

/// A layer's activation, checked. Null stands for Identity.
nnp_activation checked_activation(const schema::Activation* activation);

/// A layer's bias, residual, activation and result.
class LayerOutput {
 public:
  using Element = float;

  explicit LayerOutput(const schema::Activation* activation)
      : activation_(checked_activation(activation)) {}

  /// The last axis of y is `groups` equal parts, each with a packed bias of its own.
  void bind(const Binder& binder, int64_t groups);

  const Tensor& y() const { return y_; }
  /// With strides of 0 if it is absent.
  const Tensor& residual() const { return residual_; }
  int64_t group_columns() const { return group_columns_; }

  /// What a kernel does itself for one group of a block.
  nnp_epilogue epilogue(const Frame& frame, const OutputPlace& place, int64_t group,
                        int64_t column) const;
  /// Applies an activation that kernels do not fuse, to a block that one has just written.
  void finish(const Frame& frame, const nnp_epilogue& block, int64_t rows, int64_t columns) const;

  // For the product driver.
  /// Returns the scratch that `multiply` needs for blocks of so many rows.
  static int64_t plan_blocks(int64_t /*rows*/) { return 0; }
  static float zero_of_a(const Frame& /*frame*/) { return 0; }
  void multiply(const Frame& frame, const PackedWeights& b, const ProductBlock<float>& block,
                std::byte* weights_scratch, std::byte* scratch) const;

 private:
  nnp_activation activation_;
  LateActivation late_activation_;
  Address bias_;
  Tensor residual_;
  Tensor y_;
  int64_t group_columns_ = 0;
};

}  // namespace nnplay::player

// A depthwise layer without its input, which the Conv step finds in memory and ConvBlock computes.
#pragma once

#include "src/steps/conv/conv.h"
#include "src/steps/conv/patches.h"
#include "src/steps/product/layer_output.h"

namespace nnplay::player {

class DepthwiseLayer {
 public:
  explicit DepthwiseLayer(const schema::Conv& operation)
      : geometry_(operation), output_(operation.activation()) {}

  /// Takes the operands and arguments of a Conv, but for x, of which only the pixels matter.
  void bind(const Binder& binder, const Tensor& x);

  const ConvGeometry& geometry() const { return geometry_; }
  const Tensor& y() const { return output_.y(); }
  int64_t channels() const { return y().extent[4]; }
  int64_t flops() const { return flops_; }
  /// One core's time for a pixel of y.
  double pixel_ns() const;

  /// `lines` and `x_stride` are as in `nnp_depthwise`, for the patch's first channel.
  void run(const Frame& frame, const Patch& patch, const float* const* lines,
           int64_t x_stride) const;

 private:
  ConvGeometry geometry_;
  LayerOutput output_;
  Address weights_;
  int64_t flops_ = 0;
};

}  // namespace nnplay::player

// The rows of a direct convolution with few channels, read from a padded copy of x.
//
// With few channels, a table of every run and a copy of each run at a border cost as much as the
// arithmetic. So a band of x's lines is copied, with its padding, to where the lines of a window
// are evenly spaced, and one pointer finds all that a pixel needs. The copy also interleaves an x
// whose channels are planes, as a network's input usually is.
#pragma once

#include "src/steps/conv/conv.h"
#include "src/steps/product/product.h"

namespace nnplay::player {

class PaddedBand final : public RowSource<float> {
 public:
  /// Keeps a reference to `geometry`.
  explicit PaddedBand(const ConvGeometry& geometry) : geometry_(geometry) {}

  /// Returns whether a band can serve x, and is either needed or faster. A run is then one line of
  /// the window. The geometry must be bound.
  bool bind(const Tensor& x);

  int64_t scratch_bytes(int64_t rows) const override;
  void prepare(std::byte* scratch, float zero) const override;
  void point(const Frame& frame, const void* x, int64_t stride, ProductBlock<float>& block,
             std::byte* scratch) const override;
  int64_t run_stride() const override { return geometry_.h().dilation * pitch_; }

 private:
  /// The start of a thread's scratch: the lines that follow it. Lines are counted through the
  /// padded images of the batch.
  struct Held {
    int64_t begin = 0;
    int64_t end = 0;
  };

  /// The first line under the window of a row of y, which is counted through the batch.
  int64_t top_line(int64_t y_row) const;
  void copy_lines(const nnp_kernels& kernels, const float* x, const Held& lines, float* band) const;

  const ConvGeometry& geometry_;
  Tensor x_;
  /// The lines from the top of a window to its bottom.
  int64_t span_ = 0;
  /// Of a padded image.
  int64_t height_ = 0;
  int64_t width_ = 0;
  /// The floats of a padded line.
  int64_t pitch_ = 0;
  /// The most lines that a band holds.
  int64_t capacity_ = 0;
};

}  // namespace nnplay::player

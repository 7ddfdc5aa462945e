// The rows of an integer product: for each pixel of y, the bytes under its window.
#pragma once

#include <algorithm>

#include "kernels/integer.h"
#include "src/steps/conv/conv.h"

namespace nnplay::player {

/// Rows are read where they lie if each tap has whole multiples of NNP_TERM_MULTIPLE channels.
/// Others are gathered in scratch, and rows of floats are quantised there.
class IntegerRows {
 public:
  /// The pixels of y from `first`, counted over all its axes. Under a pointwise window they lie in
  /// x from `x_offset` on, `x_stride` apart.
  struct Block {
    int64_t first;
    int64_t rows;
    int64_t x_offset;
    int64_t x_stride;
  };

  explicit IntegerRows(const schema::Conv& operation)
      : geometry_(operation), groups_(operation.groups()) {}

  void bind(const Binder& binder, const Tensor& x, const Tensor& y);

  const ConvGeometry& geometry() const { return geometry_; }
  bool pointwise() const { return pointwise_; }
  bool in_place() const { return in_place_; }
  /// About the bytes that one more row brings into the cache. Windows read in place overlap.
  int64_t row_bytes() const { return in_place_ ? std::min(terms(), 2 * group_channels_) : terms(); }
  /// The terms of a sum, without padding.
  int64_t terms() const { return geometry_.taps() * group_channels_; }
  int64_t scratch_bytes(int64_t rows) const;

  /// Fills in what describes a in `product`, whose `a_zero` is set. The groups of a block come in
  /// order. Rows of floats leave their codings in `scales` and `zeros`.
  void find(const Frame& frame, const Block& block, int64_t group, std::byte* scratch,
            nnp_integer_product& product, float* scales, int32_t* zeros) const;

 private:
  int64_t runs() const { return in_place_ ? geometry_.taps() : 1; }
  void point_at_taps(const uint8_t* x, const Block& block, const uint8_t* outside,
                     const uint8_t** table) const;
  void gather(const uint8_t* x, const Block& block, uint8_t zero, uint8_t* rows) const;

  ConvGeometry geometry_;
  int64_t groups_;
  Address x_;
  int64_t group_channels_ = 0;
  bool pointwise_ = false;
  bool floats_ = false;
  bool in_place_ = false;
};

}  // namespace nnplay::player

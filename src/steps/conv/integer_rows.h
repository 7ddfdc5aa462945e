// Rows of bytes that an integer product cannot read where they lie, and so makes in scratch.
#pragma once

#include "kernels/integer.h"
#include "src/steps/conv/conv.h"
#include "src/steps/product/product_block.h"

namespace nnplay::player {

/// Each row is one run, padded to a multiple of NNP_TERM_MULTIPLE terms. If x has bytes, a row is
/// those under a window (im2col). If it has floats, a row is a pixel, quantised on its own.
class IntegerRows final : public RowSource<uint8_t> {
 public:
  /// Keeps a reference to `geometry`.
  explicit IntegerRows(const ConvGeometry& geometry) : geometry_(geometry) {}

  void bind(ElementType type, int64_t group_channels) {
    floats_ = type == ElementType::F32;
    channels_ = group_channels;
  }

  int64_t scratch_bytes(int64_t rows) const override {
    return checked_mul(rows, checked_add(nnp_padded_terms(terms()), kParamBytes));
  }
  void point(const Frame& frame, const void* x, int64_t stride, ProductBlock<uint8_t>& block,
             std::byte* scratch) const override;
  bool copies_rows() const override { return true; }

 private:
  /// A scale and a zero.
  static constexpr int64_t kParamBytes = sizeof(float) + sizeof(int32_t);

  int64_t terms() const { return geometry_.taps() * channels_; }
  void gather(const uint8_t* x, const ProductBlock<uint8_t>& block, uint8_t* rows) const;

  const ConvGeometry& geometry_;
  int64_t channels_ = 0;
  bool floats_ = false;
};

}  // namespace nnplay::player

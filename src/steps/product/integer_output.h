// The end of an integer layer: from sums to y, with all the operands that take part.
#pragma once

#include "kernels/integer.h"
#include "src/steps/product/layer_output.h"

namespace nnplay::player {

/// Rejects quantisation parameters that are absent, or whose scale is not finite and positive.
nnp_quant_params checked_quant_params(const schema::QuantParams* params);

/// The kernels finish the common layers in registers: those whose y is their sums, and those that
/// scale and clamp them to bytes. Any other has an *unfused epilogue*: its sums go to scratch, a
/// block at a time, and `finish` makes y of them.
class IntegerOutput {
 public:
  using Element = uint8_t;

  /// Rows of y that are evenly spaced, and some columns of one group.
  struct Block {
    OutputPlace place;
    int64_t rows;
    int64_t group;
    /// A multiple of the panels' width.
    int64_t first_column;
    int64_t columns;
  };

  /// What an unfused epilogue knows of each row, in the caller's scratch. Their products with the
  /// column terms are taken from the sums; null if there are none.
  struct Rows {
    const int32_t* terms;
    const float* scales;
  };

  explicit IntegerOutput(const schema::IntegerLayer& operation);

  /// `quantizes_rows` says that each row of x gets quantisation parameters of its own.
  void bind(const Binder& binder, int64_t groups, bool quantizes_rows);

  const Tensor& y() const { return y_; }
  /// With strides of 0 if it is absent.
  const Tensor& residual() const { return residual_; }
  int64_t group_columns() const { return group_columns_; }
  bool is_unfused() const { return unfused_; }
  bool has_weight_zeros() const { return static_cast<bool>(weight_zeros_); }

  uint8_t zero_of_a(const Frame& frame) const { return x_zero_ ? *frame.at<uint8_t>(x_zero_) : 0; }
  float x_scale(const Frame& frame) const { return x_scale_ ? *frame.at<float>(x_scale_) : 1; }

  /// The scratch that `epilogue` and `finish` need for a block of this size.
  int64_t scratch_bytes(int64_t rows, int64_t columns) const;
  nnp_integer_epilogue epilogue(const Frame& frame, const Block& block, std::byte* scratch) const;
  /// The unfused epilogue, on `sums` that the kernel has stored. `spare` is as large.
  void finish(const Frame& frame, const Block& block, const Rows& rows, int32_t* sums,
              float* spare) const;

  // For the product driver, as in LayerOutput.
  /// Takes the operands that only a direct layer has, whose sums have `depth` terms with padding.
  void bind_product(const Binder& binder, int64_t groups, int64_t depth);
  int64_t plan_blocks(int64_t rows);
  void multiply(const Frame& frame, const PackedWeights& b, const ProductBlock<uint8_t>& block,
                std::byte* weights_scratch, std::byte* scratch) const;

 private:
  Address bind_columns(const Binder& binder, operands::Read read, ElementType type,
                       int64_t groups) const;
  /// Where a block starts in y, or in the residual, given the place's offset.
  int64_t start_of(const Block& block, int64_t offset) const {
    return offset + block.group * group_columns_ + block.first_column;
  }
  template <class T>
  const T* per_column(const Frame& frame, Address operand, const Block& block) const {
    if (!operand) return nullptr;
    return frame.at<T>(operand) + block.group * nnp_padded_columns(group_columns_) +
           block.first_column;
  }
  void store_sums(const Frame& frame, const Block& block, const nnp_scaled_sums& job) const;

  const schema::IntegerLayer& operation_;
  nnp_activation activation_;
  Tensor y_;
  Tensor residual_;
  nnp_quant_params y_params_{};
  nnp_quant_params residual_params_{};
  Address bias_;
  Address column_sums_;
  Address offsets_;
  Address weight_zeros_;
  Address scales_;
  Address x_zero_;
  Address x_scale_;
  int64_t group_columns_ = 0;
  bool unfused_ = false;
  Address headrooms_;
  /// The entries of those for one panel.
  int64_t panel_headrooms_ = 0;
  /// The most columns that one call of the kernel takes.
  int64_t block_columns_ = 0;
  /// The activation, as bounds on bytes.
  int32_t low_ = 0;
  int32_t high_ = 0;
};

}  // namespace nnplay::player

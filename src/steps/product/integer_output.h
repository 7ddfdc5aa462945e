// The end of an integer layer: from sums to y, with all the operands that take part.
#pragma once

#include "kernels/integer.h"
#include "src/steps/product/layer_output.h"

namespace nnplay::player {

/// Rejects a QuantParams that is absent, or whose scale is not finite and positive.
nnp_quant_params checked_quant_params(const schema::QuantParams* coding);

/// The kernels finish the common layers in registers: those whose y is their sums, and those that
/// scale and clamp them to bytes. Any other takes a *detour*: its sums go to scratch, a block at a
/// time, and `finish` makes y of them.
class IntegerOutput {
 public:
  /// Rows of y that are evenly spaced, and some columns of one group.
  struct Block {
    LayerOutput::Place place;
    int64_t rows;
    int64_t group;
    /// A multiple of the panels' width.
    int64_t first_column;
    int64_t columns;
  };

  /// What a detour knows of each row, in the caller's scratch. Their products with the column terms
  /// are taken from the sums; null if there are none.
  struct Rows {
    const int32_t* terms;
    const float* scales;
  };

  explicit IntegerOutput(const schema::IntegerLayer& operation);

  /// `codes_rows` says that each row of x gets a coding of its own.
  void bind(const Binder& binder, int64_t groups, bool codes_rows);

  const Tensor& y() const { return y_; }
  /// With strides of 0 if it is absent.
  const Tensor& residual() const { return residual_; }
  int64_t group_columns() const { return group_columns_; }
  bool detours() const { return detours_; }
  bool has_weight_zeros() const { return static_cast<bool>(weight_zeros_); }
  bool has_column_sums() const { return static_cast<bool>(column_sums_); }

  int32_t x_zero(const Frame& frame) const { return x_zero_ ? *frame.at<uint8_t>(x_zero_) : 0; }
  float x_scale(const Frame& frame) const { return x_scale_ ? *frame.at<float>(x_scale_) : 1; }
  const int32_t* column_sums(const Frame& frame, const Block& block) const {
    return per_column<int32_t>(frame, column_sums_, block);
  }

  /// The scratch that `epilogue` and `finish` need for a block of this size.
  int64_t scratch_bytes(int64_t rows, int64_t columns) const;
  nnp_integer_epilogue epilogue(const Frame& frame, const Block& block, std::byte* scratch) const;
  /// Ends a detour, whose `sums` are where the epilogue put them. `spare` is as large.
  void finish(const Frame& frame, const Block& block, const Rows& rows, int32_t* sums,
              float* spare) const;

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
  nnp_quant_params y_coding_{};
  nnp_quant_params residual_coding_{};
  Address bias_;
  Address column_sums_;
  Address offsets_;
  Address weight_zeros_;
  Address scales_;
  Address x_zero_;
  Address x_scale_;
  int64_t group_columns_ = 0;
  bool detours_ = false;
  /// The activation, as bounds on bytes.
  int32_t low_ = 0;
  int32_t high_ = 0;
};

}  // namespace nnplay::player

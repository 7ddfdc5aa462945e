// Checks a layer's bias, residual and result, and hands blocks of them to the kernels.
#include "src/steps/product/layer_output.h"

#include <algorithm>

#include "schema/panels.h"

namespace nnplay::player {

void require_panels(const Tensor& packed, int64_t matrices, int64_t k, int64_t n) {
  checked_add(n, NNP_PANEL_WIDTH);
  const int64_t size = checked_mul(checked_mul(k, nnp_padded_columns(n)), matrices);
  const int last = packed.rank - 1;
  require(packed.type == ElementType::F32 && last >= 0 && packed.extent[last] == size &&
              packed.contiguous(last),
          "a packed operand must be contiguous float32 of the size that its panels take");
}

bool same_extents(const Tensor& x, const Tensor& y, int axes) {
  return std::equal(x.extent.begin(), x.extent.begin() + axes, y.extent.begin());
}

nnp_activation checked_activation(const schema::Activation* activation) {
  if (activation == nullptr) return {NNP_Identity, 0, 0};
  using enum schema::MapOp;
  const schema::MapOp op = activation->op();
  require(op == Identity || (op >= Abs && op <= Sign) || (op >= Floor && op <= Dequantize),
          "an activation must be a floating-point function of one operand");
  return {static_cast<nnp_function>(op), activation->alpha(), activation->beta()};
}

void LayerOutput::bind(const Binder& binder, int64_t groups) {
  late_activation_ = {activation_, binder};
  y_ = binder.write(operands::kY);
  const int last = y_.rank - 1;
  require(y_.type == ElementType::F32 && last >= 1 && y_.contiguous(last),
          "a layer's result must be float32 with a contiguous last axis");
  require(y_.extent[last] % groups == 0, "the groups must divide the channels");
  group_columns_ = y_.extent[last] / groups;

  const Tensor bias = binder.optional_read(operands::layer::kBias);
  bias_ = bias.address;
  if (bias) {
    require(bias.rank == 1, "a bias must have one axis");
    require_panels(bias, groups, 1, group_columns_);
  }

  residual_ = binder.optional_read(operands::layer::kResidual);
  if (residual_) {
    require(residual_.type == y_.type && residual_.rank == y_.rank &&
                same_extents(residual_, y_, y_.rank) && residual_.contiguous(last),
            "a residual must have the result's type and shape, and a contiguous last axis");
  } else {
    residual_ = {};
  }
}

nnp_epilogue LayerOutput::epilogue(const Frame& frame, const OutputPlace& place, int64_t group,
                                   int64_t column) const {
  const int64_t first = group * group_columns_ + column;
  nnp_epilogue epilogue{.residual_stride = place.residual_stride,
                        .y = frame.at<float>(y_.address) + place.y_offset + first,
                        .y_stride = place.y_stride};
  if (bias_) {
    epilogue.bias = frame.at<float>(bias_) + group * nnp_padded_columns(group_columns_) + column;
  }
  if (residual_) {
    epilogue.residual = frame.at<float>(residual_.address) + place.residual_offset + first;
  }
  if (nnp_is_fused(activation_.function)) epilogue.activation = activation_;
  return epilogue;
}

void LayerOutput::finish(const Frame& frame, const nnp_epilogue& block, int64_t rows,
                         int64_t columns) const {
  if (nnp_is_fused(activation_.function)) return;
  late_activation_.apply(frame, block.y, rows, columns, block.y_stride);
}

void LayerOutput::multiply(const Frame& frame, const PackedWeights& b,
                           const ProductBlock<float>& block, std::byte* weights_scratch,
                           std::byte* /*scratch*/) const {
  // With fewer members named, GCC would clear them all first, which a tiny layer notices.
  nnp_product product{.rows = block.rows,
                      .columns = block.columns,
                      .runs = block.runs,
                      .run_length = block.run_length,
                      .a = block.a,
                      .a_offset = block.a_offset,
                      .b = reinterpret_cast<float*>(weights_scratch),
                      .epilogue = epilogue(frame, block.place, block.group, block.first_column),
                      .run_stride = block.run_stride,
                      .zeros = block.zeros,
                      .rows_ahead = block.looks_ahead ? block.rows : 0,
                      .next_a = {nullptr, block.next_a},
                      .next_residual = {nullptr, block.next_residual},
                      .scratch = reinterpret_cast<float*>(weights_scratch)};
  if (block.next_a > 0)
    product.next_a.start = block.a[0] + block.a_offset + block.rows * block.run_length;
  if (block.next_residual > 0) {
    product.next_residual.start = product.epilogue.residual + block.rows * block.columns;
  }
  b.multiply(frame, product, {block.weights_offset, block.group, block.first_column},
             reinterpret_cast<float*>(weights_scratch));
  finish(frame, product.epilogue, block.rows, block.columns);
}

}  // namespace nnplay::player

// Checks the operands that turn an integer layer's sums into y, and hands them to the kernels.
#include "src/steps/product/integer_output.h"

#include <cmath>

#include "kernels/map.h"
#include "kernels/portable/integer_epilogue.h"

namespace nnplay::player {
namespace {

using enum ElementType;

Address bind_scalar(const Binder& binder, operands::Read read, ElementType type) {
  const Tensor scalar = binder.optional_read(read);
  require(!scalar || (scalar.type == type && scalar.rank == 0),
          "the zero and the scale of an integer layer's x must be scalars of their types");
  return scalar.address;
}

}  // namespace

nnp_quant_params checked_quant_params(const schema::QuantParams* coding) {
  require(coding != nullptr && std::isfinite(coding->scale()) && coding->scale() > 0,
          "bytes must have a coding with a finite, positive scale");
  return {coding->scale(), coding->zero()};
}

IntegerOutput::IntegerOutput(const schema::IntegerLayer& operation)
    : operation_(operation), activation_(checked_activation(operation.conv()->activation())) {}

Address IntegerOutput::bind_columns(const Binder& binder, operands::Read read, ElementType type,
                                    int64_t groups) const {
  const Tensor values = binder.optional_read(read);
  const int64_t size = checked_mul(groups, nnp_padded_columns(group_columns_));
  require(!values || (values.type == type && values.rank == 1 && values.extent[0] == size &&
                      values.contiguous(0)),
          "an integer layer's operand must have one value of its type for each padded column");
  return values.address;
}

void IntegerOutput::bind(const Binder& binder, int64_t groups, bool codes_rows) {
  y_ = binder.write(operands::kY);
  const int last = y_.rank - 1;
  require((y_.type == I32 || y_.type == F32 || y_.type == U8) && last >= 1 && y_.contiguous(last),
          "an integer layer's result must be int32, float32 or uint8 with a contiguous last axis");
  require(y_.extent[last] % groups == 0, "the groups must divide the channels");
  group_columns_ = y_.extent[last] / groups;
  checked_add(group_columns_, NNP_PANEL_WIDTH);

  bias_ = bind_columns(binder, operands::layer::kBias, F32, groups);
  column_sums_ = bind_columns(binder, operands::integer::kColumnSums, I32, groups);
  offsets_ = bind_columns(binder, operands::integer::kOffsets, I32, groups);
  weight_zeros_ = bind_columns(binder, operands::integer::kWeightZeros, I32, groups);
  scales_ = bind_columns(binder, operands::integer::kScales, F32, groups);
  x_zero_ = bind_scalar(binder, operands::integer::kXZero, U8);
  x_scale_ = bind_scalar(binder, operands::integer::kXScale, F32);
  residual_ = binder.optional_read(operands::layer::kResidual);
  if (!residual_) residual_ = {};
  require(
      !residual_ || ((residual_.type == F32 || residual_.type == U8) && residual_.rank == y_.rank &&
                     same_extents(residual_, y_, y_.rank) && residual_.contiguous(last)),
      "a residual must be float32 or uint8, with the result's shape and contiguous channels");
  require(!codes_rows || (!x_zero_ && !x_scale_ && !weight_zeros_),
          "an integer layer that reads floats takes no zeros or scale for them");

  const bool scales = scales_ || bias_ || residual_ || x_scale_ || codes_rows ||
                      activation_.function != NNP_Identity;
  require(y_.type == I32 ? !scales : static_cast<bool>(scales_),
          "an integer layer must scale its sums unless they are its result");
  if (residual_.type == U8) residual_coding_ = checked_quant_params(operation_.residual());
  detours_ = y_.type == F32 || weight_zeros_;
  if (y_.type != U8) return;

  y_coding_ = checked_quant_params(operation_.y());
  const bool clamps = activation_.function == NNP_Clamp && activation_.alpha <= activation_.beta;
  low_ = clamps ? nnp_to_byte(activation_.alpha, y_coding_.zero, 0, UINT8_MAX) : 0;
  high_ = clamps ? nnp_to_byte(activation_.beta, y_coding_.zero, 0, UINT8_MAX) : UINT8_MAX;
  detours_ = detours_ || !std::isfinite(residual_coding_.scale * UINT8_MAX) || codes_rows ||
             bias_ || x_scale_ || residual_.type == F32 || y_coding_.scale != 1 ||
             (!clamps && activation_.function != NNP_Identity);
}

int64_t IntegerOutput::scratch_bytes(int64_t rows, int64_t columns) const {
  if (!detours_) return 0;
  return checked_mul(checked_mul(rows, nnp_padded_columns(columns)), 2 * sizeof(float));
}

nnp_integer_epilogue IntegerOutput::epilogue(const Frame& frame, const Block& block,
                                             std::byte* scratch) const {
  nnp_integer_epilogue epilogue{.offsets = per_column<int32_t>(frame, offsets_, block)};
  if (detours_) {
    epilogue.y = scratch;
    epilogue.y_stride = nnp_padded_columns(block.columns);
    return epilogue;
  }
  epilogue.scales = per_column<float>(frame, scales_, block);
  if (residual_) {
    epilogue.residual =
        frame.at<uint8_t>(residual_.address) + start_of(block, block.place.residual_offset);
    epilogue.residual_stride = block.place.residual_stride;
    epilogue.residual_coding = residual_coding_;
  }
  epilogue.zero = y_coding_.zero;
  epilogue.low = low_;
  epilogue.high = high_;
  epilogue.y = frame.at(y_.address) + start_of(block, block.place.y_offset) * size_of(y_.type);
  epilogue.y_stride = block.place.y_stride;
  return epilogue;
}

void IntegerOutput::finish(const Frame& frame, const Block& block, const Rows& rows, int32_t* sums,
                           float* spare) const {
  const nnp_integer_kernels& kernels = *frame.kernels->integer;
  const int64_t pitch = nnp_padded_columns(block.columns);
  const Address column_terms = weight_zeros_ ? weight_zeros_ : column_sums_;
  nnp_scaled_sums job{
      .rows = block.rows,
      .columns = block.columns,
      .sums = sums,
      .sums_stride = pitch,
      .row_terms = rows.terms,
      .column_terms = rows.terms ? per_column<int32_t>(frame, column_terms, block) : nullptr,
      .scales = per_column<float>(frame, scales_, block),
      .row_scales = rows.scales,
      .epilogue = {.bias = per_column<float>(frame, bias_, block), .y = spare, .y_stride = pitch}};
  if (y_.type == I32) return store_sums(frame, block, job);

  nnp_epilogue& floats = job.epilogue;
  const int64_t residual = start_of(block, block.place.residual_offset);
  if (residual_.type == F32) {
    floats.residual = frame.at<float>(residual_.address) + residual;
    floats.residual_stride = block.place.residual_stride;
  } else if (residual_.type == U8) {
    const nnp_rows from{block.rows, block.columns, block.place.residual_stride, pitch};
    kernels.dequantize(&from, residual_coding_, frame.at<uint8_t>(residual_.address) + residual,
                       spare);
    floats.residual = spare;
    floats.residual_stride = pitch;
  }
  const int64_t y = start_of(block, block.place.y_offset);
  if (y_.type == F32) {
    floats.y = frame.at<float>(y_.address) + y;
    floats.y_stride = block.place.y_stride;
  }
  const bool fused = nnp_is_fused(activation_.function);
  if (fused) floats.activation = activation_;
  kernels.scale_sums(&job);
  if (!fused) {
    frame.kernels->map->activate(&activation_, floats.y, floats.y, block.rows, block.columns,
                                 floats.y_stride, floats.y_stride);
  }
  if (y_.type == F32) return;
  const nnp_rows to{block.rows, block.columns, pitch, block.place.y_stride};
  kernels.quantize(&to, y_coding_, spare, frame.at<uint8_t>(y_.address) + y);
}

void IntegerOutput::store_sums(const Frame& frame, const Block& block,
                               const nnp_scaled_sums& job) const {
  // Unsigned, so that it wraps.
  uint32_t* y = frame.at<uint32_t>(y_.address) + start_of(block, block.place.y_offset);
  for (int64_t row = 0; row < job.rows; ++row, y += block.place.y_stride) {
    const auto term = static_cast<uint32_t>(job.row_terms[row]);
    for (int64_t j = 0; j < job.columns; ++j) {
      y[j] = job.sums[row * job.sums_stride + j] - term * job.column_terms[j];
    }
  }
}

}  // namespace nnplay::player

// Checks the operands that turn an integer layer's sums into y, and hands them to the kernels.
#include "src/steps/product/integer_output.h"

#include <algorithm>
#include <cmath>

#include "kernels/map.h"
#include "kernels/portable/integer_epilogue.h"
#include "src/steps/loops.h"

namespace nnplay::player {
namespace {

using enum ElementType;

/// An unfused epilogue takes about this many sums at a time, so that they stay in L1, and so many
/// columns that the kernel's flat tiles are whole.
constexpr int64_t kUnfusedSums = 4096;
constexpr int64_t kUnfusedColumnMultiple = 64;

Address bind_scalar(const Binder& binder, operands::Read read, ElementType type) {
  const Tensor scalar = binder.optional_read(read);
  require(!scalar || (scalar.type == type && scalar.rank == 0),
          "the zero and the scale of an integer layer's x must be scalars of their types");
  return scalar.address;
}

}  // namespace

nnp_quant_params checked_quant_params(const schema::QuantParams* params) {
  require(params != nullptr && std::isfinite(params->scale()) && params->scale() > 0,
          "bytes must have a finite, positive scale");
  return {params->scale(), params->zero()};
}

[[gnu::cold]] IntegerOutput::IntegerOutput(const schema::IntegerLayer& operation)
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

void IntegerOutput::bind(const Binder& binder, int64_t groups, bool quantizes_rows) {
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
  require(!quantizes_rows || (!x_zero_ && !x_scale_ && !weight_zeros_),
          "an integer layer that reads floats takes no zeros or scale for them");

  const bool scales = scales_ || bias_ || residual_ || x_scale_ || quantizes_rows ||
                      activation_.function != NNP_Identity;
  require(y_.type == I32 ? !scales : static_cast<bool>(scales_),
          "an integer layer must scale its sums unless they are its result");
  if (residual_.type == U8) residual_params_ = checked_quant_params(operation_.residual());
  unfused_ = y_.type == F32 || weight_zeros_;
  if (y_.type != U8) return;

  y_params_ = checked_quant_params(operation_.y());
  const bool clamps = activation_.function == NNP_Clamp && activation_.alpha <= activation_.beta;
  low_ = clamps ? nnp_to_byte(activation_.alpha, y_params_.zero, 0, UINT8_MAX) : 0;
  high_ = clamps ? nnp_to_byte(activation_.beta, y_params_.zero, 0, UINT8_MAX) : UINT8_MAX;
  unfused_ = unfused_ || !std::isfinite(residual_params_.scale * UINT8_MAX) || quantizes_rows ||
             bias_ || x_scale_ || residual_.type == F32 || y_params_.scale != 1 ||
             (!clamps && activation_.function != NNP_Identity);
}

int64_t IntegerOutput::scratch_bytes(int64_t rows, int64_t columns) const {
  if (!unfused_) return 0;
  return checked_mul(checked_mul(rows, nnp_padded_columns(columns)), 2 * sizeof(float));
}

nnp_integer_epilogue IntegerOutput::epilogue(const Frame& frame, const Block& block,
                                             std::byte* scratch) const {
  nnp_integer_epilogue epilogue{.offsets = per_column<int32_t>(frame, offsets_, block)};
  if (unfused_) {
    epilogue.y = scratch;
    epilogue.y_stride = nnp_padded_columns(block.columns);
    return epilogue;
  }
  epilogue.scales = per_column<float>(frame, scales_, block);
  if (residual_) {
    epilogue.residual =
        frame.at<uint8_t>(residual_.address) + start_of(block, block.place.residual_offset);
    epilogue.residual_stride = block.place.residual_stride;
    epilogue.residual_params = residual_params_;
  }
  epilogue.zero = y_params_.zero;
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
    kernels.dequantize(&from, residual_params_, frame.at<uint8_t>(residual_.address) + residual,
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
  kernels.quantize(&to, y_params_, spare, frame.at<uint8_t>(y_.address) + y);
}

void IntegerOutput::bind_product(const Binder& binder, int64_t groups, int64_t depth) {
  require(static_cast<bool>(column_sums_), "a direct integer layer needs its column sums");
  const Tensor headrooms = binder.optional_read(operands::integer::kHeadrooms);
  panel_headrooms_ = depth / NNP_TERM_MULTIPLE;
  const int64_t panels = checked_mul(groups, divide_up(group_columns_, NNP_PANEL_WIDTH));
  require(!headrooms || (headrooms.type == U8 && headrooms.rank == 1 && headrooms.contiguous(0) &&
                         headrooms.extent[0] == checked_mul(panels, panel_headrooms_)),
          "an integer layer's headrooms must be a byte for each 8 rows of each panel");
  headrooms_ = headrooms.address;
}

int64_t IntegerOutput::plan_blocks(int64_t rows) {
  block_columns_ = group_columns_;
  if (!unfused_) return 0;
  const int64_t columns = std::min(kUnfusedSums / rows, group_columns_);
  block_columns_ = divide_up(columns, kUnfusedColumnMultiple) * kUnfusedColumnMultiple;
  // The sums, as many floats, and then a scale and a term for each row.
  return scratch_bytes(rows, block_columns_) + rows * int64_t{sizeof(float) + sizeof(int32_t)};
}

void IntegerOutput::multiply(const Frame& frame, const PackedWeights& b,
                             const ProductBlock<uint8_t>& block, std::byte* /*weights_scratch*/,
                             std::byte* scratch) const {
  nnp_integer_product product{.rows = block.rows,
                              .runs = block.runs,
                              .run_length = block.run_length,
                              .a = block.a,
                              .a_offset = block.a_offset,
                              .a_zero = block.zero,
                              .headroom = static_cast<nnp_headroom>(operation_.headroom())};
  Rows rows{block.row_params.zeros, block.row_params.scales};
  auto* scales = reinterpret_cast<float*>(scratch + scratch_bytes(block.rows, block_columns_));
  if (unfused_ && rows.scales == nullptr) {
    std::fill_n(scales, block.rows, x_scale(frame));
    rows.scales = scales;
  }
  if (weight_zeros_) {
    // Each weight's zero is a factor of the sum of (x - x_zero). Unsigned, so that it wraps.
    auto* sums = reinterpret_cast<int32_t*>(scales + block.rows);
    frame.kernels->integer->sum_rows(&product, sums);
    const uint32_t zeros = static_cast<uint32_t>(block.runs * block.run_length) * block.zero;
    for (int64_t row = 0; row < block.rows; ++row)
      sums[row] = static_cast<int32_t>(sums[row] - zeros);
    rows.terms = sums;
  }
  const int64_t end = block.first_column + block.columns;
  for (int64_t column = block.first_column; column < end; column += product.columns) {
    product.columns = std::min(end - column, block_columns_);
    const Block part{block.place, block.rows, block.group, column, product.columns};
    product.b = b.at<int8_t>(frame, {.matrix = block.group, .column = column});
    if (headrooms_) {
      const int64_t panel =
          block.group * divide_up(group_columns_, NNP_PANEL_WIDTH) + column / NNP_PANEL_WIDTH;
      product.headrooms = frame.at<uint8_t>(headrooms_) + panel * panel_headrooms_;
    }
    product.column_sums = per_column<int32_t>(frame, column_sums_, part);
    product.epilogue = epilogue(frame, part, scratch);
    b.kernel().multiply_bytes(&product);
    if (!unfused_) continue;
    auto* sums = reinterpret_cast<int32_t*>(scratch);
    finish(frame, part, rows, sums, reinterpret_cast<float*>(sums + block.rows * block_columns_));
  }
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

#include "src/steps/product/packed_weights.h"

#include <cmath>

#include "kernels/copy.h"
#include "kernels/integer.h"
#include "schema/packing.h"
#include "src/steps/loops.h"

namespace nnplay::player {

void PackedWeights::bind(const Binder& binder, const Tensor& packed, int64_t matrices, int64_t k,
                         int64_t n) {
  require(table_ == nullptr || table_->format() <= schema::WeightFormat::MAX,
          "a weight format must be a known one");
  const auto from_end = [&](int count) {
    return binder.argument(operands::Argument{binder.argument_count() - count});
  };
  packing_ = for_bytes_ && table_ == nullptr ? nnp_packing{NNP_WEIGHTS_INTEGER8}
                                             : packing_of(table_, packed.type, k, from_end);
  const nnp_format_traits traits = nnp_traits_of(packing_.type);
  require(packed.type == static_cast<ElementType>(traits.element_type),
          "packed weights must have the element type of their format");
  address_ = packed.address;
  k_ = k;
  n_ = n;
  element_bytes_ = size_of(packed.type);
  // No format takes more than this for a row of a panel.
  checked_mul(checked_add(k, NNP_Q_BLOCK), int64_t{4} * NNP_NARROW_SCALE_BYTES);
  checked_add(n, NNP_PANEL_WIDTH);
  if (!is_narrow()) {
    panel_bytes_ = k * NNP_PANEL_WIDTH * element_bytes_;
    matrix_bytes_ = checked_mul(k * element_bytes_, nnp_padded_columns(n));
  } else {
    require(nnp_blocks_fit(&packing_, k) != 0,
            "a block of weights must have from 1 to k rows, and suit its format");
    require(nnp_is_q(packing_.type) == 0 || (packing_.unit > 0 && std::isfinite(packing_.unit)),
            "the unit of Q4 or Q8 weights must be positive and finite");
    panel_bytes_ = nnp_narrow_panel_bytes(&packing_, k);
    row_scales_start_ = checked_mul(panel_bytes_, divide_up(n, NNP_PANEL_WIDTH));
    matrix_bytes_ = checked_add(row_scales_start_, nnp_row_scales_bytes(&packing_, k));
  }
  const int last = packed.rank - 1;
  require(last >= 0 && packed.contiguous(last) &&
              packed.extent[last] == checked_mul(matrix_bytes_, matrices) / element_bytes_,
          "packed weights must be contiguous, and of the size that their panels take");
}

void PackedWeights::bind_pairing(const Binder& binder, float weight_level, int64_t taps) {
  require(k_ > 0 && n_ % NNP_PANEL_WIDTH == 0 && !is_narrow(),
          "weights that may be paired must be whole panels of float32");
  parts_ = nnp_parts_of(taps, k_ / taps);
  const auto list = [](const Tensor& floats, int64_t count) {
    require(
        !floats || (floats.type == ElementType::F32 && floats.rank == 1 && floats.contiguous(0) &&
                    floats.extent[0] == count),
        "the operands of pairing must be contiguous float32, of the sizes that the weights ask");
    return floats.address;
  };
  using namespace operands::layer;
  pair_sums_ = list(binder.read(kPairSums), checked_mul(nnp_part_count(&parts_), n_));
  column_scales_ = list(binder.optional_read(kColumnScales), n_);
  live_terms_ = list(binder.optional_read(kLiveTerms), k_);
  weight_level_ = weight_level;
}

void PackedWeights::multiply_paired(const Frame& frame, nnp_product product, int64_t column) const {
  const nnp_pairing pairing{
      .parts = parts_,
      .sums = frame.at<float>(pair_sums_) + column,
      .sums_stride = n_,
      .scales = column_scales_ ? frame.at<float>(column_scales_) + column : nullptr,
      .live = live_terms_ ? frame.at<float>(live_terms_) : nullptr,
      .weight_level = weight_level_};
  product.pairing = &pairing;
  kernel_->multiply(&product);
}

void PackedWeights::choose_kernel(const Binder& binder, nnp_product_shape shape) {
  // The paired kernel takes denormals for zeros.
  if (!pair_sums_ || binder.keeps_denormals()) shape.may_pair = 0;
  // Only the portable set could do otherwise, and a file must play on all or on none.
  require(nnp_is_q(packing_.type) == 0 || shape.runs == 1,
          "Q4 and Q8 weights are only for a plain product of matrices");
  const nnp_kernels& kernels = binder.kernels();
  kernel_ = nnp_choose_kernel(for_bytes_ ? kernels.integer->list : kernels.product->list,
                              packing_.type, &shape);
  require(kernel_->name != nullptr, "the format of the weights must suit the type of the rows");
}

int64_t PackedWeights::scratch_bytes() const {
  if (kernel_ == nullptr) return 0;
  return whole_lines(kernel_->transposes_weights != 0 ? k_ * n_ * element_bytes_
                                                      : kernel_->scratch_bytes);
}

std::string PackedWeights::describe() const {
  if (is_narrow()) return std::string(", ") + nnp_traits_of(packing_.type).name;
  return kernel_ != nullptr && nnp_pairs(kernel_) != 0 ? ", paired" : "";
}

void PackedWeights::transpose(const Frame& frame, int64_t offset, std::byte* scratch) const {
  const nnp_copy_block block{.size = sizeof(float),
                             .rows = n_,
                             .columns = k_,
                             .x_row_stride = 1,
                             .x_column_stride = NNP_HALF_PANEL_WIDTH,
                             .y_row_stride = k_,
                             .y_column_stride = 1};
  frame.kernels->copy->copy(&block, at<float>(frame, {.offset = offset}), scratch);
}

}  // namespace nnplay::player

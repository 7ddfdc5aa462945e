// Checks packed weights, and finds their format.
#include "src/steps/product/packed_weights.h"

#include <array>

#include "src/steps/loops.h"
#include "src/steps/product/layer_output.h"

namespace nnplay::player {
namespace {

nnp_narrow_type narrow_type(ElementType type) {
  switch (type) {
    case ElementType::F16: return NNP_NARROW_F16;
    case ElementType::BF16: return NNP_NARROW_BF16;
    case ElementType::I8: return NNP_NARROW_INT8;
    case ElementType::U8: return NNP_NARROW_INT4;
    default: reject_model("packed weights must be float32, 16-bit floats or bytes");
  }
}

}  // namespace

void PackedWeights::bind(const Binder& binder, const Tensor& packed, int format_argument,
                         int64_t matrices, int64_t k, int64_t n) {
  address_ = packed.address;
  k_ = k;
  n_ = n;
  narrow_ = packed.type != ElementType::F32;
  if (!narrow_) return require_panels(packed, matrices, k, n);

  format_ = {.type = narrow_type(packed.type), .block = k};
  if (is_integer(packed.type)) {
    format_.block = binder.argument(operands::Argument{format_argument});
    format_.has_zeros = binder.argument(operands::Argument{format_argument + 1}) != 0;
  }
  require(format_.block >= 1 && format_.block <= k,
          "a block of weights must have from 1 to k rows");
  // No format takes more than this for a row.
  checked_mul(k, int64_t{3} * NNP_NARROW_SCALE_BYTES);
  checked_add(n, NNP_PANEL_WIDTH);
  element_bytes_ = size_of(packed.type);
  panels_ = divide_up(n, NNP_PANEL_WIDTH);
  panel_bytes_ = nnp_narrow_panel_bytes(&format_, k);
  const int64_t bytes = checked_mul(checked_mul(panel_bytes_, panels_), matrices);
  const int last = packed.rank - 1;
  require(last >= 0 && packed.extent[last] == bytes / element_bytes_ && packed.contiguous(last),
          "narrow weights must be contiguous, and of the size that their panels take");
}

std::string PackedWeights::describe() const {
  static constexpr std::array kNames = {", f16", ", bf16", ", int8", ", int4"};
  return narrow_ ? kNames[format_.type] : "";
}

}  // namespace nnplay::player

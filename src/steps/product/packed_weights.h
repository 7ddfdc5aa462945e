// The weights of a product, in any of the packed formats, and the kernel that multiplies by them.
#pragma once

#include <string>

#include "kernels/product_kernel.h"
#include "schema/pairing.h"
#include "src/steps/step.h"

namespace nnplay::player {

class PackedWeights {
 public:
  /// Where a panel is: at a column of one of the matrices that begin `offset` elements in.
  struct Place {
    int64_t offset = 0;
    int64_t matrix = 0;
    int64_t column = 0;
  };

  /// `packing` is the step's, or null. Rows of bytes imply Integer8 weights.
  explicit PackedWeights(const schema::Packing* packing, bool for_bytes = false)
      : table_(packing), for_bytes_(for_bytes) {}

  /// Rejects `packed` unless its last axis holds `matrices` of k x n.
  void bind(const Binder& binder, const Tensor& packed, int64_t matrices, int64_t k, int64_t n);
  /// After `bind`, for a step that has pair sums.
  void bind_pairing(const Binder& binder, float weight_level, int64_t taps);
  /// Rejects the model if no kernel of this CPU takes the weights.
  void choose_kernel(const Binder& binder, nnp_product_shape shape);

  bool is_narrow() const { return nnp_traits_of(packing_.type).row_bytes != 0; }
  const nnp_product_kernel& kernel() const { return *kernel_; }
  int64_t scratch_bytes() const;
  /// What to add to a step's description, as ", int8".
  std::string describe() const;

  /// Puts the matrix at `offset` into the scratch, for a kernel that `transposes_weights`.
  void transpose(const Frame& frame, int64_t offset, std::byte* scratch) const;

  template <class T>
  const T* at(const Frame& frame, const Place& place) const {
    return frame.at<T>({address_.block, address_.offset + place.offset * element_bytes_ +
                                            place.matrix * matrix_bytes_ +
                                            place.column / NNP_PANEL_WIDTH * panel_bytes_});
  }
  nnp_narrow_weights narrow_at(const Frame& frame, const Place& place) const {
    const auto* scales = at<uint8_t>(frame, {place.offset, place.matrix}) + row_scales_start_;
    return {packing_, at<uint8_t>(frame, place),
            packing_.type == NNP_WEIGHTS_INT16 ? reinterpret_cast<const float*>(scales) : nullptr};
  }

  /// Runs `product`, whose rows are floats, with the weights from `place` on as its b.
  void multiply(const Frame& frame, nnp_product& product, const Place& place,
                float* scratch) const {
    const nnp_narrow_weights narrow = narrow_at(frame, place);
    product.b = kernel_->transposes_weights != 0 ? scratch : at<float>(frame, place);
    product.narrow = &narrow;
    product.scratch = scratch;
    nnp_pairs(kernel_) != 0 ? multiply_paired(frame, product, place.column)
                            : kernel_->multiply(&product);
    product.narrow = nullptr;
  }

 private:
  void multiply_paired(const Frame& frame, nnp_product product, int64_t column) const;

  const schema::Packing* table_;
  bool for_bytes_;
  nnp_packing packing_{};
  const nnp_product_kernel* kernel_ = nullptr;
  Address address_;
  nnp_pairing_parts parts_{};
  Address pair_sums_;
  Address column_scales_;
  Address live_terms_;
  float weight_level_ = 0;
  int64_t k_ = 0;
  int64_t n_ = 0;
  int64_t element_bytes_ = 0;
  int64_t matrix_bytes_ = 0;
  int64_t panel_bytes_ = 0;
  int64_t row_scales_start_ = 0;
};

}  // namespace nnplay::player

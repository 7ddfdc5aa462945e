// The weights of a product: float32 panels, or the narrow ones of schema/narrow_panels.h.
#pragma once

#include <string>

#include "kernels/product.h"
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

  /// Rejects `packed` unless its last axis holds `matrices` of k x n. The format of codes is in the
  /// step's arguments from `format_argument` on.
  void bind(const Binder& binder, const Tensor& packed, int format_argument, int64_t matrices,
            int64_t k, int64_t n);
  /// `rows` are those of the whole product, lest the way that threads share it change a bit.
  void choose_kernel(int64_t rows) { few_rows_ = rows <= NNP_PRODUCT_FEW_ROWS; }

  Address address() const { return address_; }
  bool narrow() const { return narrow_; }
  int64_t scratch_bytes() const {
    return narrow_ && !few_rows_ ? NNP_PRODUCT_NARROW_SCRATCH * int64_t{sizeof(float)} : 0;
  }
  /// What to add to a step's description, as ", int8".
  std::string describe() const;

  nnp_narrow_weights narrow_at(const Frame& frame, const Place& place) const {
    const int64_t panel = place.matrix * panels_ + place.column / NNP_PANEL_WIDTH;
    return {format_,
            frame.at<uint8_t>(address_) + place.offset * element_bytes_ + panel * panel_bytes_};
  }

  /// Runs `product` with the weights from `place` on as its b.
  void multiply(const Frame& frame, nnp_product& product, const Place& place,
                float* scratch) const {
    const nnp_product_kernels& kernels = *frame.kernels->product;
    if (!narrow_) {
      product.b = frame.at<float>(address_) + place.offset +
                  (place.matrix * nnp_padded_columns(n_) + place.column) * k_;
      return kernels.multiply(&product);
    }
    const nnp_narrow_weights b = narrow_at(frame, place);
    few_rows_ ? kernels.multiply_few(&product, &b) : kernels.multiply_narrow(&product, &b, scratch);
  }

 private:
  Address address_;
  int64_t k_ = 0;
  int64_t n_ = 0;
  bool narrow_ = false;

  nnp_narrow_format format_{};
  bool few_rows_ = false;
  int64_t element_bytes_ = 0;
  /// Of each matrix.
  int64_t panels_ = 0;
  int64_t panel_bytes_ = 0;
};

}  // namespace nnplay::player

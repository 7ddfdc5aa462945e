// The direct IntegerLayer: a product whose rows are the bytes under each pixel of y.
#include <algorithm>

#include "src/steps/conv/integer_layer.h"
#include "src/steps/conv/integer_rows.h"
#include "src/steps/conv/window_rows.h"
#include "src/steps/product/integer_output.h"
#include "src/steps/product/product.h"

namespace nnplay::player {
namespace {

class IntegerProduct final : public Step {
 public:
  [[gnu::cold]] explicit IntegerProduct(const schema::IntegerLayer& operation)
      : geometry_(*operation.conv()),
        output_(operation),
        product_(operation.conv()->packing(), output_),
        groups_(operation.conv()->groups()) {}

  [[gnu::cold]] void bind(Binder& binder) override {
    const Tensor x = binder.read(operands::kX);
    const Tensor weights = binder.read(operands::layer::kWeights);
    floats_ = x.type == ElementType::F32;
    output_.bind(binder, groups_, floats_);
    geometry_.bind_pixels(binder, x, output_.y());
    const bool pointwise = geometry_.pointwise();
    require(x.type == ElementType::U8 || (floats_ && pointwise && groups_ == 1),
            "an integer layer must read bytes, or floats if it is pointwise and has one group");
    require(x.contiguous(4), "the channels of an integer layer must be contiguous");
    require(x.extent[4] % groups_ == 0, "the groups must divide the channels");
    require(weights.rank == 1, "a Conv's weights must have one axis");
    const int64_t channels = x.extent[4] / groups_;
    checked_add(checked_mul(geometry_.taps(), x.extent[4]), NNP_TERM_MULTIPLE);
    const int64_t terms = geometry_.taps() * channels;
    output_.bind_product(binder, groups_, nnp_padded_terms(terms));
    flops_ = checked_mul(output_.y().elements(), checked_mul(terms, 2));

    Product<IntegerOutput>::Operands operands{.a = x, .b = weights, .groups = groups_};
    if (floats_ || channels % NNP_TERM_MULTIPLE != 0) {
      copied_.bind(x.type, channels);
      operands.a_is_matrix = floats_;
      operands.run_length = nnp_padded_terms(terms);
      operands.source = &copied_;
    } else {
      window_.bind(x.extent[4], 1);
      operands.a_is_matrix = pointwise;
      operands.runs = geometry_.taps();
      operands.run_length = channels;
      // Windows that are read in place overlap.
      operands.new_terms = 2 * channels;
      operands.source = pointwise ? nullptr : &window_;
    }
    product_.bind(binder, operands);
  }

  void run(const Frame& frame) override { product_.run(frame); }

  [[gnu::cold]] std::string describe() const override {
    return geometry_.describe() + (floats_ ? " dynamic" : " direct");
  }
  int64_t flops() const override { return flops_; }

 private:
  ConvGeometry geometry_;
  WindowRows<uint8_t> window_{geometry_};
  IntegerRows copied_{geometry_};
  IntegerOutput output_;
  Product<IntegerOutput> product_;
  int64_t groups_;
  bool floats_ = false;
  int64_t flops_ = 0;
};

}  // namespace

[[gnu::cold]] std::unique_ptr<Step> make_integer_product(const schema::IntegerLayer& operation) {
  return std::make_unique<IntegerProduct>(operation);
}

}  // namespace nnplay::player

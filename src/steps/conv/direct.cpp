// Direct convolution: a product whose rows are the pixels of y. It reads x where it lies, but for
// images of few channels, which go through a PaddedBand.
#include "src/steps/conv/conv.h"
#include "src/steps/conv/padded_band.h"
#include "src/steps/conv/window_rows.h"
#include "src/steps/product/layer_output.h"
#include "src/steps/product/product.h"

namespace nnplay::player {
namespace {

/// From here on a tap's own run is long enough to hide the cost of starting it.
constexpr int64_t kChannelsWorthARun = 64;
constexpr int64_t kMostSlidingChannels = 4;

class DirectConv final : public BandLayer {
 public:
  [[gnu::cold]] DirectConv(const ConvGeometry& geometry, const schema::Activation* activation,
                           int64_t groups, const schema::Packing* packing, float weight_level)
      : geometry_(geometry),
        output_(activation),
        product_(packing, output_),
        groups_(groups),
        weight_level_(weight_level) {}
  [[gnu::cold]] explicit DirectConv(const schema::Conv& operation)
      : DirectConv(ConvGeometry(operation), operation.activation(), operation.groups(),
                   operation.packing(), operation.weight_level()) {}

  [[gnu::cold]] void bind(Binder& binder) override {
    const Tensor x = binder.read(operands::kX);
    const Tensor weights = binder.read(operands::layer::kWeights);
    output_.bind(binder, groups_);
    geometry_.bind_planar(binder, x, output_.y());
    const int64_t channels = x.extent[4];
    require(channels % groups_ == 0, "the groups must divide the channels");
    require(weights.rank == 1 && weights.contiguous(0),
            "a Conv's weights must be one contiguous axis");

    const ConvAxis& w = geometry_.w();
    const bool dense = groups_ == 1 && w.dilation == 1 && w.x_stride == channels;
    const bool banded = groups_ == 1 && band_.bind(x);
    require(banded || x.contiguous(4) || output_.y().elements() == 0,
            "the channels of this Conv must be contiguous");
    // Weights of the right size bound the taps, and those of any other are rejected below.
    const bool sparse = groups_ == 1 && output_.y().elements() > 0 &&
                        geometry_.taps() <= weights.extent[0] &&
                        geometry_.live_taps(channels).of_terms < 1 && !banded;
    const bool by_lines = banded || (dense && channels < kChannelsWorthARun && !sparse);
    const int64_t run_taps = by_lines ? w.taps : 1;
    window_.bind(channels, run_taps, sparse);
    const RowSource<float>* source = geometry_.pointwise() ? nullptr : &window_;
    product_.bind(binder, {.a = x,
                           .b = weights,
                           .a_is_matrix = geometry_.pointwise(),
                           .runs = geometry_.taps() / run_taps,
                           .run_length = run_taps * (channels / groups_),
                           .groups = groups_,
                           .source = banded ? &band_ : source,
                           .weight_level = weight_level_,
                           .taps = geometry_.taps(),
                           .is_sparse = sparse});
  }

  void run(const Frame& frame) override { product_.run(frame); }

  BandTraits traits() const override {
    BandTraits traits = geometry_.band_traits();
    traits.splits_channels = groups_ == 1;
    traits.copies_rows =
        output_.y().elements() > 0 && product_.weights().kernel().tiling->copies_rows != 0;
    return traits;
  }

  void prepare(const Frame& frame) const override { product_.prepare(frame, frame.scratch(0)); }

  void compute(const Frame& frame, const Band& band) const override {
    const int64_t width = geometry_.w().y_extent;
    const int64_t top = band.image * geometry_.h().y_extent;
    const bool pads = band.y_is_padded && product_.weights().kernel().transposes_weights == 0;
    int64_t columns = pads ? nnp_padded_columns(band.channels) : band.channels;
    if (groups_ > 1) columns = output_.group_columns();
    product_.run_part(frame,
                      {(top + band.rows.begin) * width, (top + band.rows.end) * width,
                       band.first_channel, columns},
                      frame.scratch(0));
  }

  [[gnu::cold]] std::string describe() const override {
    return geometry_.describe() + " direct" + product_.weights().describe();
  }
  int64_t flops() const override { return product_.flops(); }

 private:
  ConvGeometry geometry_;
  WindowRows<float> window_{geometry_};
  PaddedBand band_{geometry_};
  LayerOutput output_;
  Product<LayerOutput> product_;
  int64_t groups_;
  float weight_level_;
};

/// With few channels, the product's runs are too short. A kernel that slides the window along a row
/// of x, where it lies, then does better.
class WindowedConv final : public ChoosingLayer {
 public:
  [[gnu::cold]] explicit WindowedConv(const schema::Conv& operation)
      : geometry_(operation),
        product_(operation),
        sliding_(make_depthwise_conv(operation, NNP_SOURCES_ALL)) {}

 private:
  [[gnu::cold]] BandLayer& choose(const Binder& binder) override {
    const Tensor x = binder.read(operands::kX);
    const Tensor y = binder.write(operands::kY);
    geometry_.bind_planar(binder, x, y);
    const ConvAxis& w = geometry_.w();
    const bool slides = x.extent[4] > 0 && x.extent[4] <= kMostSlidingChannels && w.dilation == 1 &&
                        y.extent[4] % NNP_HALF_PANEL_WIDTH == 0 &&
                        binder.read(operands::layer::kWeights).type == ElementType::F32 &&
                        binder.kernels().depthwise->suits_all_sources(w.taps, w.stride, w.y_extent);
    return slides ? *sliding_ : product_;
  }

  ConvGeometry geometry_;
  DirectConv product_;
  std::unique_ptr<BandLayer> sliding_;
};

}  // namespace

[[gnu::cold]] std::unique_ptr<BandLayer> make_direct_conv(const schema::Conv& operation) {
  if (operation.groups() == 1 && ConvGeometry(operation).w().taps > 1) {
    return std::make_unique<WindowedConv>(operation);
  }
  return std::make_unique<DirectConv>(operation);
}

[[gnu::cold]] std::unique_ptr<BandLayer> make_pointwise_conv(const schema::Activation* activation) {
  return std::make_unique<DirectConv>(ConvGeometry(), activation, 1, nullptr, 0);
}

}  // namespace nnplay::player

// A convolution whose weights allow Winograd's algorithm. Each shape gets whichever of its tiles is
// fastest on this CPU, or else the direct algorithm.
#include "kernels/product_kernel.h"
#include "src/steps/winograd/winograd.h"

namespace nnplay::player {
namespace {

class ChosenConv final : public ChoosingLayer {
 public:
  [[gnu::cold]] explicit ChosenConv(const schema::Conv& operation)
      : geometry_(operation),
        may_pair_(operation.weight_level() != 0),
        direct_(make_direct_conv(operation)),
        winograd_(operation) {}

 private:
  [[gnu::cold]] BandLayer& choose(const Binder& binder) override {
    const Tensor x = binder.read(operands::kX);
    const Tensor y = binder.write(operands::kY);
    geometry_.bind(binder, x, y);
    const auto plan = x.extent[4] > 0 && y.elements() > 0 ? plan_for(binder, x, y) : std::nullopt;
    if (!plan) return *direct_;
    winograd_.set_plan(*plan);
    return winograd_;
  }

  std::optional<WinogradPlan> plan_for(const Binder& binder, const Tensor& x,
                                       const Tensor& y) const {
    ConvSizes sizes = geometry_.sizes();
    sizes.batch = y.extent[0];
    sizes.channels = x.extent[4];
    sizes.outputs = y.extent[4];
    // The weights must exist before anything is counted for each tap.
    require_panels(binder.read(operands::layer::kWeights), geometry_.taps(), sizes.channels,
                   sizes.outputs);
    const nnp_product_kernels& kernels = *binder.kernels().product;
    const nnp_product_shape shape{y.elements() / sizes.outputs, sizes.outputs, geometry_.taps(),
                                  sizes.channels, may_pair_ ? 1 : 0};
    const bool pairs = nnp_pairs(nnp_choose_kernel(kernels.list, NNP_WEIGHTS_FLOAT32, &shape)) != 0;
    // What is left of the plain product's time, once the rows are copied too.
    const double paired = 0.76 + 13.0 / static_cast<double>(sizes.outputs);
    const LiveTaps live = geometry_.live_taps(sizes.channels);
    const ConvMachine machine{.lanes = kernels.lanes,
                              .direct_share = live.of_terms * (pairs ? paired : 1),
                              .weights_share = live.of_weights,
                              .fuses = kernels.transform_and_multiply != nullptr};
    return ConvCost(sizes, machine).best(winograd_.stored_tile());
  }

  ConvGeometry geometry_;
  bool may_pair_;
  std::unique_ptr<BandLayer> direct_;
  WinogradConv winograd_;
};

}  // namespace

[[gnu::cold]] std::unique_ptr<BandLayer> make_chosen_conv(const schema::Conv& operation) {
  return std::make_unique<ChosenConv>(operation);
}

}  // namespace nnplay::player

// The PackMatrix step: puts matrices that are only known at run time into panels.
#include <algorithm>

#include "kernels/product.h"
#include "schema/panels.h"
#include "src/steps/contract.h"
#include "src/steps/loops.h"
#include "src/steps/product/layer_output.h"

namespace nnplay::player {
namespace {

class PackMatrix final : public Step {
 public:
  void bind(Binder& binder) override {
    const Tensor b = binder.read(operands::kX);
    const Tensor packed = binder.write(operands::kY);
    const int batch_axes = b.rank - 2;
    require(b.type == ElementType::F32 && batch_axes >= 0 && packed.rank == batch_axes + 1 &&
                same_extents(b, packed, batch_axes),
            "a PackMatrix must write one packed matrix for each float32 matrix that it reads");
    k_ = b.extent[batch_axes];
    n_ = b.extent[batch_axes + 1];
    require_panels(packed, 1, k_, n_);
    if (packed.elements() == 0) return;

    b_ = b.address;
    packed_ = packed.address;
    k_stride_ = b.stride[batch_axes];
    n_stride_ = b.stride[batch_axes + 1];
    matrices_ = {};
    for (int axis = 0; axis < batch_axes; ++axis) {
      matrices_.push(b.extent[axis], {b.stride[axis], packed.stride[axis]});
    }
    panels_ = divide_up(n_, NNP_PANEL_WIDTH);
    split_ = Split(matrices_.trips() * panels_, kPanelRowNs * k_, binder.threads());
  }

  void run(const Frame& frame) override {
    frame.parallel_for(split_.tasks, [&](int64_t task, int) {
      pack_panels(frame, split_.begin(task), split_.end(task));
    });
  }

 private:
  static constexpr double kPanelRowNs = 2;

  /// Panels are counted through all the matrices.
  void pack_panels(const Frame& frame, int64_t begin, int64_t end) const {
    int64_t matrix = begin / panels_;
    matrices_.for_each(matrix, divide_up(end, panels_), [&](const Loops<2>::Offsets& offsets) {
      const int64_t before = panels_ * matrix++;
      const int64_t first = std::max<int64_t>(begin - before, 0) * NNP_PANEL_WIDTH;
      const int64_t stop = std::min((end - before) * NNP_PANEL_WIDTH, n_);
      frame.kernels->product->pack(frame.at<float>(b_) + offsets[0] + first * n_stride_, k_,
                                   stop - first, k_stride_, n_stride_,
                                   frame.at<float>(packed_) + offsets[1] + first * k_);
    });
  }

  Address b_;
  Address packed_;
  int64_t k_ = 0;
  int64_t n_ = 0;
  int64_t k_stride_ = 0;
  int64_t n_stride_ = 0;
  int64_t panels_ = 0;
  Loops<2> matrices_;
  Split split_;
};

[[gnu::cold]] std::unique_ptr<Step> make_step(const schema::PackMatrix& operation) {
  require(operation.layout() == schema::WeightLayout::Panels16, "a PackMatrix must make panels");
  return std::make_unique<PackMatrix>();
}

void check_enums(const schema::PackMatrix& operation, const Vocabulary& vocabulary) {
  vocabulary.check(operation.layout());
}

}  // namespace

template <>
Contract<schema::PackMatrix> contract() {
  return {make_step, check_enums, bounded_by_memory};
}

}  // namespace nnplay::player

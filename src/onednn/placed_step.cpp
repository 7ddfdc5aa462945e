#include "src/onednn/placed_step.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>
#include <utility>
#include <vector>

#include "kernels/reduce.h"
#include "src/onednn/plugin.h"
#include "src/onednn/staging.h"
#include "src/steps/product/late_activation.h"

namespace nnplay::player::onednn {
namespace {

using Primitive = std::unique_ptr<nnp_onednn_primitive, void (*)(nnp_onednn_primitive*)>;
using Weights = std::unique_ptr<nnp_onednn_weights, void (*)(nnp_onednn_weights*)>;
using Offsets = Loops<Layer::kOperands>::Offsets;

struct ChargedWeights {
  Charge charge;
  Weights weights;
};

/// A piece, with what computes it.
struct Call : Piece {
  const nnp_onednn_primitive* primitive = nullptr;
  const nnp_onednn_weights* weights = nullptr;
  /// Where in a thread's scratch each dense copy goes, in floats, if one is needed. oneDNN's own
  /// scratch comes first.
  std::optional<int64_t> staged_x;
  std::optional<int64_t> staged_y;
  std::optional<int64_t> staged_weights;
  std::optional<int64_t> staged_bias;
};

enum class Outcome : uint8_t { Done, Declined, Failed };

/// oneDNN's maximum skips a NaN, and is never below the lowest finite float.
bool suits_max_pool(const nnp_kernels& kernels, const float* x, int64_t count) {
  const nnp_reduction least = {.op = NNP_REDUCE_MIN, .count = 1, .length = count, .divisor = 1};
  float lowest = 0;
  kernels.reduce->along(&least, x, &lowest);
  return lowest > -INFINITY;
}

class PlacedStep final : public Step {
 public:
  PlacedStep(std::unique_ptr<Step> native, const schema::Step& table, const std::byte* weights,
             const nnp_onednn& plugin, Budget& budget)
      : native_(std::move(native)),
        table_(table),
        file_weights_(weights),
        plugin_(plugin),
        budget_(budget) {}

  void bind(Binder& binder) override {
    calls_.clear();
    primitives_.clear();
    native_->bind(binder);
    calls_ = plan_calls(binder);
    int64_t scratch = 0;
    for (Call& call : calls_) scratch = std::max(scratch, lay_out_scratch(call));
    if (!calls_.empty()) binder.need_scratch(scratch);
  }

  void run(const Frame& frame) override {
    if (calls_.empty()) return native_->run(frame);
    std::atomic<Outcome> outcome = Outcome::Done;
    const int64_t count = std::ssize(calls_);
    frame.parallel_for(layer_.repeats.trips() * count, [&](int64_t task, int thread) {
      layer_.repeats.for_each(task / count, task / count + 1, [&](const Offsets& offsets) {
        const Outcome piece =
            compute(frame, calls_[task % count], offsets, frame.scratch<float>(thread));
        if (piece != Outcome::Done) outcome = piece;
      });
    });
    if (outcome == Outcome::Declined) native_->run(frame);
    if (outcome == Outcome::Failed) {
      throw Error(NNP_OUT_OF_MEMORY, "oneDNN failed, most likely for lack of memory");
    }
  }

  void trim() override {
    calls_ = {};
    primitives_.clear();
    reordered_.clear();
  }

  schema::Backend backend() const override {
    return calls_.empty() ? schema::Backend::Native : schema::Backend::OneDnn;
  }

  std::string describe() const override {
    if (calls_.empty()) return native_->describe();
    return native_->describe() + " by " + plugin_.name(calls_.front().primitive);
  }

  int64_t flops() const override { return native_->flops(); }

 private:
  /// None if oneDNN declines any piece.
  std::vector<Call> plan_calls(const Binder& binder) {
    const std::optional<Layer> layer = layer_of(table_, binder);
    if (!layer) return {};
    layer_ = *layer;
    const std::array matrix = {layer_.weights.offset, layer_.depth(), layer_.y.extent[kChannels]};
    if (std::exchange(reordered_matrix_, matrix) != matrix) reordered_.clear();

    const bool fuses = plugin_.fuses(&layer_.activation) != 0;
    own_activation_.reset();
    if (!fuses && layer_.activation.function != NNP_Identity) {
      own_activation_.emplace(layer_.activation, binder);
    }
    std::vector<Call> calls;
    for (const Piece& piece : cut_into_pieces(layer_)) {
      Call& call = calls.emplace_back(Call{piece});
      call.problem.has_bias = static_cast<bool>(layer_.bias);
      call.problem.adds_to_y = static_cast<bool>(layer_.residual);
      if (fuses) call.problem.activation = layer_.activation;
      call.primitive = primitive_for(call.problem);
      if (call.primitive == nullptr) return {};
      if (layer_.kind != NNP_ONEDNN_CONV && layer_.kind != NNP_ONEDNN_PRODUCT) continue;
      call.weights = weights_for(binder.kernels(), call);
      if (call.weights == nullptr) return {};
    }
    return calls;
  }

  /// Most pieces are alike, and share one.
  const nnp_onednn_primitive* primitive_for(const nnp_onednn_problem& problem) {
    std::vector<int64_t> sizes = {problem.y_channels};
    for (const nnp_onednn_axis& axis : problem.axes) {
      sizes.insert(sizes.end(), {axis.x_extent, axis.y_extent, axis.before, axis.after});
    }
    Primitive& primitive =
        primitives_.try_emplace(sizes, nullptr, plugin_.free_primitive).first->second;
    if (!primitive) primitive.reset(plugin_.create(&problem));
    return primitive.get();
  }

  const nnp_onednn_weights* weights_for(const nnp_kernels& kernels, const Call& call) {
    std::vector<ChargedWeights>& layouts = reordered_[call.y.first[kChannels]];
    for (const auto& [charge, weights] : layouts) {
      if (plugin_.suits(weights.get(), call.primitive)) return weights.get();
    }
    const int64_t floats = layer_.depth() * call.problem.y_channels;
    const Charge for_plain(budget_, floats * sizeof(float));
    Charge charge(budget_, plugin_.weights_bytes(call.primitive));
    std::vector<float> plain(floats);
    const auto* packed = reinterpret_cast<const float*>(file_weights_ + layer_.weights.offset);
    unpack(kernels, layer_, call.y, layer_.depth(), packed, plain.data());
    // oneDNN leaves the padding out, where an infinite weight must make NaN of its zeros.
    if (!std::ranges::all_of(plain, [](float weight) { return std::isfinite(weight); })) {
      return nullptr;
    }
    Weights weights(plugin_.reorder(call.primitive, plain.data()), plugin_.free_weights);
    if (!weights) return nullptr;
    layouts.push_back({std::move(charge), std::move(weights)});
    return layouts.back().weights.get();
  }

  /// Returns its size in bytes.
  int64_t lay_out_scratch(Call& call) const {
    constexpr int64_t kLineFloats = 64 / sizeof(float);
    int64_t used = 0;
    const auto take = [&](int64_t floats) {
      return std::exchange(used, used + divide_up(floats, kLineFloats) * kLineFloats);
    };
    take(divide_up(plugin_.scratch_bytes(call.primitive), sizeof(float)));
    const int64_t columns = call.problem.y_channels;
    if (!call.x.is_dense_in(layer_.x)) call.staged_x = take(call.x.elements());
    if (!call.y.is_dense_in(layer_.y)) call.staged_y = take(call.y.elements());
    if (layer_.kind == NNP_ONEDNN_PLAIN_PRODUCT)
      call.staged_weights = take(layer_.depth() * columns);
    if (layer_.bias && layer_.matrices > 1) call.staged_bias = take(columns);
    return used * int64_t{sizeof(float)};
  }

  Outcome compute(const Frame& frame, const Call& call, const Offsets& offsets,
                  float* scratch) const {
    const nnp_kernels& kernels = *frame.kernels;
    const auto start = [&](const Tensor& image, int operand, const Box& box) {
      return frame.at<float>(image.address) + offsets[operand] + box.offset_in(image);
    };
    float* y = start(layer_.y, Layer::kY, call.y);
    nnp_onednn_operands operands = {.x = start(layer_.x, Layer::kX, call.x),
                                    .weights = call.weights,
                                    .y = call.staged_y ? scratch + *call.staged_y : y,
                                    .scratch = scratch};
    if (call.staged_x) {
      gather(kernels, call.x, layer_.x, operands.x, scratch + *call.staged_x);
      operands.x = scratch + *call.staged_x;
    }
    if (layer_.kind == NNP_ONEDNN_MAX_POOL &&
        !suits_max_pool(kernels, operands.x, call.x.elements())) {
      return Outcome::Declined;
    }
    if (call.staged_weights) {
      const float* packed = frame.at<float>(layer_.weights) + offsets[Layer::kWeights];
      unpack(kernels, layer_, call.y, layer_.depth(), packed, scratch + *call.staged_weights);
      operands.plain_weights = scratch + *call.staged_weights;
    }
    if (call.staged_bias) {
      unpack(kernels, layer_, call.y, 1, frame.at<float>(layer_.bias), scratch + *call.staged_bias);
      operands.bias = scratch + *call.staged_bias;
    } else if (layer_.bias) {
      operands.bias = frame.at<float>(layer_.bias) + call.y.first[kChannels];
    }
    if (layer_.residual) {
      const float* residual = start(layer_.residual, Layer::kResidual, call.y);
      const bool in_place = residual == operands.y && call.y.is_dense_in(layer_.residual);
      if (!in_place) gather(kernels, call.y, layer_.residual, residual, operands.y);
    }

    if (!plugin_.run(call.primitive, &operands)) return Outcome::Failed;

    if (own_activation_) own_activation_->apply(frame, operands.y, 1, call.y.elements(), 0);
    if (call.staged_y) scatter(kernels, call.y, layer_.y, operands.y, y);
    return Outcome::Done;
  }

  std::unique_ptr<Step> native_;
  const schema::Step& table_;
  const std::byte* file_weights_;
  const nnp_onednn& plugin_;
  Budget& budget_;

  Layer layer_;
  /// One that the player's kernel applies, to each piece while it is in the cache.
  std::optional<LateActivation> own_activation_;
  /// Empty if the native step runs.
  std::vector<Call> calls_;
  std::map<std::vector<int64_t>, Primitive> primitives_;
  /// By a slab's first column, its weights in each layout that a binding has asked for.
  std::map<int64_t, std::vector<ChargedWeights>> reordered_;
  /// The offset, rows and columns of the matrix that those were made from.
  std::array<int64_t, 3> reordered_matrix_{};
};

}  // namespace

std::unique_ptr<Step> place(std::unique_ptr<Step> native, const schema::Step& table,
                            const std::byte* weights, Budget& budget) {
  const bool covered =
      table.operation_as_Conv() || table.operation_as_MatMul() || table.operation_as_Pool();
  const nnp_onednn* plugin = covered ? find_plugin() : nullptr;
  if (plugin == nullptr) return native;
  return std::make_unique<PlacedStep>(std::move(native), table, weights, *plugin, budget);
}

}  // namespace nnplay::player::onednn

// One layer of a chain, with the operands that the chain has picked out for it.
//
// A layer binds as if the images between the layers were whole tensors. Each of its operands gets a
// memory of its own, so the chain can put a buffer of a few rows where a band expects its rows.
#pragma once

#include <algorithm>
#include <array>

#include "src/steps/conv/band_layer.h"
#include "src/steps/loops.h"

namespace nnplay::player {

/// What a layer's own step would have. A Conv has the most reads, and a Pool the most arguments.
struct LinkOperands {
  static constexpr int kMostReads = operands::layer::kTransformed + 1;
  static constexpr int kMostArguments = operands::window::kPadAfter + 3;

  std::array<Tensor, kMostReads> reads;
  Tensor y;
  std::array<int64_t, kMostArguments> arguments{};
  int argument_count = 0;
};

class Link final : Binder {
 public:
  /// The memories of a frame: none, each read, and y.
  using Blocks = std::array<std::byte*, LinkOperands::kMostReads + 2>;
  static constexpr uint32_t kXBlock = 1;
  static constexpr uint32_t kYBlock = LinkOperands::kMostReads + 1;

  explicit Link(std::unique_ptr<BandLayer> layer) : layer(std::move(layer)) {}

  /// Binds the layer to `operands`, and returns the scratch that it needs.
  int64_t bind(const Binder& chain, bool is_first, bool is_last) {
    is_first_ = is_first;
    chain_ = &chain;
    is_last_ = is_last;
    own_scratch_ = shared_scratch_ = 0;
    layer->bind(*this);
    traits = layer->traits();
    own_scratch_ = whole_lines(own_scratch_);
    return checked_add(own_scratch_, whole_lines(shared_scratch_));
  }

  /// The layer's view of a task: it finds its operands in `blocks`, which this fills, and has the
  /// scratch to itself.
  Frame frame_in(const Frame& chain, Blocks& blocks, std::byte* scratch) const {
    blocks[0] = nullptr;
    for (int i = 0; i < LinkOperands::kMostReads; ++i)
      blocks[i + 1] = chain.at(operands.reads[i].address);
    blocks[kYBlock] = chain.at(operands.y.address);
    return {.kernels = chain.kernels,
            .blocks = blocks.data(),
            .shared_scratch = scratch + own_scratch_,
            .thread_scratch = scratch};
  }

  std::unique_ptr<BandLayer> layer;
  /// The images between layers have no address.
  LinkOperands operands;
  BandTraits traits{};

 private:
  static Tensor in_block(Tensor tensor, uint32_t block) {
    tensor.address = {block, 0};
    return tensor;
  }

  int read_count() const override { return LinkOperands::kMostReads; }
  int argument_count() const override { return operands.argument_count; }
  Tensor optional_read(operands::Read index) const override {
    const bool present = index == operands::kX || (index < read_count() && operands.reads[index]);
    return present ? in_block(operands.reads[index], index + 1) : Tensor{};
  }
  Tensor optional_write(operands::Write /*index*/) const override {
    return in_block(operands.y, kYBlock);
  }
  int64_t argument(operands::Argument index) const override {
    require(index >= 0 && index < operands.argument_count, "a step lacks an argument");
    return operands.arguments[index];
  }

  const nnp_kernels& kernels() const override { return chain_->kernels(); }
  int threads() const override { return 1; }
  bool keeps_denormals() const override { return is_last_ && chain_->keeps_denormals(); }
  bool x_is_cached() const override { return !is_first_; }
  bool y_is_cached() const override { return !is_last_; }
  void need_scratch(int64_t bytes) override { own_scratch_ = std::max(own_scratch_, bytes); }
  void need_shared_scratch(int64_t bytes) override {
    shared_scratch_ = std::max(shared_scratch_, bytes);
  }

  const Binder* chain_ = nullptr;
  bool is_first_ = false;
  bool is_last_ = false;
  int64_t own_scratch_ = 0;
  int64_t shared_scratch_ = 0;
};

}  // namespace nnplay::player

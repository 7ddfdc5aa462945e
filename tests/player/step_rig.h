// Binds and runs one step on memory that a test supplies, without a model around it.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "src/step.h"

namespace nnplay::test {

class StepRig final : public player::Binder {
 public:
  /// Makes the step of an operation that is given as an object, such as a `schema::ConvT`. Its
  /// tasks are cut as for `threads`, and run one after another.
  template <class Object>
  StepRig(const Object& operation, const nnp_kernels& kernels, int threads = 1)
      : kernels_(kernels), threads_(threads) {
    using Table = typename Object::TableType;
    table_.Finish(Table::Pack(table_, &operation));
    step_ = player::make_step(*flatbuffers::GetRoot<Table>(table_.GetBufferPointer()));
  }

  /// An operand on `data`, with its strides put in the form that the player gives them.
  player::Tensor tensor(void* data, const std::vector<int64_t>& extents,
                        const std::vector<int64_t>& strides, ElementType type = ElementType::F32) {
    player::Tensor tensor{.address = {static_cast<uint32_t>(blocks_.size()), 0},
                          .type = type,
                          .rank = static_cast<int>(extents.size())};
    blocks_.push_back(static_cast<std::byte*>(data));
    std::ranges::copy(extents, tensor.extent.begin());
    for (int axis = 0; axis < tensor.rank; ++axis) {
      tensor.stride[axis] = extents[axis] > 1 && tensor.elements() > 0 ? strides[axis] : 0;
    }
    return tensor;
  }

  void bind() { step_->bind(*this); }

  /// Runs on `scratch`, which has `scratch_bytes()`.
  void run(std::byte* scratch) {
    if (result.elements() == 0) return;
    step_->run({.kernels = &kernels_,
                .blocks = blocks_.data(),
                .shared_scratch = reinterpret_cast<std::byte*>(shared_scratch_.data()),
                .thread_scratch = scratch});
  }

  int64_t scratch_bytes() const { return scratch_bytes_; }

  std::vector<player::Tensor> reads;
  player::Tensor result;
  std::vector<int64_t> arguments;

 private:
  int read_count() const override { return static_cast<int>(reads.size()); }
  player::Tensor read(int index) const override { return reads.at(index); }
  player::Tensor write(int) const override { return result; }
  int64_t argument(int index) const override { return arguments.at(index); }
  player::Tensor optional_read(int index) const override {
    return index < read_count() ? reads[index] : player::Tensor{};
  }
  player::Tensor optional_write(int index) const override {
    return index == 0 ? result : player::Tensor{};
  }
  const nnp_kernels& kernels() const override { return kernels_; }
  int threads() const override { return threads_; }
  void need_scratch(int64_t bytes) override { scratch_bytes_ = bytes; }
  void need_shared_scratch(int64_t bytes) override { shared_scratch_.resize(bytes / 64 + 1); }

  struct alignas(64) Line {
    std::byte bytes[64];
  };

  const nnp_kernels& kernels_;
  int threads_;
  flatbuffers::FlatBufferBuilder table_;
  std::unique_ptr<player::Step> step_;
  std::vector<std::byte*> blocks_{nullptr};
  int64_t scratch_bytes_ = 0;
  std::vector<Line> shared_scratch_;
};

}  // namespace nnplay::test

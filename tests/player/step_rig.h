// Binds and runs one step with no player around it, on any kernel set, with guarded scratch.
#pragma once

#include <memory>
#include <vector>

#include "src/steps/contract.h"
#include "tests/kernels/kernel_sets.h"

namespace nnplay::test {

class StepBench : public player::Binder {
 public:
  /// The step is told of `threads`, and so splits its work, with or without a pool to run it on.
  StepBench(const nnp_kernels& kernels, int threads) : kernels_(kernels), threads_(threads) {}
  virtual ~StepBench() = default;

  /// An operand whose first element is `offset` bytes into `memory`, with its strides put in the
  /// form that the player gives them.
  player::Tensor tensor(void* memory, const std::vector<int64_t>& extents,
                        const std::vector<int64_t>& strides, ElementType type = ElementType::F32,
                        int64_t offset = 0) {
    player::Tensor x{.address = {static_cast<uint32_t>(blocks_.size()), offset},
                     .type = type,
                     .rank = static_cast<int>(extents.size())};
    blocks_.push_back(static_cast<std::byte*>(memory));
    std::copy(extents.begin(), extents.end(), x.extent.begin());
    for (int axis = 0; axis < x.rank; ++axis) {
      x.stride[axis] = extents[axis] > 1 && x.elements() > 0 ? strides[axis] : 0;
    }
    return x;
  }

  /// Runs a step that is bound.
  void play(player::Step& step, player::ThreadPool* pool = nullptr) {
    if (writes[operands::kY].elements() == 0) return;
    const Guarded<std::byte> own(scratch_ * (pool != nullptr ? threads_ : 1), std::byte{0xff});
    const Guarded<std::byte> shared(shared_scratch_, std::byte{0xff});
    step.run({.kernels = &kernels_,
              .blocks = blocks_.data(),
              .shared_scratch = shared.data(),
              .thread_scratch = own.data(),
              .thread_scratch_stride = scratch_,
              .pool = pool});
  }

  std::vector<player::Tensor> reads;
  std::vector<player::Tensor> writes;
  std::vector<int64_t> arguments;

 private:
  static int64_t whole_lines(int64_t bytes) { return (bytes + 63) / 64 * 64; }

  int read_count() const override { return static_cast<int>(reads.size()); }
  int argument_count() const override { return static_cast<int>(arguments.size()); }
  int64_t argument(operands::Argument index) const override { return arguments.at(index); }
  player::Tensor optional_read(operands::Read index) const override {
    return index < reads.size() ? reads[index] : player::Tensor{};
  }
  player::Tensor optional_write(operands::Write index) const override {
    return index < writes.size() ? writes[index] : player::Tensor{};
  }
  const nnp_kernels& kernels() const override { return kernels_; }
  int threads() const override { return threads_; }
  void need_scratch(int64_t bytes) override { scratch_ = whole_lines(bytes); }
  void need_shared_scratch(int64_t bytes) override { shared_scratch_ = whole_lines(bytes); }

  const nnp_kernels& kernels_;
  int threads_;
  int64_t scratch_ = 0;
  int64_t shared_scratch_ = 0;
  std::vector<std::byte*> blocks_ = {nullptr};
};

/// A bench with its own step, made from an operation given as an object, such as `schema::ConvT`.
class StepRig : public StepBench {
 public:
  template <class Object>
  StepRig(const Object& operation, const nnp_kernels& kernels, int threads = 1)
      : StepBench(kernels, threads) {
    using Table = typename Object::TableType;
    table_.Finish(Table::Pack(table_, &operation));
    step_ = player::contract<Table>().make(*flatbuffers::GetRoot<Table>(table_.GetBufferPointer()));
  }

  void bind() { step_->bind(*this); }

  void bind_and_run(player::ThreadPool* pool = nullptr) {
    bind();
    play(*step_, pool);
  }

 private:
  flatbuffers::FlatBufferBuilder table_;
  std::unique_ptr<player::Step> step_;
};

}  // namespace nnplay::test

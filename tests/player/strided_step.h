// Binds and runs one step without a player, on any kernel set, over operands with random strides
// whose memory ends at an inaccessible page.
#pragma once

#include <cstring>
#include <numeric>

#include "src/steps/steps.h"
#include "tests/kernels/kernel_sets.h"

namespace nnplay::test {

using Extents = std::vector<int64_t>;

/// Calls `visit(index)` for each index of `shape`, in row-major order.
template <class Visit>
void for_each_index(const Extents& shape, const Visit& visit) {
  if (std::count(shape.begin(), shape.end(), 0) > 0) return;
  Extents index(shape.size());
  for (bool more = true; more;) {
    visit(index);
    more = false;
    for (size_t axis = shape.size(); axis-- > 0 && !more;) {
      more = ++index[axis] < shape[axis];
      if (!more) index[axis] = 0;
    }
  }
}

/// A tensor and its memory. Copies share the memory.
class Strided {
 public:
  /// Absent.
  Strided() = default;

  Strided(ElementType type, const Extents& shape, const Extents& strides) : shape_(shape) {
    tensor_.type = type;
    tensor_.rank = static_cast<int>(shape.size());
    std::copy(shape.begin(), shape.end(), tensor_.extent.begin());
    int64_t bytes = tensor_.elements() == 0 ? 0 : size_of(type);
    for (int axis = 0; axis < tensor_.rank && bytes > 0; ++axis) {
      tensor_.stride[axis] = shape[axis] == 1 ? 0 : strides[axis];
      const int64_t span = strides[axis] * (shape[axis] - 1) * size_of(type);
      bytes += std::abs(span);
      tensor_.address.offset += std::max<int64_t>(-span, 0);
    }
    memory_ = std::make_shared<Guarded<std::byte>>(bytes, std::byte{0x55});
  }

  /// Dense, in row-major order.
  Strided(ElementType type, const Extents& shape) : Strided(type, shape, dense_strides(shape)) {}

  const Extents& shape() const { return shape_; }
  const player::Tensor& tensor() const { return tensor_; }
  std::span<std::byte> memory() const { return memory_ ? *memory_ : std::span<std::byte>(); }

  template <class T>
  T& at(const Extents& index) const {
    const int64_t offset =
        std::inner_product(index.begin(), index.end(), tensor_.stride.begin(), int64_t{0});
    return reinterpret_cast<T*>(memory_->data() + tensor_.address.offset)[offset];
  }

  double get(const Extents& index) const {
    double value = 0;
    visit(index, [&](auto element) { value = static_cast<double>(element); });
    return value;
  }

  void set(const Extents& index, double value) const {
    visit(index, [&]<class T>(T& element) { element = static_cast<T>(value); });
  }

  template <class Generate>
  void fill(const Generate& generate) const {
    for_each_index(shape_, [&](const Extents& index) { set(index, generate()); });
  }

 private:
  static Extents dense_strides(const Extents& shape) {
    Extents strides(shape.size());
    std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1},
                        std::multiplies());
    return strides;
  }

  template <class Visit>
  void visit(const Extents& index, const Visit& visit) const {
    switch (tensor_.type) {
      case ElementType::F32: return visit(at<float>(index));
      case ElementType::F64: return visit(at<double>(index));
      case ElementType::I8: return visit(at<int8_t>(index));
      case ElementType::I16: return visit(at<int16_t>(index));
      case ElementType::I32: return visit(at<int32_t>(index));
      case ElementType::U64: return visit(at<uint64_t>(index));
      default: return visit(at<int64_t>(index));
    }
  }

  Extents shape_;
  player::Tensor tensor_;
  std::shared_ptr<Guarded<std::byte>> memory_;
};

struct StepOperands {
  std::vector<Strided> reads;
  Strided write;
  Extents arguments;
};

/// A step, bound on construction.
class StridedStep final : player::Binder {
 public:
  template <class Table>
  StridedStep(const Table& table, StepOperands operands, const nnp_kernels& kernels, int threads)
      : operands_(std::move(operands)), kernels_(kernels), threads_(threads) {
    using Operation = typename Table::TableType;
    builder_.Finish(Operation::Pack(builder_, &table));
    const auto* kind = player::find_step_kind(schema::OperationTraits<Operation>::enum_value);
    step_ = kind->make(flatbuffers::GetRoot<Operation>(builder_.GetBufferPointer()));
    blocks_ = {nullptr, operands_.write.memory().data()};
    for (const Strided& read : operands_.reads) blocks_.push_back(read.memory().data());
    step_->bind(*this);
  }

  void run(player::ThreadPool* pool = nullptr) {
    if (operands_.write.tensor().elements() == 0) return;
    step_->run({.kernels = &kernels_,
                .blocks = blocks_.data(),
                .shared_scratch = scratch_ ? scratch_->data() : nullptr,
                .pool = pool});
  }

 private:
  static player::Tensor in_block(const Strided& operand, int block) {
    player::Tensor tensor = operand.tensor();
    tensor.address.block = tensor.type == ElementType::None ? 0 : block;
    return tensor;
  }

  int read_count() const override { return static_cast<int>(operands_.reads.size()); }
  player::Tensor read(int index) const override {
    return in_block(operands_.reads.at(index), 2 + index);
  }
  player::Tensor write(int /*index*/) const override { return in_block(operands_.write, 1); }
  int64_t argument(int index) const override { return operands_.arguments.at(index); }
  player::Tensor optional_read(int index) const override {
    return index < read_count() ? read(index) : player::Tensor();
  }
  player::Tensor optional_write(int index) const override { return write(index); }
  const nnp_kernels& kernels() const override { return kernels_; }
  int threads() const override { return threads_; }
  void need_scratch(int64_t /*bytes*/) override { FAIL() << "only shared scratch is offered"; }
  void need_shared_scratch(int64_t bytes) override {
    scratch_ = std::make_unique<Guarded<std::byte>>(bytes);
  }

  StepOperands operands_;
  const nnp_kernels& kernels_;
  int threads_;
  flatbuffers::FlatBufferBuilder builder_;
  std::unique_ptr<player::Step> step_;
  std::vector<std::byte*> blocks_;
  std::unique_ptr<Guarded<std::byte>> scratch_;
};

class StridedStepTest : public KernelTest {
 protected:
  /// What random strides may be like.
  enum Freedom { kMayRepeat = 1, kLastIsContiguous = 2 };

  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }
  bool one_in(int chances) { return between(1, chances) == 1; }
  double real() { return std::uniform_real_distribution<float>(-1, 1)(random_); }

  template <class T>
  T any_of(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  /// Mostly short axes and one longer, and now and then an empty one.
  Extents random_shape(int64_t rank) {
    Extents shape(rank);
    for (int64_t& extent : shape) extent = one_in(25) ? 0 : between(1, 4);
    if (rank > 0 && !one_in(3)) shape[between(0, rank - 1)] = between(5, 40);
    return shape;
  }

  /// The axes lie in any order, some with gaps and some backwards.
  Extents random_strides(const Extents& shape, int freedom = 0) {
    std::vector<size_t> inner_first(shape.size());
    std::iota(inner_first.rbegin(), inner_first.rend(), 0);
    const int fixed = (freedom & kLastIsContiguous) != 0 ? 1 : 0;
    if (one_in(2)) std::shuffle(inner_first.begin() + fixed, inner_first.end(), random_);
    Extents strides(shape.size());
    int64_t size = 1;
    for (const size_t axis : inner_first) {
      const bool free = fixed == 0 || axis + 1 < shape.size();
      if (free && (freedom & kMayRepeat) != 0 && one_in(8)) continue;
      if (free && one_in(5)) ++size;
      strides[axis] = free && one_in(6) ? -size : size;
      size *= shape[axis];
    }
    return strides;
  }

  Strided scrambled(ElementType type, const Extents& shape, int freedom = 0) {
    return {type, shape, random_strides(shape, freedom)};
  }

  /// Runs the step on one thread and on three, and checks that no bit differs.
  template <class Table>
  void run(const Table& table, const StepOperands& operands) {
    const std::span<std::byte> memory = operands.write.memory();
    std::vector<std::byte> other(memory.begin(), memory.end());
    StridedStep(table, operands, kernels(), 1).run();
    std::swap_ranges(memory.begin(), memory.end(), other.begin());
    run_on_threads(table, operands);
    ASSERT_TRUE(std::equal(memory.begin(), memory.end(), other.begin())) << "threads changed bits";
  }

  template <class Table>
  void run_on_threads(const Table& table, const StepOperands& operands) {
    StridedStep step(table, operands, kernels(), pool_.threads());
    ASSERT_TRUE(pool_.try_acquire());
    const auto release = [](player::ThreadPool* pool) { pool->release(); };
    const std::unique_ptr<player::ThreadPool, decltype(release)> held(&pool_, release);
    step.run(&pool_);
  }

  template <class Table>
  static bool rejects(const Table& table, const StepOperands& operands) {
    try {
      const StridedStep step(table, operands, kernels(), 1);
    } catch (const player::Error& error) {
      return error.code == NNP_INVALID_MODEL;
    }
    return false;
  }

 private:
  player::ThreadPool pool_{3};
};

}  // namespace nnplay::test

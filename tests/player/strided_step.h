// Operands with random strides whose memory ends at an inaccessible page, and tests of steps on
// them.
#pragma once

#include <cstring>
#include <numeric>

#include "tests/player/step_rig.h"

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
      case ElementType::U8: return visit(at<uint8_t>(index));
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

inline void attach(StepRig& rig, const StepOperands& operands) {
  const auto on_rig = [&](const Strided& operand) {
    const player::Tensor& x = operand.tensor();
    if (x.type == ElementType::None) return x;
    return rig.tensor(operand.memory().data(), operand.shape(), {x.stride.begin(), x.stride.end()},
                      x.type, x.address.offset);
  };
  for (const Strided& read : operands.reads) rig.reads.push_back(on_rig(read));
  rig.writes = {on_rig(operands.write)};
  rig.arguments = operands.arguments;
}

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
    StepRig rig(table, kernels());
    attach(rig, operands);
    rig.bind_and_run();
    std::swap_ranges(memory.begin(), memory.end(), other.begin());
    run_on_threads(table, operands);
    ASSERT_TRUE(std::equal(memory.begin(), memory.end(), other.begin())) << "threads changed bits";
  }

  template <class Table>
  void run_on_threads(const Table& table, const StepOperands& operands) {
    StepRig rig(table, kernels(), pool_.threads());
    attach(rig, operands);
    ASSERT_TRUE(pool_.try_acquire());
    const auto release = [](player::ThreadPool* pool) { pool->release(); };
    const std::unique_ptr<player::ThreadPool, decltype(release)> held(&pool_, release);
    rig.bind_and_run(&pool_);
  }

  template <class Table>
  static bool rejects(const Table& table, const StepOperands& operands) {
    try {
      StepRig rig(table, kernels());
      attach(rig, operands);
      rig.bind();
    } catch (const player::Error& error) {
      return error.code == NNP_INVALID_MODEL;
    }
    return false;
  }

 private:
  player::ThreadPool pool_{3};
};

}  // namespace nnplay::test

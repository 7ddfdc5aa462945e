// The Scatter step.
#include "src/steps/combine.h"
#include "src/steps/contract.h"
#include "src/steps/index/indexing.h"

namespace nnplay::player {
namespace {

using schema::ScatterOp;

void add_rows(const RowPairs& pairs) {
  const nnp_map_kernel add = pairs.kernels.map->find(NNP_Add, NNP_ElementF32, NNP_ElementF32);
  nnp_map_block block{.function = NNP_Add, .rows = 1, .columns = pairs.length};
  for (int64_t i = 0; i < pairs.count; ++i) {
    block.result = block.operand[0] = {pairs.indexed + pairs.offsets[i], 0, 1};
    block.operand[1] = {pairs.dense + i * pairs.spacing, 0, 1};
    add(&block);
  }
}

template <class T, nnp_reduce_op kOp>
void combine_updates(const RowPairs& pairs) {
  constexpr int64_t kShortestAddedRow = 16;
  if (std::is_same_v<T, float> && kOp == NNP_REDUCE_SUM && pairs.length >= kShortestAddedRow &&
      pairs.dense_stride == sizeof(T) && pairs.indexed_stride == sizeof(T)) {
    return add_rows(pairs);
  }
  pairs.for_each_element([](const std::byte* update, std::byte* element) {
    T& target = *reinterpret_cast<T*>(element);
    target = combine<kOp>(target, *reinterpret_cast<const T*>(update));
  });
}

nnp_reduce_op kernel_op_of(ScatterOp op) {
  switch (op) {
    case ScatterOp::Add: return NNP_REDUCE_SUM;
    case ScatterOp::Mul: return NNP_REDUCE_PRODUCT;
    case ScatterOp::Max: return NNP_REDUCE_MAX;
    default: return NNP_REDUCE_MIN;
  }
}

Indexing::Move combiner(ElementType type, nnp_reduce_op op) {
  return for_arithmetic_type(type, [op]<class T>(T) {
    return for_reduce_op(
        op, [](auto constant) { return &combine_updates<T, decltype(constant)::value>; });
  });
}

class ScatterStep final : public Step {
 public:
  explicit ScatterStep(const schema::Scatter& operation) : op_(operation.op()) {
    require(op_ <= ScatterOp::Min, "a scatter is of a known kind");
  }

  void bind(Binder& binder) override {
    const Tensor updates = binder.read(operands::scatter::kUpdates);
    const Tensor target = binder.write(operands::kY);
    const bool combines = op_ != ScatterOp::Replace;
    require(!combines || updates.type == target.type, "a scatter combines values of one type");
    indexing_.bind(Indexing::Direction::Scatter, updates, binder.read(operands::scatter::kIndices),
                   target, binder.threads(),
                   combines ? combiner(target.type, kernel_op_of(op_)) : nullptr);
  }

  void run(const Frame& frame) override { indexing_.run(frame); }

  std::string describe() const override { return schema::EnumNameScatterOp(op_); }

 private:
  ScatterOp op_;
  Indexing indexing_;
};

void check_enums(const schema::Scatter& operation, const Vocabulary& vocabulary) {
  vocabulary.check(operation.op(), "scatter");
}

void updates_as_if_stored(const Binder& binder, Budget& budget) {
  check_as_if_stored(binder.read(operands::scatter::kUpdates), budget);
}

}  // namespace

template <>
Contract<schema::Scatter> contract() {
  return {construct<ScatterStep>, check_enums, updates_as_if_stored};
}

}  // namespace nnplay::player

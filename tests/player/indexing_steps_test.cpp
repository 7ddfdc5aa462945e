// The Gather and Scatter steps against their formulas, over random shapes and strides.
#include "tests/player/strided_step.h"

namespace nnplay::test {
namespace {

using schema::ScatterOp;
using enum ElementType;

Extents joined(Extents first, const Extents& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

struct Indexed {
  Strided dense;
  Strided indices;
  Strided indexed;

  /// The element of `indexed` that pairs with `index` of `dense`.
  Extents partner(const Extents& index) const {
    Extents result = index;
    for (int64_t k = 0; k < indices.shape().back(); ++k) {
      const auto position = static_cast<int64_t>(indices.get(joined(index, {k})));
      result.push_back(position < 0 ? position + indexed.shape()[result.size()] : position);
    }
    return result;
  }
};

class IndexingSteps : public StridedStepTest {
 protected:
  /// Along each leading axis the indices may repeat, or the indexed operand, or neither. The first
  /// trials are large enough to be split over threads.
  Indexed random_operands(ElementType type, int trial) {
    const bool large = trial < 8;
    const Extents leading = large ? Extents{41, 301} : random_shape(between(0, 3));
    Extents axes(large ? 1 : between(0, 2));
    for (int64_t& extent : axes) extent = between(1, 4);
    const Extents indices_shape = joined(leading, {static_cast<int64_t>(axes.size())});
    Extents indices_strides = random_strides(indices_shape);
    Extents indexed_strides = random_strides(joined(leading, axes));
    for (size_t axis = 0; axis < leading.size(); ++axis) {
      if (!one_in(3)) (one_in(2) ? indices_strides : indexed_strides)[axis] = 0;
    }
    const Indexed operands = {scrambled(type, leading),
                              {any_of({I32, I64}), indices_shape, indices_strides},
                              {type, joined(leading, axes), indexed_strides}};
    for_each_index(indices_shape, [&](const Extents& index) {
      operands.indices.set(index, between(-axes[index.back()], axes[index.back()] - 1));
    });
    return operands;
  }

  /// A table of 50 rows, of which `count` are looked up.
  Indexed embedding(int64_t count, int64_t width) {
    const Indexed operands = {{F32, {count, width}},
                              {I64, {count, width, 1}, {1, 0, 0}},
                              {F32, {count, width, 50}, {0, 1, width}}};
    for (int64_t i = 0; i < count; ++i) operands.indices.set({i, 0, 0}, between(-50, 49));
    return operands;
  }

  void randomise_bytes(const Strided& operand) {
    // With its top bits clear, no byte makes a NaN.
    for (std::byte& byte : operand.memory()) byte = static_cast<std::byte>(random_() % 64);
  }

  void check_gather(const Indexed& operands) {
    randomise_bytes(operands.indexed);
    run(schema::GatherT{}, {{operands.indexed, operands.indices}, operands.dense});
    for_each_index(operands.dense.shape(), [&](const Extents& index) {
      if (HasFailure()) return;
      EXPECT_EQ(operands.dense.get(index), operands.indexed.get(operands.partner(index)));
    });
  }

  void check_scatter(ScatterOp op, const Indexed& operands) {
    const Strided& target = operands.indexed;
    const bool multiplies = op == ScatterOp::Mul;
    operands.dense.fill(
        [&] { return multiplies ? 1 + one_in(1000) * 2 - one_in(9) : between(0, 99); });
    target.fill([&] { return between(0, 99); });
    const auto& strides = target.tensor().stride;
    const Strided expected(target.tensor().type, target.shape(), {strides.begin(), strides.end()});
    std::ranges::copy(target.memory(), expected.memory().begin());
    for_each_index(operands.dense.shape(), [&](const Extents& index) {
      const Extents at = operands.partner(index);
      const double old = expected.get(at);
      const double update = operands.dense.get(index);
      const double results[] = {update, old + update, old * update, std::max(old, update),
                                std::min(old, update)};
      expected.set(at, results[static_cast<int>(op)]);
    });
    run(schema::ScatterT{{}, op}, {{operands.dense, operands.indices}, target});
    EXPECT_TRUE(std::ranges::equal(target.memory(), expected.memory()))
        << EnumNameScatterOp(op) << " into " << testing::PrintToString(target.shape());
  }
};

TEST_P(IndexingSteps, GathersElementsOfEverySize) {
  for (int trial = 0; trial < 400; ++trial) {
    check_gather(random_operands(any_of({I8, I16, F32, F64}), trial));
  }
}

TEST_P(IndexingSteps, ScattersInRowMajorOrder) {
  for (int trial = 0; trial < 400; ++trial) {
    check_scatter(ScatterOp::Replace, random_operands(any_of({I8, I16, F32, I64}), trial));
  }
}

TEST_P(IndexingSteps, ScatterCombinesRepeatedUpdates) {
  for (int trial = 6; trial < 400; ++trial) {
    check_scatter(any_of({ScatterOp::Add, ScatterOp::Mul, ScatterOp::Max, ScatterOp::Min}),
                  random_operands(any_of({F32, F64, I32, I64, U64}), trial));
  }
}

TEST_P(IndexingSteps, MovesWholeRows) {
  for (const int64_t width : {2, 5, 201}) {
    check_gather(embedding(300, width));
    check_scatter(ScatterOp::Replace, embedding(300, width));
  }
}

TEST_P(IndexingSteps, AnIndexOutOfRangeIsNamedWithItsExtent) {
  for (const int64_t bad : {int64_t{50}, int64_t{-51}, INT64_MAX, INT64_MIN}) {
    for (const bool gathers : {true, false}) {
      const auto [dense, indices, indexed] = embedding(1000, 200);
      indices.at<int64_t>({999, 0, 0}) = bad;
      try {
        if (gathers) run_on_threads(schema::GatherT{}, {{indexed, indices}, dense});
        if (!gathers) run_on_threads(schema::ScatterT{}, {{dense, indices}, indexed});
        ADD_FAILURE() << "accepted " << bad;
      } catch (const player::Error& error) {
        EXPECT_EQ(error.code, NNP_INVALID_INPUT);
        EXPECT_EQ(error.what(),
                  "index " + std::to_string(bad) + " is out of range for an axis of extent 50");
      }
    }
  }
}

TEST_P(IndexingSteps, NoIndexFitsAnEmptyAxis) {
  const Strided indices(I32, {1});
  indices.set({0}, 0);
  StepRig rig(schema::GatherT{}, kernels());
  attach(rig, {{Strided(F32, {0}), indices}, Strided(F32, {})});
  rig.bind();
  EXPECT_THROW(rig.bind_and_run(), player::Error);
}

TEST_P(IndexingSteps, OperandsThatDisagreeAreRejected) {
  const Strided data(F32, {2, 5});
  const Strided indices(I64, {2, 1});
  const Strided y(F32, {2});
  const schema::GatherT gather;
  EXPECT_FALSE(rejects(gather, {{data, indices}, y}));
  EXPECT_TRUE(rejects(gather, {{data, indices}, Strided(F64, {2})}));
  EXPECT_TRUE(rejects(gather, {{data, indices}, Strided(F32, {3})}));
  EXPECT_TRUE(rejects(gather, {{data, Strided(F32, {2, 1})}, y}));
  EXPECT_TRUE(rejects(gather, {{data, Strided(I64, {2, 2})}, y}));
  EXPECT_TRUE(rejects(gather, {{Strided(F32, {}), indices}, y}));
  EXPECT_TRUE(rejects(schema::ScatterT{{}, ScatterOp::Add}, {{Strided(I32, {2}), indices}, data}));
  EXPECT_TRUE(rejects(schema::ScatterT{{}, static_cast<ScatterOp>(9)}, {{y, indices}, data}));
}

// These steps use no kernels.
INSTANTIATE_TEST_SUITE_P(Sets, IndexingSteps, testing::Values(&nnp_kernels_portable),
                         [](const auto& set) { return std::string(set.param->name); });

}  // namespace
}  // namespace nnplay::test

// What the steps ask of narrow weights. tests/converter/test_weights.py checks their results.
#include "tests/player/step_rig.h"

namespace nnplay::test {
namespace {

constexpr int64_t kDepth = 6;
constexpr int64_t kColumns = 20;
/// Two panels of int8, each with two blocks that have scales and zeros.
constexpr int64_t kBytes = 2 * (int64_t{2} * 128 + kDepth * 16);

void bind_product(ElementType type, int64_t size, const std::vector<int64_t>& format) {
  StepRig rig(schema::MatMulT{}, nnp_kernels_portable);
  rig.reads = {rig.tensor(nullptr, {1, kDepth}, {0, 1}), rig.tensor(nullptr, {size}, {1}, type)};
  rig.writes = {rig.tensor(nullptr, {1, kColumns}, {0, 1})};
  rig.arguments = format;
  rig.bind();
}

TEST(NarrowSteps, RejectWeightsThatDisagreeWithTheirFormat) {
  using enum ElementType;
  EXPECT_NO_THROW(bind_product(I8, kBytes, {4, 1}));
  EXPECT_NO_THROW(bind_product(F16, kDepth * 32, {}));
  EXPECT_THROW(bind_product(F16, kDepth * 24, {}), player::Error);
  EXPECT_THROW(bind_product(I16, kDepth * 32, {}), player::Error);
  EXPECT_THROW(bind_product(U8, kBytes, {4, 1}), player::Error);
  EXPECT_THROW(bind_product(I8, kBytes, {4, 0}), player::Error);
  for (const int64_t block : {int64_t{-1}, int64_t{0}, int64_t{1}, kDepth + 1, INT64_MAX}) {
    EXPECT_THROW(bind_product(I8, kBytes, {block, 1}), player::Error) << block;
  }
}

void look_up(int64_t index, int64_t columns) {
  const Guarded<int8_t> table(kBytes);
  const Guarded<float> y(kDepth);
  StepRig rig(schema::GatherT{}, nnp_kernels_portable);
  rig.reads = {rig.tensor(table.data(), {kBytes}, {1}, ElementType::I8),
               rig.tensor(&index, {1}, {1}, ElementType::I64)};
  rig.writes = {rig.tensor(y.data(), {1, kDepth}, {0, 1})};
  rig.arguments = {columns, 4, 1};
  rig.bind_and_run();
}

TEST(NarrowSteps, LookUpOnlyInsideTheTable) {
  EXPECT_NO_THROW(look_up(kColumns - 1, kColumns));
  EXPECT_NO_THROW(look_up(-kColumns, kColumns));
  EXPECT_THROW(look_up(kColumns, kColumns), player::Error);
  EXPECT_THROW(look_up(-kColumns - 1, kColumns), player::Error);
  for (const int64_t columns : {int64_t{0}, int64_t{33}, INT64_MIN, INT64_MAX}) {
    EXPECT_THROW(look_up(0, columns), player::Error) << columns;
  }
}

}  // namespace
}  // namespace nnplay::test

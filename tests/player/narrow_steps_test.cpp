// What the steps ask of narrow weights. tests/converter/test_weights.py checks their results.
#include "tests/player/step_rig.h"

namespace nnplay::test {
namespace {

constexpr int64_t kDepth = 6;
constexpr int64_t kColumns = 20;
/// Two panels of int8, each with two blocks that have scales and zeros.
constexpr int64_t kBytes = 2 * (int64_t{2} * 128 + kDepth * 16);

/// With the format in a Packing, or else as release 1.0.0 gave it.
void bind_product(bool packing, ElementType type, int64_t size,
                  const std::vector<int64_t>& format) {
  using enum schema::WeightFormat;
  schema::MatMulT operation;
  if (packing) {
    operation.packing = std::make_unique<schema::PackingT>();
    operation.packing->format = format.empty() ? Float16 : Int8;
    operation.packing->block = format.empty() ? 0 : format[0];
    operation.packing->has_zeros = !format.empty() && format[1] != 0;
  }
  StepRig rig(operation, nnp_kernels_portable);
  rig.reads = {rig.tensor(nullptr, {1, kDepth}, {0, 1}), rig.tensor(nullptr, {size}, {1}, type)};
  rig.writes = {rig.tensor(nullptr, {1, kColumns}, {0, 1})};
  if (!packing) rig.arguments = format;
  rig.bind();
}

TEST(NarrowSteps, RejectWeightsThatDisagreeWithTheirFormat) {
  using enum ElementType;
  for (const bool packing : {true, false}) {
    EXPECT_NO_THROW(bind_product(packing, I8, kBytes, {4, 1}));
    EXPECT_NO_THROW(bind_product(packing, F16, kDepth * 32, {}));
    EXPECT_THROW(bind_product(packing, F16, kDepth * 24, {}), player::Error);
    EXPECT_THROW(bind_product(packing, I16, kDepth * 32, {}), player::Error);
    EXPECT_THROW(bind_product(packing, U8, kBytes, {4, 1}), player::Error);
    EXPECT_THROW(bind_product(packing, I8, kBytes, {4, 0}), player::Error);
    for (const int64_t block : {int64_t{-1}, int64_t{0}, int64_t{1}, kDepth + 1, INT64_MAX}) {
      EXPECT_THROW(bind_product(packing, I8, kBytes, {block, 1}), player::Error) << block;
    }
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

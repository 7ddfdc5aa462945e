// What the steps ask of narrow weights. tests/converter/test_weights.py checks their results.
#include <cmath>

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

/// Two panels of one block, which is filled up to 32 rows.
void bind_q_product(const schema::PackingT& packing, ElementType type, int64_t block_bytes) {
  schema::MatMulT operation;
  operation.packing = std::make_unique<schema::PackingT>(packing);
  StepRig rig(operation, *kernel_sets().front());
  rig.reads = {rig.tensor(nullptr, {1, kDepth}, {0, 1}),
               rig.tensor(nullptr, {2 * block_bytes}, {1}, type)};
  rig.writes = {rig.tensor(nullptr, {1, kColumns}, {0, 1})};
  rig.bind();
}

TEST(NarrowSteps, RejectBlocksForBytesThatDisagreeWithTheirFormat) {
  using enum ElementType;
  using Format = schema::WeightFormat;
  for (const auto& [format, bytes] : {std::pair{Format::Q4, 32 + 256}, {Format::Q8, 32 + 512}}) {
    const schema::PackingT valid{.format = format, .block = 32, .unit = 0.5F};
    EXPECT_NO_THROW(bind_q_product(valid, U8, bytes));
    EXPECT_THROW(bind_q_product(valid, I8, bytes), player::Error);
    EXPECT_THROW(bind_q_product(valid, U8, bytes - 1), player::Error);
    schema::PackingT changed = valid;
    changed.has_zeros = true;
    EXPECT_NO_THROW(bind_q_product(changed, U8, bytes + 32));
    EXPECT_THROW(bind_q_product(changed, U8, bytes), player::Error);
    for (const int64_t block : {int64_t{-1}, int64_t{0}, kDepth, int64_t{64}, INT64_MAX}) {
      changed = valid;
      changed.block = block;
      EXPECT_THROW(bind_q_product(changed, U8, bytes), player::Error) << block;
    }
    for (const float unit : {0.0F, -1.0F, INFINITY, NAN}) {
      changed = valid;
      changed.unit = unit;
      EXPECT_THROW(bind_q_product(changed, U8, bytes), player::Error) << unit;
    }
  }
}

/// One query and 3 keys and values, all of 4 elements.
void bind_attention(bool halves, ElementType keys, ElementType values, int64_t stride = 1) {
  StepRig rig(schema::AttentionT{.halves = halves}, nnp_kernels_portable);
  rig.reads = {rig.tensor(nullptr, {1, 4}, {4, 1}), rig.tensor(nullptr, {3, 4}, {8, stride}, keys),
               rig.tensor(nullptr, {3, 4}, {8, 1}, values)};
  rig.writes = {rig.tensor(nullptr, {1, 4}, {4, 1})};
  rig.bind();
}

TEST(NarrowSteps, RejectACacheThatIsNotAsTheAttentionSays) {
  using enum ElementType;
  EXPECT_NO_THROW(bind_attention(true, F16, F16));
  EXPECT_NO_THROW(bind_attention(false, F32, F32, 2));
  EXPECT_THROW(bind_attention(true, F16, F16, 2), player::Error);
  EXPECT_THROW(bind_attention(false, F16, F16), player::Error);
  EXPECT_THROW(bind_attention(true, F32, F32), player::Error);
  EXPECT_THROW(bind_attention(true, F16, F32), player::Error);
  EXPECT_THROW(bind_attention(true, BF16, BF16), player::Error);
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

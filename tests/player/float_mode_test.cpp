// Each step treats denormals as the file says, whatever the caller and the steps before it do.
#include <bit>

#include "src/platform/cpu.h"
#include "tests/player/test_program.h"

namespace nnplay::test {
namespace {

using player::Denormals;
using player::FloatMode;

TEST(FloatModes, AStepKeepsDenormalsOnlyIfTheFileSaysSo) {
  const std::vector<float> x(300'000, 0x1p-40F);
  for (const bool keeps : {false, true}) {
    TestProgram program = mapping(schema::MapOp::Affine, 0x1p-100F);
    program.segment().steps.back()->keeps_denormals = keeps;
    Player player(program.load(), {.threads = 2});
    for (const Denormals callers : {Denormals::Kept, Denormals::Flushed}) {
      FloatMode mode;
      mode.set(callers);
      player.run({TensorView(x, {std::ssize(x)})});
      EXPECT_EQ(FloatMode::current(), callers);
      EXPECT_TRUE(std::ranges::all_of(output_of<float>(player), [&](float y) {
        return std::bit_cast<uint32_t>(y) == (keeps ? 1U << 9 : 0);
      }));
    }
  }
}

TEST(FloatModes, ACallbackKeepsDenormalsBetweenStepsThatFlushThem) {
  TestProgram program = mapping(schema::MapOp::Affine, 0x1p-100F);
  auto& steps = program.segment().steps;
  steps.push_back(std::make_unique<schema::StepT>(*steps.back()));
  Player player(program.load());
  const std::vector<float> x = {0x1p-40F};
  int calls_that_kept = 0;
  const auto count = [](void* calls) -> int32_t {
    *static_cast<int*>(calls) += FloatMode::current() == Denormals::Kept ? 1 : 0;
    return 0;
  };
  player.run({TensorView(x, {1})}, {.should_stop = count, .stop_context = &calls_that_kept});
  EXPECT_EQ(calls_that_kept, 2);
  EXPECT_EQ(output_of<float>(player)[0], 0);
}

}  // namespace
}  // namespace nnplay::test

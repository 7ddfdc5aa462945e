// States, on hand-built programs: the calls, what a stopped run leaves, and damaged files.
#include <random>

#include "tests/player/test_program.h"

namespace nnplay::test {
namespace {

using testing::ElementsAre;

/// Appends x [2, n] to the state [2, length], which has that axis outermost, and gives x back.
TestProgram appending() {
  using enum ElementType;
  TestProgram p;
  const auto shape = p.add_input("x", F32, {{2, 2}, {0, 100}});
  const Register length = p.add_input("past", F32, {{2, 2}, {0, 1000}})[1];
  auto& state = *p.program.states.emplace_back(std::make_unique<schema::StateT>());
  state.port = std::move(p.program.inputs.back());
  p.program.inputs.pop_back();
  state.outer_axis = 1;
  state.appended = true;
  p.program.variables = 1;

  const Register longer = p.compute(RegisterOp::Add, length, shape[1]);
  p.segment().reservations = {{0, p.times(longer, 8)}};
  p.segment().moves = {{length, longer}};
  p.segment().arena_size = p.times(shape[1], 8);
  p.program.axes = {{shape[0], p.number(1)}, {shape[1], p.number(2)}};
  const schema::Operand end(Memory::Variable, F32, 2, 0, p.times(length, 8), 0);
  const auto x = p.operand(Memory::Input, F32, shape, p.number(0));
  const auto y = p.operand(Memory::Arena, F32, shape, p.number(0));
  p.add_step(schema::CopyT(), {x}, {end});
  p.add_step(schema::CopyT(), {x}, {y});
  p.add_output("y", y, {2, -1});
  return p;
}

std::vector<float> state_of(Player& player) {
  const SavedState saved = player.read_state(0);
  const std::span<const float> values = saved.view().values<float>();
  return {values.begin(), values.end()};
}

TEST(State, IsReadAndRestoredRowMajorWhateverItsLayout) {
  const Model model = appending().load();
  EXPECT_EQ(model.state_index("past"), 0);
  Player player(model);
  const std::vector<float> x = ramp(6);
  EXPECT_THAT(player.state_shape(0), ElementsAre(2, 0));
  player.restore_state(0, TensorView(NNP_FLOAT32, x.data(), 24, {2, 2}, {12, 8}));
  player.run({TensorView(x, {2, 1})});
  EXPECT_THAT(state_of(player), ElementsAre(0, 2, 0, 3, 5, 1));
  player.reset_states();
  EXPECT_THAT(player.state_shape(0), ElementsAre(2, 0));
}

TEST(State, RefusesABadIndexOrBuffer) {
  Player player(appending().load());
  const std::vector<float> x = ramp(6);
  player.run({TensorView(x, {2, 3})});
  EXPECT_EQ(nnp_player_state_shape(player.get(), 1), nullptr);
  EXPECT_TRUE(fails(NNP_INVALID_ARGUMENT, "no state 1",
                    [&] { player.restore_state(1, TensorView(x, {2, 3})); }));
  EXPECT_TRUE(fails(NNP_INVALID_INPUT, "expected 32 bytes",
                    [&] { player.restore_state(0, TensorView(x, {2, 4})); }));
  float room[5];
  nnp_error* error = nnp_player_read_state(player.get(), 0, room, sizeof room);
  EXPECT_EQ(nnp_error_code(error), NNP_BUFFER_TOO_SMALL);
  EXPECT_EQ(nnp_error_bytes_needed(error), 24);
  nnp_error_free(error);
  EXPECT_EQ(state_of(player), x);
}

TEST(State, IsUntouchedByARunThatIsCancelledBeforeItsFirstStep) {
  TestProgram p = appending();
  p.program.states[0]->appended = false;
  Player player(p.load());
  const std::vector<float> x = ramp(2);
  player.run({TensorView(x, {2, 1})});
  const int32_t cancel = 1;
  EXPECT_TRUE(fails(NNP_CANCELLED, "cancel",
                    [&] { player.run({TensorView(x, {2, 1})}, {.cancel = &cancel}); }));
  EXPECT_EQ(state_of(player), x);
}

TEST(State, IsOldOrNewButNeverLostWhereverARunIsStopped) {
  TestProgram p = appending();
  p.program.states[0]->appended = false;
  auto& steps = p.segment().steps;
  steps.insert(steps.begin(), std::make_unique<schema::StepT>(*steps.back()));
  const Model model = p.load();
  const std::vector<float> x = {3, 4};
  for (int steps_allowed = 0; steps_allowed <= 3; ++steps_allowed) {
    Player player(model);
    int left = steps_allowed;
    const auto run = [&] {
      player.run({TensorView(x, {2, 1})}, {.should_stop = [](void* left) -> int32_t {
                                             return (*static_cast<int*>(left))-- <= 0;
                                           },
                                           .stop_context = &left});
    };
    if (steps_allowed <= 1) {
      EXPECT_TRUE(fails(NNP_CANCELLED, "cancel", run));
      EXPECT_THAT(state_of(player), ElementsAre());
      player.run({TensorView(x, {2, 1})});
    } else {
      run();
    }
    EXPECT_EQ(state_of(player), x);
  }
}

TEST(State, OutlivesRunningOutOfMemory) {
  Player player(appending().load(), {.memory_limit = 500});
  const std::vector<float> x = ramp(200);
  player.run({TensorView(x, {2, 1})});
  EXPECT_TRUE(fails(NNP_OUT_OF_MEMORY, "memory_limit", [&] { player.run({{x, {2, 40}}}); }));
  player.run({TensorView(x, {2, 2})});
  EXPECT_THAT(state_of(player), ElementsAre(0, 0, 1, 1, 2, 3));
}

TEST(State, GivesBackTheRoomThatItDoesNotFill) {
  Player player(appending().load());
  const std::vector<float> x = ramp(200);
  player.run({TensorView(x, {2, 100})});
  player.reset_states();
  player.run({TensorView(x, {2, 1})});
  player.trim();
  EXPECT_EQ(player.memory_bytes(), 8);
  player.run({TensorView(x, {2, 2})});
  EXPECT_THAT(state_of(player), ElementsAre(0, 0, 1, 1, 2, 3));
  player.reset_states();
  player.trim();
  EXPECT_EQ(player.memory_bytes(), 0);
}

TEST(State, CannotClaimMoreThanItsMemoryOrTheWeights) {
  const std::vector<float> x = ramp(2);
  const auto run = [&](const TestProgram& p) { Player(p.load()).run({TensorView(x, {2, 1})}); };
  TestProgram longer = appending();
  longer.segment().moves = {{longer.segment().moves[0].to(), longer.number(900)}};
  EXPECT_TRUE(fails(NNP_INVALID_MODEL, "inside its memory", [&] { run(longer); }));

  TestProgram beyond = appending();
  beyond.program.states[0]->first = std::make_unique<schema::Operand>(
      beyond.operand(Memory::Weights, ElementType::F32, {}, beyond.number(64)));
  EXPECT_TRUE(fails(NNP_INVALID_MODEL, "inside the weights", [&] { run(beyond); }));
}

TEST(State, SurvivesDamageBehindRightChecksums) {
  const Bytes original = appending().file();
  const std::vector<float> x = ramp(6);
  std::mt19937 random(1);
  int played = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    Bytes file = original;
    file[16 + random() % (file.size() - 16)] = std::byte(random() % (trial % 2 ? 256 : 8));
    reseal(file);
    try {
      Player player(Model(file), {.memory_limit = 1 << 20});
      player.prepare({TensorView(x, {2, 3})});
      player.run({TensorView(x, {2, 3})}, {.timeout_us = 10'000});
      player.restore_state(0, player.read_state(0).view());
      player.run({TensorView(x, {2, 3})}, {.timeout_us = 10'000});
      ++played;
    } catch (const Error& error) {
      ASSERT_NE(error.code(), NNP_INTERNAL_ERROR) << error.what();
    }
  }
  EXPECT_GT(played, 100);
}

}  // namespace
}  // namespace nnplay::test

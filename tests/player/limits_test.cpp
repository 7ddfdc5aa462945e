// Small files that ask for too much: steps, registers, loop trips and memory.
#include "src/platform/process.h"
#include "tests/player/test_program.h"

namespace nnplay::test {
namespace {

/// Reserves `bytes` in each of some variables, and touches none.
TestProgram reserving(int64_t bytes, uint32_t variables) {
  TestProgram p = reversal();
  p.program.variables = variables;
  for (uint32_t i = 0; i < variables; ++i)
    p.segment().reservations.emplace_back(i, p.number(bytes));
  return p;
}

/// Sums one number, broadcast to `count`.
TestProgram summing_a_broadcast(int64_t count) {
  TestProgram p;
  const auto one = p.add_input("x", ElementType::F32, {{1, 1}});
  p.program.axes = {{p.number(count), p.number(0)}};
  const schema::Operand x(Memory::Input, ElementType::F32, 1, 0, p.number(0), 0);
  const auto y = p.operand(Memory::Arena, ElementType::F32, one, p.number(0));
  p.segment().arena_size = p.number(4);
  schema::ReduceT sum;
  sum.axes = 1;
  p.add_step(sum, {x}, {y});
  p.add_output("y", y, {1});
  return p;
}

/// An operand in the arena, all of whose elements are its first bytes.
schema::Operand broadcast(TestProgram& p, ElementType type, const std::vector<int64_t>& extents) {
  const size_t first = p.program.axes.size();
  for (const int64_t extent : extents) p.program.axes.emplace_back(p.number(extent), p.number(0));
  p.segment().arena_size = p.number(8);
  return {Memory::Arena,
          type,
          static_cast<uint8_t>(extents.size()),
          0,
          p.number(0),
          static_cast<uint32_t>(first)};
}

TEST(Limits, OnStepsAndRegistersNameTheOptionThatRaisesThem) {
  const TestProgram p = counting();
  const uint64_t registers = p.program.registers.size();
  EXPECT_NO_THROW(const Model model(p.file(), {.max_steps = 2, .max_registers = registers}));
  EXPECT_TRUE(fails(NNP_LIMIT_EXCEEDED, "more than 1 steps; to allow that, raise max_steps",
                    [&] { const Model model(p.file(), {.max_steps = 1}); }));
  EXPECT_TRUE(fails(NNP_LIMIT_EXCEEDED, "raise max_registers",
                    [&] { const Model model(p.file(), {.max_registers = registers - 1}); }));
}

TEST(Limits, CountOneTableAsOftenAsItIsListed) {
  flatbuffers::FlatBufferBuilder builder;
  const std::vector segments(250'001, schema::CreateSegment(builder));
  const std::vector<flatbuffers::Offset<schema::Port>> ports;
  const std::vector<int64_t> registers(10);
  const std::vector<schema::Axis> axes;
  builder.Finish(schema::CreateProgramDirect(builder, nullptr, &ports, &ports, nullptr, &registers,
                                             &axes, 0, &segments));
  const Bytes file = file_of(builder, {});
  EXPECT_TRUE(fails(NNP_LIMIT_EXCEEDED, "250000 steps", [&] { const Model model(file); }));
}

TEST(Limits, OnLoopTripsStopOneRunAndNotTheNext) {
  Player player(counting().load());
  const auto count_to = [&](int64_t last) {
    player.run({TensorView(std::array{last}, {1})}, {.max_loop_trips = 10});
    return output_of<int64_t>(player).size();
  };
  EXPECT_TRUE(fails(NNP_LIMIT_EXCEEDED, "10 loop trips; to allow that, raise max_loop_trips",
                    [&] { count_to(INT64_MAX); }));
  EXPECT_TRUE(fails(NNP_LIMIT_EXCEEDED, "10 loop trips", [&] { count_to(11); }));
  EXPECT_EQ(count_to(10), 10);
  EXPECT_EQ(count_to(10), 10);
}

TEST(Limits, EndAnEndlessLoopByDefault) {
  TestProgram p;
  p.segment().next = 0;
  EXPECT_TRUE(fails(NNP_LIMIT_EXCEEDED, "10000000 loop trips", [&] { Player(p.load()).run({}); }));
}

TEST(Limits, CutShortThePreparingOfALongLoop) {
  const auto is_prepared_to_its_end = [](int steps) {
    TestProgram p;
    const Register trip = p.number(0);
    schema::SegmentT& body = p.add_segment();
    const auto nothing = p.operand(Memory::Arena, ElementType::I64, {p.number(0)}, p.number(0));
    for (int i = 0; i < steps; ++i) p.add_step(schema::StoreRegistersT(), {}, {nothing});
    body.next = 2;
    // The count is kept apart, so that those steps are bound only once.
    schema::SegmentT& end = p.add_segment({trip});
    end.moves = {{trip, p.compute(RegisterOp::Add, trip, p.number(1))}};
    end.condition = p.compute(RegisterOp::Less, trip, p.number(10'000));
    end.next = 1;
    p.add_output("y", nothing, {-1});
    Player player(p.load());
    player.prepare({});
    return nnp_player_output(player.get(), 0) != nullptr;
  };
  EXPECT_TRUE(is_prepared_to_its_end(10));
  EXPECT_FALSE(is_prepared_to_its_end(200));
}

TEST(Limits, RefuseMoreMemoryThanIsFreeThoughEachPartWouldBeGranted) {
  const uint64_t free = player::available_memory();
  if (free == UINT64_MAX) GTEST_SKIP() << "the system does not say what is free";
  const std::vector<float> x = ramp(3);
  for (const int64_t part : {free / 2, free / 1000}) {
    Player player(reserving(part, 4 * free / part).load());
    for (int attempt = 0; attempt < 6; ++attempt) {
      EXPECT_TRUE(fails(NNP_OUT_OF_MEMORY, "are free", [&] { player.run({{x, {1, 3}}}); }));
      EXPECT_EQ(player.memory_bytes(), 0);
    }
  }
}

TEST(Limits, RefuseToReduceABroadcastThatCouldNotBeStored) {
  const std::array x = {2.0F};
  for (const uint64_t limit : {0, 1 << 30}) {
    Player player(summing_a_broadcast(int64_t{1} << 50).load(), {.memory_limit = limit});
    EXPECT_TRUE(fails(NNP_OUT_OF_MEMORY, "memory_limit", [&] { player.run({{x, {1}}}); }));
  }
  Player player(summing_a_broadcast(100'000).load(), {.memory_limit = 100'000});
  player.run({{x, {1}}});
  EXPECT_THAT(output_of<float>(player), testing::ElementsAre(200'000));
}

TEST(Limits, RefuseEveryOtherWalkThroughSuchABroadcast) {
  using enum ElementType;
  constexpr int64_t kVast = int64_t{1} << 50;
  TestProgram p;
  const auto of = [&](ElementType type, const std::vector<int64_t>& extents) {
    return broadcast(p, type, extents);
  };
  const auto is_refused = [&](auto operation, const std::vector<schema::Operand>& reads,
                              const schema::Operand& write) {
    p.segment().steps.clear();
    p.add_step(std::move(operation), reads, {write});
    return fails(NNP_OUT_OF_MEMORY, "memory_limit", [&] { Player(p.load()).run({}); });
  };
  EXPECT_TRUE(is_refused(schema::SortT(), {of(F32, {kVast, 1})}, of(I64, {1})));
  EXPECT_TRUE(
      is_refused(schema::ScatterT(), {of(F32, {kVast}), of(I64, {kVast, 1})}, of(F32, {kVast, 1})));
  schema::MatMulT plain;
  plain.layout = schema::WeightLayout::Plain;
  EXPECT_TRUE(is_refused(plain, {of(F32, {1, kVast}), of(F32, {kVast, 1})}, of(F32, {1, 1})));
  const schema::Operand pixel = of(F32, {1, 1, 1, 1, 1});
  EXPECT_TRUE(is_refused(schema::ResampleT(),
                         {pixel, of(I32, {kVast, 1, 1}), of(F32, {kVast, 1, 1})}, pixel));
  schema::RecurrentT recurrent;
  recurrent.directions.resize(1);
  EXPECT_TRUE(
      is_refused(recurrent, {of(F32, {1, kVast, 1, 1}), of(F32, {1, 1})}, of(F32, {1, 1, 1})));
}

TEST(Limits, RefuseAWriteThatIsABroadcast) {
  TestProgram p;
  const schema::Operand everywhere = broadcast(p, ElementType::F32, {int64_t{1} << 50});
  p.add_step(schema::CopyT(), {everywhere}, {everywhere});
  EXPECT_TRUE(fails(NNP_INVALID_MODEL, "a place of its own", [&] { Player(p.load()).run({}); }));
}

}  // namespace
}  // namespace nnplay::test

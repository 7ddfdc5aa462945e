// Running: inputs, registers, segments, outputs, and what a caller may ask of one run.
#include <atomic>
#include <bit>
#include <cfenv>
#include <thread>

#include "tests/player/test_program.h"
#include "tests/system/system.h"

namespace nnplay::test {
namespace {

using enum ElementType;
using testing::ElementsAre;

std::vector<int64_t> shape_of(const TensorView& tensor) {
  return {tensor.shape().begin(), tensor.shape().end()};
}

void run_with(Player& player, const std::vector<int64_t>& values,
              const nnp_run_options& options = {}) {
  player.run({TensorView(values, {std::ssize(values)})}, options);
}

/// Begins with a segment that loads an int64 input into new symbols, which it returns.
std::vector<Register> load_symbols(TestProgram& p, int64_t count) {
  const auto shape = p.add_input("x", I64, {{count, count}});
  schema::LoadRegistersT load;
  for (int i = 0; i < count; ++i) load.registers.push_back(p.number(0));
  p.add_step(load, {p.operand(Memory::Input, I64, shape, p.number(0))}, {});
  return load.registers;
}

/// Ends with a segment whose output is the values of these registers.
void output_registers(TestProgram& p, const std::vector<Register>& registers) {
  const int64_t count = std::ssize(registers);
  const auto y = p.operand(Memory::Arena, I64, {p.number(count)}, p.number(0));
  p.segment().arena_size = p.number(8 * count);
  p.add_step(schema::StoreRegistersT(), {}, {y}).arguments = registers;
  p.add_output("y", y, {count});
}

TEST(Run, FollowsChangingShapes) {
  Player player(reversal().load());  // and keeps the model alive
  for (const int64_t rows : {2, 2, 1000, 0, 1, 200'000, 2}) {
    const std::vector<float> x = ramp(rows * 3);
    player.run({TensorView(x, {rows, 3})});
    EXPECT_THAT(shape_of(player.output(0)), ElementsAre(rows, 3));
    EXPECT_TRUE(output_of<float>(player) == std::vector(x.rbegin(), x.rend()));
    EXPECT_EQ(player.arena_bytes(), rows * 12);
  }
}

TEST(Run, WritesAnOutputInPlaceOnlyIfItsStepsAreBoundWithinIt) {
  for (const bool is_honest : {true, false}) {
    TestProgram p = reversal();
    for (schema::Operand* y :
         {&p.segment().steps[0]->writes[0], p.program.outputs[0]->value.get()}) {
      *y = {y->memory(), y->type(), y->rank(), 1, y->offset(), y->first_axis()};
    }
    // The output keeps its three columns, so it can shrink while the input keeps its size.
    schema::DimensionT& columns = *p.program.inputs[0]->shape[1];
    columns.symbol = p.number(3);
    columns.max = 6;
    if (!is_honest) p.segment().symbols.clear();  // so it is not bound again for another shape
    Player player(p.load());
    std::vector<float> room;
    const nnp_run_options options = {.place_output = [](void* given, uint32_t) -> void* {
                                       return static_cast<std::vector<float>*>(given)->data();
                                     },
                                     .place_context = &room};
    for (const int64_t rows : {4, 2}) {
      const std::vector<float> x = ramp(12);
      room.assign(12, -1);
      player.run({TensorView(x, {rows, 12 / rows})}, options);
      const bool is_placed = is_honest || rows == 4;
      EXPECT_EQ(player.output(0).bytes().data() == std::as_bytes(std::span(room)).data(),
                is_placed);
      EXPECT_EQ(std::ranges::count(room, -1), is_placed ? 12 - rows * 3 : 12);
    }
  }
}

TEST(Inputs, AreRefusedWithExpectedAndActual) {
  Player player(reversal().load());
  const std::vector<float> x = ramp(6);
  const std::vector<std::pair<const char*, std::vector<TensorView>>> cases = {
      {"expected 1 input (\"x\"), got 0", {}},
      {"got 2", {{x, {2, 3}}, {x, {2, 3}}}},
      {"\"x\": expected type float32, got int32", {{NNP_INT32, x.data(), 24, {2, 3}}}},
      {"expected shape [rows=0..1099511627776, 3], got [3, 2]", {{x, {3, 2}}}},
      {"got [6]", {{x, {6}}}},
      {"got [-1, 3]", {{x, {-1, 3}}}},
      {"expected 36 bytes for shape [3, 3], got 24", {{x, {3, 3}}}},
      {"expected 28 bytes", {{NNP_FLOAT32, x.data(), 24, {2, 3}, {16, 4}}}},
      {"too large", {{NNP_FLOAT32, x.data(), 24, {2, 3}, {INT64_MIN, 4}}}},
  };
  for (const auto& refusal : cases) {
    player.run({TensorView(x, {2, 3})});
    EXPECT_THAT(output_of<float>(player), ElementsAre(5, 4, 3, 2, 1, 0));
    EXPECT_TRUE(fails(NNP_INVALID_INPUT, refusal.first, [&] { player.run(refusal.second); }));
    EXPECT_EQ(nnp_player_output(player.get(), 0), nullptr);
  }
  EXPECT_TRUE(fails(NNP_INVALID_ARGUMENT, "data is null",
                    [&] { player.run({TensorView(NNP_FLOAT32, nullptr, 24, {2, 3})}); }));
}

TEST(Inputs, ThatShareASymbolMustAgree) {
  TestProgram p = reversal();
  p.add_input("z", F32, {{0, 9}});
  p.program.inputs[1]->shape[0]->symbol = p.program.inputs[0]->shape[0]->symbol;
  Player player(p.load());
  const std::vector<float> x = ramp(6);
  player.run({{x, {2, 3}}, {x, {2}}});
  EXPECT_TRUE(fails(NNP_INVALID_INPUT, "\"z\": expected 2 on axis 0, as on axis 0 of \"x\", got 5",
                    [&] { player.run({{x, {2, 3}}, {x, {5}}}); }));
}

TEST(Inputs, MayBeStridedOrMisaligned) {
  Player player(reversal().load());
  const std::vector<float> x = ramp(16);
  const auto play = [&](const void* data, const TensorView::Axes& strides) {
    player.run({TensorView(NNP_FLOAT32, data, 48, {2, 3}, strides)});
    std::vector<float> y = output_of<float>(player);
    std::ranges::reverse(y);
    return y;
  };
  EXPECT_THAT(play(&x[0], {12, 4}), ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_EQ(player.memory_bytes(), 24) << "dense strides need no copy";
  EXPECT_THAT(play(&x[1], {32, 4}), ElementsAre(1, 2, 3, 9, 10, 11));
  EXPECT_THAT(play(&x[0], {4, 8}), ElementsAre(0, 2, 4, 1, 3, 5));
  EXPECT_THAT(play(&x[4], {-16, 4}), ElementsAre(4, 5, 6, 0, 1, 2));
  EXPECT_THAT(play(&x[2], {0, -4}), ElementsAre(2, 1, 0, 2, 1, 0));

  alignas(4) std::array<std::byte, 49> shifted;
  std::memcpy(&shifted[1], x.data(), 48);
  player.trim();
  EXPECT_THAT(play(&shifted[1], {}), ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_GT(player.memory_bytes(), 24) << "steps are promised aligned data";
}

TEST(Inputs, MayBeThePreviousOutput) {
  Player player(reversal().load());
  const std::vector<float> x = ramp(3000);
  player.run({TensorView(x, {1000, 3})});
  player.run({player.output(0)});
  EXPECT_EQ(output_of<float>(player), x);
}

TEST(Registers, ComputeAsTheFormatSays) {
  using enum RegisterOp;
  TestProgram p;
  const auto xy = load_symbols(p, 2);
  p.add_segment(xy);
  std::vector<Register> results;
  for (const RegisterOp op : {Add, Mul, Div, Min, Max, Less, Equal}) {
    results.push_back(p.compute(op, xy[0], xy[1]));
  }
  output_registers(p, results);
  Player player(p.load());
  const auto results_for = [&](int64_t x, int64_t y) {
    run_with(player, {x, y});
    return output_of<int64_t>(player);
  };
  EXPECT_THAT(results_for(7, 2), ElementsAre(9, 14, 3, 2, 7, 0, 0));
  EXPECT_THAT(results_for(-7, 2), ElementsAre(-5, -14, -4, -7, 2, 1, 0));
  EXPECT_THAT(results_for(6, -2), ElementsAre(4, -12, -3, -2, 6, 0, 0));
  EXPECT_THAT(results_for(0, 0), ElementsAre(0, 0, 0, 0, 0, 0, 1));
  EXPECT_TRUE(fails(NNP_INVALID_INPUT, "overflows", [&] { results_for(INT64_MAX, 1); }));
  EXPECT_TRUE(fails(NNP_INVALID_INPUT, "overflows", [&] { results_for(INT64_MAX / 2, 3); }));
  EXPECT_TRUE(fails(NNP_INVALID_INPUT, "overflows", [&] { results_for(INT64_MIN, -1); }));
}

TEST(Registers, ACheckIsReportedBeforeAnOverflowOrANegativeSize) {
  Player player(counting().load());
  EXPECT_TRUE(fails(NNP_INVALID_INPUT, "{trips} is -4", [&] { run_with(player, {-4}); }));

  TestProgram p = reversal();
  const Register rows = p.segment().symbols[0];
  p.times(rows, INT64_MAX);
  p.add_check(p.compute(RegisterOp::Less, rows, p.number(2)), "{} rows are too many", {rows});
  EXPECT_TRUE(fails(NNP_INVALID_INPUT, "2 rows are too many",
                    [&] { Player(p.load()).run({TensorView(ramp(6), {2, 3})}); }));
}

TEST(Operands, AreCheckedAgainstTheirMemory) {
  struct Case {
    const char* rule;
    int64_t offset, extent, stride;
  };
  const auto play = [](Memory memory, const Case& view) {
    TestProgram p;
    p.weights.resize(64);
    p.program.variables = 1;
    p.segment().reservations = {{0, p.number(64)}};
    p.segment().arena_size = p.number(64);
    p.add_input("x", F32, {{16, 16}});
    const Register extent = p.number(view.extent);
    p.program.axes = {{extent, p.number(view.stride)}};
    const auto y = p.operand(Memory::Arena, F32, {extent}, p.number(0));
    p.add_step(schema::CopyT(), {{memory, F32, 1, 0, p.number(view.offset), 0}}, {y});
    p.add_output("y", y, {-1});
    Player(p.load()).run({TensorView(ramp(16), {16})});
  };
  for (const Memory memory : {Memory::Weights, Memory::Input, Memory::Arena, Memory::Variable}) {
    EXPECT_NO_THROW(play(memory, {"", 56, 2, 1}));
    EXPECT_NO_THROW(play(memory, {"", 9999, 0, 1}));
    for (const Case& view : {Case{"node \"node0\" (copy): ", 60, 2, 1},
                             {"inside its memory", -4, 1, 1},
                             {"inside its memory", 4, 3, -1},
                             {"inside its memory", 0, 2, 16},
                             {"aligned", 2, 1, 1},
                             {"negative size", 0, -1, 1},
                             {"64 bits", 0, INT64_MAX, 0},
                             {"64 bits", 0, 5, int64_t{1} << 62}}) {
      EXPECT_TRUE(fails(NNP_INVALID_MODEL, view.rule, [&] { play(memory, view); }));
    }
  }
}

TEST(Operands, IncludeNoWriteThatTheStepWouldIgnore) {
  TestProgram p = reversal();
  auto& writes = p.segment().steps[0]->writes;
  writes.push_back(writes[0]);
  EXPECT_TRUE(fails(NNP_INVALID_MODEL, "only the writes of its kind",
                    [&] { Player(p.load()).run({TensorView(ramp(6), {2, 3})}); }));
}

TEST(Segments, AreBoundAgainForASmallerInputThoughTheFileListsNoSymbol) {
  TestProgram p = reversal();
  p.segment().symbols.clear();
  Player player(p.load());
  player.run({TensorView(ramp(300), {100, 3})});
  player.run({TensorView(ramp(3), {1, 3})});
  EXPECT_THAT(output_of<float>(player), ElementsAre(2, 1, 0));
}

TEST(Segments, LoopWhileAVariableGrowsAndStartAfreshEachRun) {
  Player player(counting().load());
  for (const int64_t trips : {1, 1, 500, 3}) {
    run_with(player, {trips});
    const std::vector<float> expected = ramp(trips);
    EXPECT_EQ(output_of<int64_t>(player), std::vector<int64_t>(expected.begin(), expected.end()));
  }
}

TEST(Segments, MakeTheirMovesAllAtOnceAndOnlyTheBranchTakenIsChecked) {
  TestProgram p;
  const auto xy = load_symbols(p, 2);
  p.segment().moves = {{xy[0], xy[1]}, {xy[1], xy[0]}};
  p.segment().condition = xy[0];
  p.segment().next = 2;
  p.add_segment();
  p.add_check(p.number(0), "the other branch", {});
  p.add_segment(xy);
  output_registers(p, xy);
  Player player(p.load());
  run_with(player, {5, 0});
  EXPECT_THAT(output_of<int64_t>(player), ElementsAre(0, 5));
  EXPECT_TRUE(fails(NNP_INVALID_INPUT, "the other branch", [&] { run_with(player, {0, 5}); }));
}

TEST(Segments, KeepTheArenasDataAsItGrows) {
  TestProgram p;
  const auto size = load_symbols(p, 1);
  p.add_segment();
  output_registers(p, {p.number(42)});
  p.add_segment(size).arena_size = size[0];
  Player player(p.load());
  for (const int64_t bytes : {64, 5000, 3 << 20, 9 << 20, 64}) {
    run_with(player, {bytes});
    EXPECT_THAT(output_of<int64_t>(player), ElementsAre(42));
    EXPECT_EQ(player.arena_bytes(), bytes);
  }
}

TEST(Outputs, GoToTheCallersBuffers) {
  Player player(reversal().load());
  std::vector<float> y(6, -1);
  nnp_buffer buffer = {sizeof buffer, y.data(), 23};
  const nnp_buffer* buffers[] = {&buffer};
  const auto play = [&] {
    player.run({TensorView(ramp(6), {2, 3})}, {.output_count = 1, .outputs = buffers});
  };
  EXPECT_TRUE(fails(NNP_BUFFER_TOO_SMALL, "needs 24 bytes, but its buffer has 23", play));
  EXPECT_THAT(y, testing::Each(-1));
  buffer.byte_size = 24;
  play();
  EXPECT_THAT(y, ElementsAre(5, 4, 3, 2, 1, 0));
  buffer = {sizeof buffer};
  EXPECT_NO_THROW(play());
}

TEST(Outputs, MustBeWhatTheirPortSays) {
  const auto play = [](const TestProgram& p) { Player(p.load()).run({{ramp(6), {2, 3}}}); };
  TestProgram p = reversal();
  p.program.outputs[0]->shape[1]->min = p.program.outputs[0]->shape[1]->max = 4;
  EXPECT_TRUE(fails(NNP_INVALID_MODEL, "its port's shape", [&] { play(p); }));
  p = reversal();
  *p.program.outputs[0]->value = {Memory::Arena, F32, 2, 0, p.number(20), 0};
  EXPECT_TRUE(fails(NNP_INVALID_MODEL, "must be dense", [&] { play(p); }));
}

TEST(Outputs, MayLackOnlyLeadingAxesOfOne) {
  const auto shape_with = [](int64_t rank, int64_t rows) {
    TestProgram p = reversal();
    p.program.outputs[0]->rank_varies = true;
    p.program.outputs[0]->rank = p.number(rank);
    Player player(p.load());
    player.run({TensorView(ramp(3 * rows), {rows, 3})});
    return shape_of(player.output(0));
  };
  EXPECT_THAT(shape_with(2, 1), ElementsAre(1, 3));
  EXPECT_THAT(shape_with(1, 1), ElementsAre(3));
  for (const auto& wrong : {std::pair{1, 0}, {1, 2}, {0, 1}, {3, 1}, {-1, 1}}) {
    EXPECT_TRUE(fails(NNP_INVALID_MODEL, "leading axes", [&] { std::apply(shape_with, wrong); }));
  }
}

TEST(Prepare, GivesTheShapesThatDoNotDependOnData) {
  Player player(reversal().load());
  player.prepare({TensorView(NNP_FLOAT32, nullptr, 0, {5, 3})});
  EXPECT_THAT(shape_of(player.output(0)), ElementsAre(5, 3));
  EXPECT_EQ(player.output(0).data(), nullptr);
  EXPECT_EQ(player.arena_bytes(), 60);

  TestProgram p = counting();
  p.add_output("first", p.operand(Memory::Variable, I64, {p.number(1)}, p.number(0)), {1});
  Player counter(p.load());
  counter.prepare({TensorView(NNP_INT64, nullptr, 0, {1})});
  EXPECT_EQ(nnp_player_output(counter.get(), 0), nullptr);
  EXPECT_THAT(shape_of(counter.output(1)), ElementsAre(1));
}

TEST(Run, StopsOnATimeoutOrWhenCancelledAndCanRunAgain) {
  TestProgram p;
  const Register forever = load_symbols(p, 1)[0];
  p.add_segment().condition = forever;
  p.segment().next = 1;
  p.add_segment();
  output_registers(p, {p.number(7)});
  Player player(p.load());

  EXPECT_TRUE(fails(NNP_DEADLINE_EXCEEDED, "2000 us",
                    [&] { run_with(player, {1}, {.timeout_us = 2000}); }));
  int32_t cancel = 0;
  const std::jthread canceller([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    std::atomic_ref<int32_t>{cancel}.store(1);
  });
  EXPECT_TRUE(fails(NNP_CANCELLED, "cancel", [&] {
    run_with(player, {1}, {.cancel = &cancel, .max_loop_trips = UINT64_MAX});
  }));
  run_with(player, {0}, {.timeout_us = UINT64_MAX});
  EXPECT_THAT(output_of<int64_t>(player), ElementsAre(7));
}

TEST(Run, ProfilesEachStepOnRequest) {
  Player player(counting().load());
  EXPECT_STREQ(player.step_profile(1).description, "");
  run_with(player, {4});
  run_with(player, {3}, {.profile = 1});
  EXPECT_EQ(player.step_profile(0).calls, 1);
  const nnp_step_profile profile = player.step_profile(1);
  EXPECT_EQ(profile.calls, 3);
  EXPECT_GT(profile.total_ns, 0);
  EXPECT_LE(profile.min_ns * 3, profile.total_ns);
  EXPECT_STREQ(profile.description, "1");
  EXPECT_EQ(nnp_player_step_profile(player.get(), 2), nullptr);
}

TEST(Run, HasItsOwnFloatingPointModeAndRestoresTheCallers) {
  Player player(mapping(schema::MapOp::Affine, 0x1.8p-100F).load());
  // The products are a denormal, and a tie that rounds down to nearest.
  const std::vector<float> x = {0x1p-40F, 0x1.000006p0F};
  std::feclearexcept(FE_ALL_EXCEPT);
  std::fesetround(FE_UPWARD);
  player.run({TensorView(x, {2})});
  const int raised = std::fetestexcept(FE_ALL_EXCEPT);
  const volatile float tiny = x[0];
  const volatile float inexact = x[1];
  const volatile float denormal = tiny * 0x1p-100F;
  const volatile float rounded_up = inexact * 0x1.8p-100F;
  std::fesetround(FE_TONEAREST);

  EXPECT_THAT(output_of<float>(player), ElementsAre(0, 0x1.800008p-100F));
  EXPECT_EQ(raised, 0);
  EXPECT_EQ(std::bit_cast<uint32_t>(float{denormal}), 1U << 9);
  EXPECT_EQ(rounded_up, 0x1.80000ap-100F);
}

TEST(Run, CallsTheMathLibraryInItsOwnModeToo) {
  const std::vector<float> x = {0.25F, 2.5F, -1.75F};
  Player player(mapping(schema::MapOp::Round).load(), {.isa = "portable"});
  std::fesetround(FE_UPWARD);
  player.run({TensorView(x, {3})});
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  EXPECT_THAT(output_of<float>(player), ElementsAre(0, 2, -2));
  EXPECT_EQ(mode, FE_UPWARD);
}

TEST(Options, ChooseTheKernelSet) {
  const Model model = reversal().load();
  EXPECT_STREQ(Player(model, {.isa = "portable"}).isa(), "portable");
  EXPECT_TRUE(fails(NNP_UNSUPPORTED, "\"mmx\"", [&] { Player(model, {.isa = "mmx"}).isa(); }));
  EXPECT_EXIT(
      {
        set_environment("NNPLAY_ISA", "mmx");
        _exit(fails(NNP_UNSUPPORTED, "NNPLAY_ISA", [&] { Player(model).isa(); }) ? 0 : 1);
      },
      testing::ExitedWithCode(0), "");
}

TEST(Options, MayComeFromAnOlderOrNewerHeader) {
  const Model model = reversal().load();
  struct {
    nnp_player_options known = {.threads = 2, .isa = "mmx"};
    uint64_t added = 0;
  } options;
  const auto create = [&](uint32_t size) {
    options.known.struct_size = size;
    nnp_player* player = nullptr;
    nnp_error* error = nnp_player_create(model.get(), &options.known, &player);
    const std::pair result(nnp_error_code(error), nnp_player_threads(player));
    nnp_error_free(error);
    nnp_player_free(player);
    return result;
  };
  EXPECT_THAT(create(0), testing::Pair(NNP_INVALID_ARGUMENT, 0));
  EXPECT_THAT(create(offsetof(nnp_player_options, isa)), testing::Pair(NNP_OK, 2));
  options.known.isa = nullptr;
  EXPECT_THAT(create(sizeof options), testing::Pair(NNP_OK, 2));
  options.added = 1;
  EXPECT_THAT(create(sizeof options), testing::Pair(NNP_UNSUPPORTED, 0));
}

TEST(Inputs, FromANewerHeaderMayAskNothingNew) {
  const Player player(reversal().load());
  const std::vector<float> x = ramp(3);
  const TensorView view(x, {1, 3});
  struct {
    nnp_tensor known;
    uint64_t added;
  } tensor = {view.c_tensor(), 0};
  tensor.known.struct_size = sizeof tensor;
  const nnp_tensor* input = &tensor.known;
  const auto run = [&] { api_detail::check(nnp_player_run(player.get(), &input, 1, nullptr)); };
  EXPECT_NO_THROW(run());
  tensor.added = 1;
  EXPECT_TRUE(fails(NNP_UNSUPPORTED, "a field is set in a tensor", run));
}

TEST(CApi, RefusesNullPointers) {
  const Player player(reversal().load());
  nnp_model* model = nullptr;
  nnp_player* other = nullptr;
  const nnp_tensor* none = nullptr;
  const nnp_tensor unsized = {};
  const nnp_tensor* unsized_pointer = &unsized;
  for (nnp_error* error :
       {nnp_model_load(nullptr, nullptr, &model), nnp_model_load("x", nullptr, nullptr),
        nnp_model_load_memory(nullptr, 8, nullptr, &model), nnp_pool_create(2, nullptr),
        nnp_player_create(nullptr, nullptr, &other), nnp_player_run(nullptr, &none, 1, nullptr),
        nnp_player_run(player.get(), nullptr, 1, nullptr),
        nnp_player_run(player.get(), &none, 1, nullptr),
        nnp_player_prepare(player.get(), &unsized_pointer, 1)}) {
    EXPECT_EQ(nnp_error_code(error), NNP_INVALID_ARGUMENT) << nnp_error_message(error);
    nnp_error_free(error);
  }
  EXPECT_STREQ(nnp_type_name(257), "unknown");
}

}  // namespace
}  // namespace nnplay::test

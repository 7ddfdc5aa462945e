// Where a player's memory comes from, when it allocates, and what happens when it cannot.
#include <map>

#include "tests/player/allocations.h"
#include "tests/player/test_program.h"

namespace nnplay::test {
namespace {

using testing::ElementsAre;

template <class Action>
int64_t allocations_in(const Action& action) {
  const int64_t before = allocation_count();
  action();
  return allocation_count() - before;
}

/// A caller's allocator that keeps accounts.
struct Ledger {
  std::map<void*, uint64_t> blocks;
  uint64_t largest = UINT64_MAX;
  int calls = 0;

  nnp_player_options options() {
    return {.allocate = [](void* context, uint64_t size, uint64_t alignment) -> void* {
              auto& ledger = *static_cast<Ledger*>(context);
              ++ledger.calls;
              if (size > ledger.largest) return nullptr;
              void* memory = counted_allocate(size, alignment);
              ledger.blocks[memory] = size;
              return memory;
            },
            .deallocate =
                [](void* context, void* memory, uint64_t size) {
                  auto& ledger = *static_cast<Ledger*>(context);
                  EXPECT_EQ(ledger.blocks[memory], size);
                  ledger.blocks.erase(memory);
                  counted_free(memory);
                },
            .allocator_context = this};
  }
};

void reverse_rows(Player& player, int64_t rows) {
  const std::vector<float> x = ramp(rows * 3);
  player.run({TensorView(x, {rows, 3})});
  EXPECT_TRUE(output_of<float>(player) == std::vector(x.rbegin(), x.rend()));
}

TEST(Memory, ARunAllocatesNothingForShapesSeenBefore) {
  const std::vector<float> x = ramp(200'000);
  for (const uint32_t threads : {1, 2}) {
    Player player(mapping(schema::MapOp::Tanh).load(), {.threads = threads});
    const auto run = [&](int64_t size) { player.run({TensorView(x, {size})}); };
    EXPECT_GT(allocations_in([&] { run(200'000); }), 0);
    EXPECT_EQ(allocations_in([&] { run(200'000); }), 0);
    run(7);  // which may need more scratch
    for (const int64_t size : {200'000, 7}) EXPECT_EQ(allocations_in([&] { run(size); }), 0);
  }
}

TEST(Memory, ARepeatedLoopAllocatesNothing) {
  Player player(counting().load());
  const std::vector<int64_t> trips = {100};
  player.run({TensorView(trips, {1})});
  EXPECT_EQ(allocations_in([&] { player.run({TensorView(trips, {1})}); }), 0);
}

TEST(Memory, APreparedPlayerAllocatesNothingEvenToCopyAnInput) {
  Player player(reversal().load());
  const std::vector<float> x = ramp(30);
  player.prepare({TensorView(NNP_FLOAT32, nullptr, 0, {10, 3})});
  EXPECT_EQ(allocations_in([&] {
              player.run({TensorView(x, {10, 3})});
              player.run({player.output(0)});
            }),
            0);
}

TEST(Memory, CanBeTheCallersArena) {
  alignas(64) std::array<std::byte, 120> arena;
  const Model model = reversal().load();
  Player player(model, {.arena = arena.data(), .arena_size = arena.size()});
  reverse_rows(player, 10);
  EXPECT_EQ(player.output(0).data(), arena.data());
  try {
    reverse_rows(player, 11);
    ADD_FAILURE() << "the arena is too small";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), NNP_OUT_OF_MEMORY);
    EXPECT_EQ(error.bytes_needed(), 132);
  }
  player.trim();
  reverse_rows(player, 10);
  EXPECT_TRUE(fails(NNP_INVALID_ARGUMENT, "aligned",
                    [&] { Player(model, {.arena = &arena[4], .arena_size = 64}).trim(); }));
}

TEST(Memory, CanComeFromTheCallersAllocatorAndAllGoesBack) {
  Ledger ledger;
  {
    Player player(reversal().load(), ledger.options());
    reverse_rows(player, 100);
    EXPECT_THAT(ledger.blocks, ElementsAre(testing::Pair(player.output(0).data(), 1200)));
    EXPECT_EQ(player.memory_bytes(), 1200);
    player.trim();
    EXPECT_TRUE(ledger.blocks.empty());
    EXPECT_EQ(player.memory_bytes(), 0);
    EXPECT_EQ(nnp_player_output(player.get(), 0), nullptr);
    reverse_rows(player, 100);
  }
  EXPECT_TRUE(ledger.blocks.empty());
}

TEST(Memory, GrowsInFewStepsAndSettlesForWhatTheAllocatorHas) {
  Ledger ledger = {.largest = 2400};
  Player player(reversal().load(), ledger.options());
  for (int rows = 1; rows <= 150; ++rows) reverse_rows(player, rows);
  EXPECT_LT(ledger.calls, 20);
  reverse_rows(player, 200);
  EXPECT_TRUE(fails(NNP_OUT_OF_MEMORY, "2412 bytes", [&] { reverse_rows(player, 201); }));
  reverse_rows(player, 200);
}

TEST(Memory, StaysUnderItsLimit) {
  Player player(reversal().load(), {.memory_limit = 1200});
  reverse_rows(player, 99);
  reverse_rows(player, 100);
  EXPECT_TRUE(fails(NNP_OUT_OF_MEMORY, "1212 bytes of memory, but memory_limit is 1200",
                    [&] { reverse_rows(player, 101); }));
  EXPECT_LE(player.memory_bytes(), 1200);
  reverse_rows(player, 100);
}

TEST(Memory, EachAllocationMayFailWithAnErrorAndNoLeak) {
  const Bytes file = counting().file();
  const int64_t trips = 2;
  const int64_t one = 1;
  const nnp_tensor tensor = {sizeof tensor, NNP_INT64, &trips, 8, 1, &one};
  const nnp_tensor* input = &tensor;
  const nnp_player_options options = {.struct_size = sizeof options, .threads = 2};

  for (int64_t nth = 0;; ++nth) {
    const int64_t live_before = live_allocations();
    nnp_model* model = nullptr;
    nnp_player* player = nullptr;
    nnp_error* error = nullptr;
    bool reached = false;
    {
      const Shortage shortage(nth, 1);
      error = nnp_model_load_memory(file.data(), file.size(), nullptr, &model);
      if (error == nullptr) error = nnp_player_create(model, &options, &player);
      if (error == nullptr) error = nnp_player_run(player, &input, 1, nullptr);
      reached = shortage.was_felt();
    }

    EXPECT_EQ(nnp_error_code(error), reached ? NNP_OUT_OF_MEMORY : NNP_OK) << nth;
    if (player != nullptr) {
      ASSERT_EQ(nnp_player_run(player, &input, 1, nullptr), nullptr);
      EXPECT_EQ(static_cast<const int64_t*>(nnp_player_output(player, 0)->data)[1], 1);
    }
    nnp_error_free(error);
    nnp_player_free(player);
    nnp_model_free(model);
    ASSERT_EQ(live_allocations(), live_before) << nth;
    if (!reached) break;
  }
}

}  // namespace
}  // namespace nnplay::test

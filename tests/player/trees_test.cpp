// The Trees step trusts its nodes, so a file whose trees are damaged must not load.
#include <cmath>

#include "schema/trees.h"
#include "tests/player/test_program.h"

namespace nnplay::test {
namespace {

/// One tree, which gives 10 if feature 1 is at most 0.5, and otherwise or if it is missing 20.
schema::TreesT stump() {
  return {.features = 2,
          .leaves = 2,
          .width = 1,
          .targets = 1,
          .columns = {{1, UINT32_MAX}},
          .nodes = {{1, nnp_tree_key(0.5F, 0), 1}, {0, 0, 1}, {0, 1, 2}},
          .first_targets = {0}};
}

/// Its operands are those of the stump, for three rows.
TestProgram with_trees(const schema::TreesT& trees) {
  constexpr ElementType kType = ElementType::F32;
  constexpr float kValues[] = {10, 20};
  TestProgram p;
  const auto bytes = std::as_bytes(std::span(kValues));
  p.weights.assign(bytes.begin(), bytes.end());
  const Register zero = p.number(0);
  const auto x = p.operand(Memory::Input, kType, p.add_input("x", kType, {{3, 3}, {2, 2}}), zero);
  const auto values = p.operand(Memory::Weights, kType, {p.number(2), p.number(1)}, zero);
  const auto y = p.operand(Memory::Arena, kType, {p.number(3), p.number(1)}, zero);
  p.segment().arena_size = p.number(3 * sizeof(float));
  p.add_step(trees, {x, values}, {y});
  p.add_output("y", y, {3, 1});
  return p;
}

std::vector<float> play_trees(const schema::TreesT& trees) {
  const Model model = with_trees(trees).load();
  Player player(model);
  const std::vector<float> rows = {9, 0.5F, -9, 0.6F, 0, NAN};
  player.run({TensorView(rows, {3, 2})});
  return output_of<float>(player);
}

testing::AssertionResult is_refused_at_load(const char* text, void (*damage)(schema::TreesT&)) {
  schema::TreesT trees = stump();
  damage(trees);
  return fails(NNP_INVALID_MODEL, text, [&] { with_trees(trees).load(); });
}

TEST(Trees, LeadEachRowToItsLeaf) {
  EXPECT_THAT(play_trees(stump()), testing::ElementsAre(10, 20, 20));
}

TEST(Trees, WithACycleAreRefusedAtLoad) {
  using T = schema::TreesT;
  for (const auto damage :
       {+[](T& t) { t.nodes[0] = {1, 0, 0}; }, +[](T& t) { t.nodes[2] = {1, 0, 0}; },
        +[](T& t) { t.nodes[1] = {0, 0, 0}; }, +[](T& t) { t.nodes[2] = {0, 0, 3}; }}) {
    EXPECT_TRUE(is_refused_at_load("lead back", damage));
  }
}

TEST(Trees, WithABadIndexAreRefusedAtLoad) {
  using T = schema::TreesT;
  for (const auto damage : {
           +[](T& t) { t.nodes[0] = {1, 0, 2}; },
           +[](T& t) { t.nodes[0] = {1, 0, UINT32_MAX}; },
           +[](T& t) { t.nodes[0] = {2, 0, 1}; },
           +[](T& t) { t.nodes[1] = {0, 2, 1}; },
           +[](T& t) { t.columns[0] = {2, 0}; },
           +[](T& t) { t.first_targets = {UINT32_MAX}; },
           +[](T& t) { t.first_targets = {0, 0, 0, 0}; },
           +[](T& t) { t.width = 2; },
       }) {
    EXPECT_TRUE(is_refused_at_load("must exist", damage));
  }
}

TEST(Trees, MustFitTheirOperands) {
  using T = schema::TreesT;
  for (const auto count : {&T::features, &T::leaves, &T::targets}) {
    T trees = stump();
    ++(trees.*count);
    EXPECT_TRUE(fails(NNP_INVALID_MODEL, "trees turn x", [&] { play_trees(trees); }));
  }
}

}  // namespace
}  // namespace nnplay::test

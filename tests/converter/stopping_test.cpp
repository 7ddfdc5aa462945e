// A step asks whether to stop as often as its slowest data needs, whatever data it is given.
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "nnplay/graph.hpp"
#include "nnplay/nnplay.hpp"

namespace nnplay {
namespace {

/// How often a run of `op` on a column and a row, each of `size` floats, calls `should_stop`.
int questions_in(const std::string& op, int64_t size) {
  Graph graph;
  const Graph::Value column = graph.add_input("column", {NNP_FLOAT32, {size, 1}});
  const Graph::Value row = graph.add_input("row", {NNP_FLOAT32, {1, size}});
  const Graph::Node node =
      op == "Mod"      ? graph.add_node(op, {column, row}, {{"fmod", 1}})
      : op == "Expand" ? graph.add_node(op, {column, graph.add_node("Shape", {row}).output()})
                       : graph.add_node(op, {column, row});
  graph.add_output(node.output(), "y");
  Player player(Model(graph.compile_to_memory()), {.threads = 1});
  const std::vector<float> ones(size, 1);
  int questions = 0;
  const auto count = [](void* total) -> int32_t {
    ++*static_cast<int*>(total);
    return 0;
  };
  player.run({TensorView(ones, {size, 1}), TensorView(ones, {1, size})},
             {.should_stop = count, .stop_context = &questions});
  return questions;
}

TEST(Stopping, ARemainderAsksEveryFewThousandElements) { EXPECT_GE(questions_in("Mod", 1000), 50); }

TEST(Stopping, APowerAsksMoreOftenThanASum) {
  EXPECT_GE(questions_in("Pow", 1000), 10);
  EXPECT_LE(questions_in("Add", 1000), 2);
}

TEST(Stopping, ACopyAsksEveryFewMegabytes) { EXPECT_GE(questions_in("Expand", 4000), 6); }

}  // namespace
}  // namespace nnplay

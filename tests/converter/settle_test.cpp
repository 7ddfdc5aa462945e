// The order of new nodes, which must not depend on the order in which they were added.
#include "converter/ir/builder/settle.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "converter/ir/builder/builder.h"

namespace nnplay::converter {
namespace {

const TensorType kType{ElementType::F32, {2}};

TEST(SettleOrder, PutsTheLeftOperandFirstWhicheverWasAddedFirst) {
  Graph graph(nullptr);
  const Value x = graph.add_input(kType);
  const Value right = apply(MapOp::Sin, x);
  const Value left = apply(MapOp::Cos, x);
  const Value sum = left + right;
  settle_order(graph, &graph.source(), {sum});
  EXPECT_EQ(graph.nodes(), (std::vector{left.node, right.node, sum.node}));
  EXPECT_EQ(sum.node->inputs(), (std::vector{left, right}));
  EXPECT_EQ(x.uses().at(0).node, left.node);
}

TEST(SettleOrder, LetsNothingOvertakeANodeThatRunsForItsEffect) {
  Graph graph(nullptr);
  const Value x = graph.add_input(kType);
  Node& effect = graph.add_node(ReadDims{}, {x}, {});
  graph.add_control_edge(effect, graph.sink());
  const Value y = apply(MapOp::Sin, x);
  settle_order(graph, &graph.source(), {y});
  EXPECT_EQ(graph.nodes(), (std::vector{&effect, y.node}));
}

TEST(SettleOrder, VisitsEachNodeAFewTimesHoweverFarItMoves) {
  constexpr int64_t kHeads = 5000;
  Graph graph(nullptr);
  const Value x = graph.add_input(kType);
  std::vector<Value> heads(kHeads);
  for (Value& head : heads) head = apply(MapOp::Sin, x);
  std::ranges::reverse(heads);
  const Value all = concat(heads, 0);
  graph.cursor.before = &graph.add_node(ReadDims{}, {x}, {});
  settle_order(graph, &graph.source(), {all});
  EXPECT_EQ(graph.nodes().front(), heads.front().node);
  EXPECT_LT(graph.ordering_work(), 40 * kHeads);
}

}  // namespace
}  // namespace nnplay::converter

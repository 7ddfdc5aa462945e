// The graph's edits, and the invariants that they keep.
#include "converter/ir/graph/graph.h"

#include <gtest/gtest.h>

#include "converter/ir/graph/primitives.h"
#include "nnplay/converter.hpp"

namespace nnplay::converter {
namespace {

class GraphEdits : public testing::Test {
 protected:
  Node& after(Value input) { return graph_.add_node(Elementwise{MapOp::Exp}, {input}, {type_}); }

  const TensorType type_{ElementType::F32, {2}};
  Graph graph_{nullptr};
  Value x_ = graph_.add_input(type_);
  Node& a_ = after(x_);
  Node& b_ = after(a_.output());
  Node& c_ = after(x_);
};

TEST_F(GraphEdits, AnEdgeToALaterNodeReordersTheNodes) {
  graph_.update_edge({&a_, 0}, c_.output());
  EXPECT_EQ(graph_.nodes(), (std::vector{&c_, &a_, &b_}));
  EXPECT_EQ(x_.uses().size(), 1);
  EXPECT_EQ(c_.output().uses()[0].node, &a_);
}

TEST_F(GraphEdits, ACycleIsRefusedAndChangesNothing) {
  EXPECT_THROW(graph_.update_edge({&a_, 0}, b_.output()), ConvertError);
  EXPECT_THROW(graph_.add_control_edge(b_, a_), ConvertError);
  EXPECT_THROW(graph_.add_control_edge(a_, a_), ConvertError);
  EXPECT_EQ(a_.input(0), x_);
  EXPECT_EQ(graph_.nodes(), (std::vector{&a_, &b_, &c_}));
}

TEST_F(GraphEdits, AnEdgeKeepsItsType) {
  EXPECT_THROW(graph_.update_edge({&a_, 0}, graph_.add_input({ElementType::I32, {2}})),
               ConvertError);
}

TEST_F(GraphEdits, PruningStopsAtWhatIsStillNeeded) {
  graph_.add_control_edge(a_, graph_.sink());
  EXPECT_THROW(graph_.remove_node(a_), ConvertError);
  EXPECT_EQ(graph_.prune(b_), std::vector{&b_});
  graph_.remove_control_edge(a_, graph_.sink());
  EXPECT_EQ(graph_.prune(a_), std::vector{&a_});
  EXPECT_EQ(graph_.nodes(), std::vector{&c_});
}

TEST_F(GraphEdits, NewNodesGoAtTheCursor) {
  graph_.cursor.before = &b_;
  EXPECT_THROW(after(c_.output()), ConvertError);
  Node& copy = graph_.copy_node(c_, {a_.output()});
  EXPECT_EQ(graph_.nodes(), (std::vector{&a_, &copy, &b_, &c_}));
  EXPECT_TRUE(copy.precedes(b_));
  EXPECT_FALSE(b_.precedes(copy));
}

}  // namespace
}  // namespace nnplay::converter

// A model that cannot be converted until more is known of its inputs says which.
#include <gtest/gtest.h>

#include <set>
#include <string>

#include "nnplay/graph.hpp"

namespace nnplay {
namespace {

using Names = std::set<std::string>;

InputNeeds needs_of(const Graph& graph) {
  try {
    graph.compile_to_memory();
  } catch (const NeedsInputs& error) {
    return error.needs();
  }
  ADD_FAILURE() << "it converts";
  return {};
}

/// Sums a fixed input over `axes`.
void add_sum(Graph& graph, const Graph::Value& axes) {
  const Graph::Value x = graph.add_input("x", {NNP_FLOAT32, {2, 3, 4}});
  graph.add_output(graph.add_node("ReduceSum", {x, axes}).output(), "y", {NNP_FLOAT32, {}});
}

TEST(NeedsInputs, NamesTheValuesBehindAnAxis) {
  Graph graph;
  const Graph::Value a = graph.add_input("a", {NNP_INT64, {"k"}});
  const Graph::Value b = graph.add_input("b", {NNP_INT64, {1}});
  add_sum(graph, graph.add_node("Add", {a, b}).output());
  EXPECT_EQ(needs_of(graph).values, (Names{"a", "b"}));
  EXPECT_EQ(needs_of(graph).shapes, Names{});
}

TEST(NeedsInputs, NamesTheShapeBehindAnAxis) {
  Graph graph;
  add_sum(graph, graph.add_node("Shape", {graph.add_input("a[0]", {NNP_FLOAT32, {"n"}})}).output());
  EXPECT_EQ(needs_of(graph).values, Names{});
  EXPECT_EQ(needs_of(graph).shapes, Names{"a[0]"});
}

TEST(NeedsInputs, NamesTheShapeOfAListThatDecidesARank) {
  Graph graph;
  const Graph::Value x = graph.add_input("x", {NNP_FLOAT32, {"n"}});
  const Graph::Value shape = graph.add_input("shape", {NNP_INT64, {"rank"}});
  graph.add_output(graph.add_node("Reshape", {x, shape}).output(), "y", {NNP_FLOAT32, {}});
  EXPECT_EQ(needs_of(graph).values, Names{});
  EXPECT_EQ(needs_of(graph).shapes, Names{"shape"});
}

TEST(NeedsInputs, NamesTheValuesBehindALengthThatIsReadInARun) {
  Graph graph;
  const Graph::Value rank = graph.add_input("rank", {NNP_INT64, {1}});
  const Graph::Value one = graph.add_input("one", {NNP_INT64, {1}});
  const Graph::Value shape = graph.add_node("Expand", {one, rank}).output();
  graph.add_output(graph.add_node("ConstantOfShape", {shape}).output(), "y", {NNP_FLOAT32, {}});
  EXPECT_EQ(needs_of(graph).values, Names{"rank"});
}

}  // namespace
}  // namespace nnplay

// What only C++ has of nnplay::Graph. tests/graph has the rest, through Python.
#include <gtest/gtest.h>

#include <utility>
#include <vector>

#include "nnplay/graph.hpp"

namespace nnplay {
namespace {

Graph softmax_graph() {
  Graph graph;
  const Graph::Value x = graph.add_input("x", {NNP_FLOAT32, {"batch", 3}});
  graph.add_output(graph.add_node("Softmax", {x}, {{"axis", -1}}).output(), "y");
  return graph;
}

TEST(PublicGraph, HandlesFollowAMoveAndOutliveTheGraph) {
  Graph::Value y;
  {
    Graph graph = softmax_graph();
    y = graph.value("y");
    const Graph moved = std::move(graph);
    EXPECT_EQ(moved.outputs(), std::vector{y});
  }
  EXPECT_EQ(y.type(), (Graph::Type{NNP_FLOAT32, {"batch", 3}}));
}

TEST(PublicGraph, EmptyHandlesAndShortArraysAreRefused) {
  Graph graph = softmax_graph();
  const std::vector<std::byte> before = graph.to_onnx();
  EXPECT_THROW(graph.add_output({}), ConvertError);
  EXPECT_THROW(graph.remove_node({}), ConvertError);
  EXPECT_THROW(graph.add_node("Relu", {Graph::Value{}}), ConvertError);
  EXPECT_THROW(graph.add_constant({NNP_FLOAT32, {2}, std::vector<std::byte>(4)}), ConvertError);
  EXPECT_THROW(graph.sink().output(), ConvertError);
  EXPECT_EQ(graph.to_onnx(), before);
}

TEST(PublicGraph, CompilesToTheSameFileAsItsOnnx) {
  const Graph loaded(softmax_graph().to_onnx());
  EXPECT_EQ(loaded.compile_to_memory(), convert_to_memory(loaded.to_onnx()));
  EXPECT_EQ(loaded.compile_to_memory(), softmax_graph().compile_to_memory());
}

}  // namespace
}  // namespace nnplay

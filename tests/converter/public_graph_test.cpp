// What only C++ has of nnplay::Graph. tests/graph has the rest, through Python.
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include "nnplay/graph.hpp"
#include "nnplay/layer.h"
#include "nnplay/nnplay.hpp"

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

const char* triple_rule(nnp_rule* rule) {
  rule->add_output(rule, NNP_FLOAT32, rule->inputs[0]->rank, rule->inputs[0]->shape);
  return nullptr;
}

const char* triple_kernel(const nnp_call* call) {
  const auto* x = static_cast<const float*>(call->inputs[0]->data);
  auto* y = static_cast<float*>(call->outputs[0]->data);
  for (int64_t i = 0; i < call->outputs[0]->count; ++i) y[i] = 3 * x[i];
  return nullptr;
}

constexpr nnp_layer kTriple = {.struct_size = sizeof(nnp_layer),
                               .version = 1,
                               .domain = "mine",
                               .name = "Triple",
                               .required_inputs = 1,
                               .rule = triple_rule,
                               .kernel = triple_kernel,
                               .symbol = "triple_layer"};

Graph tripling_graph() {
  Graph graph;
  graph.add_layers({&kTriple});
  const Graph::Value x = graph.add_input("x", {NNP_FLOAT32, {2}});
  graph.add_output(graph.add_node("Triple", {x}, {}, {.domain = "mine"}).output(), "y");
  return graph;
}

TEST(PublicGraph, RunsALayerThatCameWithACopiedNode) {
  Graph graph;
  const Graph::Value x = graph.add_input("x", {NNP_FLOAT32, {2}});
  graph.add_output(graph.copy_node(tripling_graph().nodes().at(0), {x}).output());
  Player player(Model(graph.compile_to_memory(), 0, graph.layers()));
  const std::vector<float> values = {1, -2};
  player.run({TensorView(values, {2})});
  const auto y = player.output(0).values<float>();
  EXPECT_EQ(std::vector(y.begin(), y.end()), (std::vector<float>{3, -6}));
}

TEST(PublicGraph, AddsAllLayersOrNone) {
  Graph graph;
  EXPECT_THROW(graph.add_layers({&kTriple, nullptr}), ConvertError);
  EXPECT_TRUE(graph.layers().empty());
}

TEST(PublicGraph, GeneratesTheSameCAsItsOnnx) {
  const Graph graph = tripling_graph();
  const std::string folder = testing::TempDir() + "graph-c-" + std::to_string(getpid());
  const auto take_source = [&] {
    std::ifstream file(folder + "/net.c");
    std::string text(std::istreambuf_iterator<char>(file), {});
    std::filesystem::remove_all(folder);
    return text;
  };
  graph.generate_c(folder);
  const std::string source = take_source();
  EXPECT_NE(source.find("extern const nnp_layer triple_layer"), std::string::npos);

  CodegenOptions options;
  options.conversion.layers = graph.layers();
  generate_c(graph.to_onnx(), folder, options);
  EXPECT_EQ(take_source(), source);
}

}  // namespace
}  // namespace nnplay

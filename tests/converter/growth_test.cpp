// Work grows as the graph does. It is counted in the bytes that are allocated, which every list of
// nodes, views or terms takes.
#include <gtest/gtest.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "nnplay/graph.hpp"
#include "nnplay/nnplay.hpp"
#include "tests/player/allocations.h"

namespace nnplay {
namespace {

using Values = std::vector<Graph::Value>;

constexpr int kSmall = 200;
constexpr int kMostGrowth = 15;

/// `work` is given what `make` made of each size.
template <class Make, class Work>
void expect_linear(const Make& make, const Work& work) {
  const auto bytes_at = [&](int size) {
    auto made = make(size);
    const int64_t before = test::allocated_bytes();
    work(made);
    return test::allocated_bytes() - before;
  };
  EXPECT_LT(bytes_at(10 * kSmall), kMostGrowth * bytes_at(kSmall));
}

template <class T>
Graph::Value filled(Graph& graph, nnp_type type, const std::vector<int64_t>& shape, T value) {
  const std::vector<T> values(shape.front() * shape.back(), value);
  const auto bytes = std::as_bytes(std::span(values));
  return graph.add_constant({type, shape, {bytes.begin(), bytes.end()}});
}

Graph::Value applied(Graph& graph, const std::string& op, const Values& inputs) {
  return graph.add_node(op, inputs).output();
}

Graph tanh_chain(int size) {
  Graph graph;
  Graph::Value x = graph.add_input("x", {NNP_FLOAT32, {"batch", 8}});
  for (int i = 0; i < size; ++i) x = applied(graph, "Tanh", {x});
  graph.add_output(x, "y");
  return graph;
}

void compile_it(const Graph& graph) { graph.compile_to_memory(); }

TEST(Growth, OfAppendingNodes) { expect_linear(std::identity(), tanh_chain); }

TEST(Growth, OfPuttingANewNodeAfterEveryTenthAndTakingItOutAgain) {
  expect_linear(tanh_chain, [](Graph& graph) {
    const std::vector<Graph::Node> nodes = graph.nodes();
    for (size_t i = 0; i < nodes.size(); i += 10) {
      const Graph::Node added = graph.add_node("Neg", {nodes[i].output()});
      graph.replace_uses(nodes[i].output(), added.output());
      if (i % 20 == 0) continue;
      graph.replace_uses(added.output(), nodes[i].output());
      graph.remove_node(added);
    }
  });
}

TEST(Growth, OfAssigningOneRowAfterAnother) {
  const auto make = [](int size) {
    Graph graph;
    Graph::Value x = graph.add_input("x", {NNP_FLOAT32, {size, 4}});
    Graph::Value row = graph.add_input("row", {NNP_FLOAT32, {1, 4}});
    for (int64_t i = 0; i < size; ++i) {
      row = applied(graph, "Sin", {row});
      x = applied(graph, "ScatterND", {x, filled(graph, NNP_INT64, {1, 1}, i), row});
    }
    graph.add_output(x, "y");
    return graph;
  };
  expect_linear(make, compile_it);
}

TEST(Growth, OfAppendingOneRowAfterAnother) {
  const auto make = [](int size) {
    Graph graph;
    Graph::Value row = graph.add_input("row", {NNP_FLOAT32, {1, 4}});
    Graph::Value x = row;
    for (int i = 0; i < size; ++i) {
      row = applied(graph, "Sin", {row});
      x = graph.add_node("Concat", {x, row}, {{"axis", 0}}).output();
    }
    graph.add_output(x, "y");
    return graph;
  };
  expect_linear(make, compile_it);
}

TEST(Growth, OfSummingParallelHeads) {
  const auto make = [](int size) {
    Graph graph;
    const Graph::Value x = graph.add_input("x", {NNP_FLOAT32, {4, 16}});
    Values heads;
    for (int i = 0; i < size; ++i) {
      const Graph::Value weights = filled(graph, NNP_FLOAT32, {16, 8}, static_cast<float>(i + 2));
      heads.push_back(applied(graph, "Relu", {applied(graph, "MatMul", {x, weights})}));
    }
    graph.add_output(applied(graph, "Sum", heads), "y");
    return graph;
  };
  expect_linear(make, compile_it);
}

class VerifyingGrowth : public testing::TestWithParam<const char*> {};

TEST_P(VerifyingGrowth, WithInputsThatEachHaveASizeOfTheirOwn) {
  const std::string op = GetParam();
  const auto make = [&](int size) {
    Graph graph;
    Values parts;
    for (int i = 0; i < size; ++i) {
      const std::string name = "x" + std::to_string(i);
      parts.push_back(applied(graph, "Sin", {graph.add_input(name, {NNP_FLOAT32, {name, 4}})}));
    }
    graph.add_output(op == "Sum" ? applied(graph, op, parts)
                                 : graph.add_node(op, parts, {{"axis", 0}}).output());
    return graph;
  };
  expect_linear(make, [](const Graph& graph) {
    const Array row{NNP_FLOAT32, {1, 4}, std::vector<std::byte>(4 * sizeof(float))};
    const std::vector<std::byte> onnx = graph.to_onnx();
    const Verification found = verify(OnnxSource(onnx), Model(graph.compile_to_memory()),
                                      std::vector(graph.inputs().size(), row.view()));
    EXPECT_FALSE(found.first_divergence);
    EXPECT_GE(found.tensors_compared, std::ssize(graph.inputs()) / 2);
  });
}

INSTANTIATE_TEST_SUITE_P(Joined, VerifyingGrowth, testing::Values("Sum", "Concat"));

}  // namespace
}  // namespace nnplay

// What a model is made of before and after conversion, as plain data for tools that draw it. Link
// nnplay::converter.
//
//   nnplay::GraphOutline before = nnplay::outline_graph("model.onnx");
//   nnplay::ProgramOutline after = nnplay::outline_program(nnplay::Model("model.nnp"));
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "nnplay/converter.hpp"
#include "nnplay/nnplay.hpp"

namespace nnplay {

/// The nodes of an ONNX model that its outputs need.
struct GraphOutline {
  struct Tensor {
    std::string name;
    /// Each axis is a number, the name of an input's axis, or "?". Absent if it is not known.
    std::optional<std::vector<std::string>> shape;
    /// The node that makes it. Initializers and Constant nodes have none.
    std::optional<size_t> producer;
  };

  enum class Role { Input, Operator, Output };

  struct Node {
    Role role = Role::Operator;
    /// As in nnp_step::nodes: a node without a name goes by that of its first output.
    std::string name;
    /// With its domain, unless that is the default one.
    std::string op;
    /// The attributes that hold the subgraphs around it, the outermost first.
    std::vector<std::string> scope;
    /// Spelt for people. Long lists are cut short.
    std::map<std::string, std::string> attributes;
    /// A node with subgraphs also takes their results.
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;
    /// If it calls a function: the names of the nodes in there, which its steps go by.
    std::vector<std::string> inlined;
  };

  /// Each after those that it reads.
  std::vector<Node> nodes;
};

/// The model as `convert` would read it with these options. Throws ConvertError.
GraphOutline outline_graph(const std::string& onnx_path, const ConvertOptions& options = {});

/// The steps of a .nnp file and its memory, at given sizes.
struct ProgramOutline {
  enum class Memory { Weights, Input, Arena, State, Variable };

  struct Operand {
    Memory memory = Memory::Arena;
    /// The number of the input, of the state, of the variable, or of the entry in `buffers`.
    size_t index = 0;
    nnp_type type = NNP_FLOAT32;
    /// As the step sees it. -1 for an extent that only a run can tell.
    std::vector<int64_t> shape;
    /// If it is read: the steps whose results it may hold. In a loop they can be later ones.
    std::vector<size_t> writers;
  };

  struct Step {
    std::vector<Operand> reads;
    std::vector<Operand> writes;
    /// "then", "else" or "loop" for each branch and loop around it, the outermost first.
    std::vector<std::string> scope;
    /// The step that comes before the choice of its branch, or that reads the sizes it needs. Only
    /// the first step of such a run has one.
    std::optional<size_t> follows;
  };

  /// A part of the arena, and the steps during which it is taken.
  struct Buffer {
    uint64_t offset = 0;
    uint64_t bytes = 0;
    size_t first_step = 0;
    size_t last_step = 0;
    /// Whether its place or size depends on data. Both are then only examples.
    bool varies = false;
  };

  /// Numbered as in Model.
  std::vector<Step> steps;
  std::vector<Operand> outputs;
  std::vector<Buffer> buffers;
};

struct OutlineOptions {
  /// A shape for each input, or none for the typical ones.
  std::vector<std::vector<int64_t>> input_shapes;
  /// A shape for each state, or none for those that they start with.
  std::vector<std::vector<int64_t>> state_shapes;
};

/// Throws ConvertError if the shapes do not suit the model.
ProgramOutline outline_program(const Model& model, const OutlineOptions& options = {});

}  // namespace nnplay

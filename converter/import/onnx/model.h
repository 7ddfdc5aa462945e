// An ONNX model, as a graph of ONNX operators.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "converter/ir/graph/graph.h"
#include "converter/ir/graph/tensor.h"
#include "nnplay/nnplay.h"

namespace nnplay {
class OnnxSource;
}

namespace nnplay::converter {

/// What the model says of an input or output.
struct Declaration {
  struct Axis {
    /// Negative if dynamic.
    int64_t extent = -1;
    std::string name;

    bool operator==(const Axis&) const = default;
  };

  std::string name;
  /// "tensor", "sequence", "map", "optional", "sparse tensor", or empty if it says nothing.
  std::string kind;
  int32_t onnx_type = 0;
  /// Absent if even the rank is not given.
  std::optional<std::vector<Axis>> shape;
  /// The TypeProto of anything but a tensor, for writing it again.
  std::string other_type;

  bool operator==(const Declaration&) const = default;
};

/// A single number or string is a list of one.
struct Attribute {
  /// As ONNX numbers them. Only the writer cares.
  enum Kind { kUnknown, kReal, kInteger, kText, kTensor, kGraph, kReals, kIntegers, kTexts };

  Kind kind = kUnknown;
  std::vector<int64_t> integers;
  std::vector<double> reals;
  std::vector<std::string> texts;
  std::optional<Tensor> tensor;
  /// For a graph: its number among the node's subgraphs. Its inputs are its own, and then the
  /// values that it uses from outside, which are `captures` of the node's inputs from
  /// `first_capture` on.
  int subgraph = -1;
  int first_capture = 0;
  int captures = 0;
  /// What a graph says of its own inputs and its outputs.
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  /// In a function's body: the attribute of the call that this one stands for.
  std::string reference;
  /// The AttributeProto of a kind that nnplay has no use for, for writing it again.
  std::string encoded;

  bool operator==(const Attribute&) const = default;
};

using Attributes = std::map<std::string, Attribute, std::less<>>;

/// Initializers are Constant primitives; all other nodes of a model's graphs are these.
struct OnnxOp {
  static constexpr std::string_view kName = "ONNX";

  /// Empty for the default domain.
  std::string domain;
  std::string type;
  std::string overload;
  /// The version of the domain that the model imports.
  int64_t opset = 0;
  Attributes attributes;
  /// The inputs before the subgraphs' captures.
  int input_count = 0;
  /// Whether the first was an initializer of 4 bits, which the reader has widened to 8.
  bool reads_4_bits = false;
  std::map<std::string, std::string> metadata;
  std::string doc;

  bool operator==(const OnnxOp&) const = default;
};

/// With a number behind it, a key of a node's metadata: a control edge from the node that it names.
inline constexpr std::string_view kAfterKey = "nnplay.after.";

struct Function {
  std::shared_ptr<Graph> body;
  Attributes defaults;
  /// The bytes that defined it, by which a duplicate is known.
  std::string_view definition;
  /// The version of each domain that the body uses, which may be its file's and not its own.
  std::map<std::string, int64_t> opsets;
  /// Keeps the definition readable.
  std::shared_ptr<const void> file;
};

class FunctionLibrary {
 public:
  /// Ignores an identical duplicate, and refuses a different one.
  void add(const std::string& domain, const std::string& name, const std::string& overload,
           const Function& function);
  /// The same for all of another's. A refusal changes nothing.
  void merge(const FunctionLibrary& other);
  const Function* find(const OnnxOp& op) const;
  /// By domain, name and overload.
  const std::map<std::vector<std::string>, Function>& all() const { return functions_; }

 private:
  std::map<std::vector<std::string>, Function> functions_;
};

/// The version imported for each domain.
using Opsets = std::map<std::string, int64_t>;

struct OnnxModel {
  std::shared_ptr<Graph> graph;
  /// For the graph's inputs and outputs. An initializer that is listed as an input is not one.
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  FunctionLibrary functions;
  /// The user's kernels, which outlive the conversion.
  std::vector<const nnp_layer*> layers;
  std::map<std::string, std::string> metadata;
  int64_t node_count = 0;
  /// Only the writer needs these. `description` is the encoded fields that name the producer and
  /// document the model.
  Opsets opsets;
  int64_t ir_version = 0;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  /// The files that it was read from, those of its external data too.
  std::vector<std::string> paths;
  /// Keeps the functions' definitions readable.
  std::shared_ptr<const void> file;
  /// The initializers that are listed as inputs, which since IR version 4 a run may feed.
  std::vector<Declaration> overridable;
};

/// If `outputs` are given they replace the model's own. Nodes that no output needs are dropped.
/// The initializers that are named in `fed` become inputs; that takes a file or its bytes.
OnnxModel read_onnx(const OnnxSource& source, const std::vector<std::string>& outputs = {},
                    const std::set<std::string>& fed = {});

/// Keeps the nodes that no output needs, and copies the tensors, so that the source may change.
OnnxModel read_onnx_to_edit(const OnnxSource& source);

/// As read_onnx, of a model in memory. The result has a graph of its own, without control edges.
OnnxModel needed_part(const OnnxModel& model, const std::vector<std::string>& outputs = {});

/// The value or the output of this name, outside of subgraphs. Absent if there is none.
Value find_value(const OnnxModel& model, const std::string& name);

/// The functions of a model, whose graph is ignored, or of a file that holds one FunctionProto.
FunctionLibrary read_function_library(const OnnxSource& source);

/// Reads a file that holds one TensorProto.
Tensor read_tensor_file(const std::string& path);

/// The element type with this number in ONNX. Refuses, by name, one that nnplay lacks.
ElementType element_type_of(int64_t onnx_type);
/// The number of a type that is named as in TensorProto, such as "FLOAT".
int64_t onnx_type_named(std::string_view name);

}  // namespace nnplay::converter

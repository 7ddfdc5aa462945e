// The graph: a DAG of nodes with numbered inputs and outputs, between one source and one sink.
//
// The source's outputs are the graph's inputs, and the sink's inputs are its outputs. A data edge
// carries a Value; a control edge only says "before". A node that has neither kind leaving it is
// dead, so whatever must run for its effect (a check) has a control edge to the sink. A node may
// own subgraphs, which see nothing of the graph around them but their inputs and its symbols.
//
// Every edit keeps these invariants:
//  - the nodes form a list in which each comes after all that it depends on;
//  - an output's uses are exactly the inputs that name it.
// The list is the order of execution. It also keeps a node after those that define the symbols in
// its shapes, so a rewrite puts its new nodes where the last node of its pattern stood.
//
// One class serves twice: the reader fills a graph with ONNX operators, whose types are not yet
// known, and import/ expands that into a typed graph of primitives, on which the passes work.
#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "converter/ir/graph/dim.h"
#include "schema/element_type.h"

namespace nnplay::converter {

class Graph;
class Node;
class Tensor;

struct TensorType {
  ElementType element = ElementType::None;
  Shape shape;

  bool operator==(const TensorType&) const = default;
};

/// "float32[1, 3]"
std::string to_string(const TensorType& type);

/// What a node does: any struct with a `kName` and `==`. Immutable, so copies are cheap.
class Op {
 public:
  Op() = default;
  template <class Kind>
    requires requires { Kind::kName; }
  Op(Kind kind) : held_(new Held<Kind>(std::move(kind))) {}

  template <class Kind>
  const Kind* as() const {
    if (held_ == nullptr || held_->name != &Kind::kName) return nullptr;
    return &static_cast<const Held<Kind>&>(*held_).kind;
  }

  std::string_view name() const { return *held_->name; }
  bool operator==(const Op& other) const { return held_->equals(other); }

 private:
  struct Base {
    /// Its address identifies the kind.
    const std::string_view* name = nullptr;
    virtual ~Base() = default;
    virtual bool equals(const Op& other) const = 0;
  };

  template <class Kind>
  struct Held final : Base {
    explicit Held(Kind held) : kind(std::move(held)) { name = &Kind::kName; }
    bool equals(const Op& other) const override {
      return other.as<Kind>() != nullptr && *other.as<Kind>() == kind;
    }
    Kind kind;
  };

  std::shared_ptr<const Base> held_;
};

/// An input of a node.
struct Use {
  Node* node;
  int input;
};

/// An output of a node; false where an optional input is absent.
struct Value {
  Node* node = nullptr;
  int index = 0;

  explicit operator bool() const { return node != nullptr; }
  bool operator==(const Value&) const = default;

  Graph& graph() const;
  const TensorType& type() const;
  ElementType element() const { return type().element; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return static_cast<int>(shape().size()); }
  /// A negative axis counts from the end. One out of range is the model's fault.
  const Dim& extent(int64_t axis) const;
  const std::vector<Use>& uses() const;

  /// The op of the node that makes it, if there is one of this kind.
  template <class Kind>
  const Kind* made_by() const;
};

struct ValueHash {
  size_t operator()(const Value& value) const {
    return reinterpret_cast<uintptr_t>(value.node) / alignof(void*) + value.index;
  }
};

template <class T>
using ValueMap = std::unordered_map<Value, T, ValueHash>;
using ValueSet = std::unordered_set<Value, ValueHash>;

class Node {
 public:
  Graph& graph() const { return *graph_; }
  const Op& op() const { return op_; }
  template <class Kind>
  const Kind* as() const {
    return op_.as<Kind>();
  }

  const std::vector<Value>& inputs() const { return inputs_; }
  /// Absent past the last.
  Value input(size_t index) const { return index < inputs_.size() ? inputs_[index] : Value{}; }
  int output_count() const { return static_cast<int>(outputs_.size()); }
  Value output(int index = 0) const { return {const_cast<Node*>(this), index}; }
  std::vector<Value> outputs() const;
  const std::vector<Node*>& control_inputs() const { return control_inputs_; }
  const std::vector<Node*>& control_outputs() const { return control_outputs_; }

  /// The ONNX tensor that an output holds; empty if none.
  std::string& output_name(int index) { return outputs_[index].name; }

  /// The first of its origins, by which messages name it; empty if it has none.
  std::string first_origin() const { return origins.empty() ? "" : origins.front(); }

  bool is_dead() const;
  /// A removed node stays readable, without op or edges, so a list of nodes survives edits.
  bool is_removed() const { return previous_ == nullptr && next_ == nullptr; }
  bool precedes(const Node& other) const { return rank_ < other.rank_; }
  Node* previous() const { return previous_; }

  /// The names of the ONNX nodes that it came from.
  std::vector<std::string> origins;
  std::vector<std::shared_ptr<Graph>> subgraphs;
  schema::Backend backend = schema::Backend::Native;
  /// The 16-bit type that the model gives its float32 results, if any. Passes do not keep it.
  ElementType declared = ElementType::None;

 private:
  friend class Graph;
  friend struct Value;

  struct Output {
    TensorType type;
    std::string name;
    std::vector<Use> uses;
  };

  Graph* graph_ = nullptr;
  Op op_;
  std::vector<Value> inputs_;
  /// Where each input stands among its value's uses, so that it can leave them in constant time.
  std::vector<size_t> use_positions_;
  std::vector<Output> outputs_;
  std::vector<Node*> control_inputs_;
  std::vector<Node*> control_outputs_;
  Node* previous_ = nullptr;
  Node* next_ = nullptr;
  /// Rises along the list.
  int64_t rank_ = 0;
};

struct Source {
  static constexpr std::string_view kName = "Source";
  bool operator==(const Source&) const = default;
};

struct Sink {
  static constexpr std::string_view kName = "Sink";
  bool operator==(const Sink&) const = default;
};

/// Computes the outputs of a primitive whose inputs are all constants, or views of them. The
/// builder folds constants with it, and so need not know of the back end, which supplies it.
using Evaluator = std::vector<Tensor> (*)(const Node& node);

class Graph {
 public:
  /// `evaluator` may be null if nothing is to be folded, as in a graph of ONNX operators.
  explicit Graph(Evaluator evaluator);
  /// An empty graph whose symbols will be distinct from those of this one.
  std::shared_ptr<Graph> new_subgraph() const;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  Evaluator evaluator() const { return evaluator_; }
  Node& source() const { return *source_; }
  Node& sink() const { return *sink_; }
  /// Those between the source and the sink, in order.
  std::vector<Node*> nodes() const;
  size_t node_count() const { return node_count_; }
  /// How many nodes have been visited so far to keep the list in order.
  int64_t ordering_work() const { return ordering_work_; }
  /// The same, each followed by the nodes of its subgraphs, at any depth.
  std::vector<Node*> nested_nodes() const;

  Value add_input(TensorType type);
  void add_output(Value value);
  /// Those after it move down. An input must be unused.
  void remove_input(int index);
  void remove_output(int index);
  Dim add_symbol(Symbol symbol);

  /// Where new nodes go, and which ONNX nodes they are said to come from.
  struct Cursor {
    Node* before = nullptr;
    std::vector<std::string> origins;
  };
  Cursor cursor;

  /// Adds a node at the cursor, which its inputs must precede.
  Node& add_node(Op op, const std::vector<Value>& inputs, std::vector<TensorType> outputs);
  /// Adds a node like `node`, which may be another graph's, on other inputs. They share subgraphs.
  Node& copy_node(const Node& node, const std::vector<Value>& inputs);
  /// Gives a node another op and other inputs, of any types. As update_edge, it reorders the nodes
  /// if it must, and refuses a cycle without a change.
  void redefine(Node& node, Op op, const std::vector<Value>& inputs);
  /// The caller sees to it that the order suits the edges.
  void move_before(Node& node, Node& next);
  /// Moves `node`, and what it depends on, to before `next`, unless it depends on that. An edge
  /// between them then moves nothing. It is not for a graph with symbols, whose order they fix too.
  void hoist_before(Node& node, Node& next);

  /// When it ends, the nodes that edits have moved meanwhile go back, unless it is kept. No node
  /// may be added or removed in that time.
  class Reordering {
   public:
    explicit Reordering(Graph& graph);
    Reordering(const Reordering&) = delete;
    Reordering& operator=(const Reordering&) = delete;
    ~Reordering();
    void keep() { is_kept_ = true; }

   private:
    Graph& graph_;
    size_t first_;
    bool is_kept_ = false;
  };

  /// Removes a dead node.
  void remove_node(Node& node);
  /// Removes `node` if it is dead, and then whatever that leaves dead. Returns them in that order.
  std::vector<Node*> prune(Node& node);

  /// Points an input at another value of the same type, or at none. These reorder the nodes if they
  /// must. An edge that would make a cycle or change a type is refused, and changes nothing.
  void update_edge(Use use, Value value);
  void add_control_edge(Node& from, Node& to);
  void remove_control_edge(Node& from, Node& to);

  /// Points every use of `value` at `replacement`, which takes its name if it has none.
  void replace_uses(Value value, Value replacement);

 private:
  Node& allocate_node(Op op);
  void connect(Use use, Value value);
  void connect_all(Node& node, const std::vector<Value>& inputs);
  void link_before(Node& node, Node& next);
  void unlink(Node& node);
  void order_before(Node& from, Node& to);

  Evaluator evaluator_;
  std::vector<std::unique_ptr<Node>> storage_;
  Node* source_;
  Node* sink_;
  std::shared_ptr<int> symbol_count_;
  size_t node_count_ = 0;
  int64_t ordering_work_ = 0;

  struct Move {
    Node* node;
    Node* old_next;
  };
  /// Recorded while there is a Reordering.
  std::vector<Move> moves_;
  int reorderings_ = 0;
};

inline Graph& Value::graph() const { return node->graph(); }
inline const TensorType& Value::type() const { return node->outputs_[index].type; }
inline const std::vector<Use>& Value::uses() const { return node->outputs_[index].uses; }

template <class Kind>
const Kind* Value::made_by() const {
  return node == nullptr ? nullptr : node->as<Kind>();
}

/// Removes the nodes that no output and no check depends on, in subgraphs too. Returns how many.
int64_t remove_dead_nodes(Graph& graph);

/// An axis of a tensor of this rank, counted from the end if it is negative, and checked.
int normalise_axis(int64_t axis, int rank);

}  // namespace nnplay::converter

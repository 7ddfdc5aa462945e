#include "converter/ir/graph/graph.h"

#include <algorithm>
#include <iterator>

#include "converter/base/budget.h"
#include "converter/base/error.h"
#include "converter/base/progress.h"

namespace nnplay::converter {
namespace {

/// The most that a node's rank exceeds that of the one before, which leaves room between them.
constexpr int64_t kRankGap = 1 << 24;

/// `node` and all that it depends on, in order, but for those that come before `first`.
std::vector<Node*> ancestors_from(Node& node, const Node& first) {
  std::vector<Node*> found;
  std::unordered_set<const Node*> seen;
  const auto reach = [&](Node* each) {
    if (each != nullptr && !each->precedes(first) && seen.insert(each).second)
      found.push_back(each);
  };
  reach(&node);
  for (size_t next = 0; next < found.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows
    for (const Value input : found[next]->inputs()) reach(input.node);
    for (Node* input : found[next]->control_inputs()) reach(input);
  }
  std::ranges::sort(found, [](const Node* x, const Node* y) { return x->precedes(*y); });
  return found;
}

}  // namespace

std::string to_string(const TensorType& type) {
  return name_of(type.element) + to_string(type.shape);
}

int normalise_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    invalid("axis {} is out of range for a tensor of rank {}", axis, rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

const Dim& Value::extent(int64_t axis) const { return shape()[normalise_axis(axis, rank())]; }

std::vector<Value> Node::outputs() const {
  std::vector<Value> values(outputs_.size());
  for (int i = 0; i < output_count(); ++i) values[i] = output(i);
  return values;
}

bool Node::is_dead() const {
  if (previous_ == nullptr || next_ == nullptr || !control_outputs_.empty()) return false;
  return std::all_of(outputs_.begin(), outputs_.end(),
                     [](const Output& output) { return output.uses.empty(); });
}

Graph::Graph(Evaluator evaluator)
    : evaluator_(evaluator),
      source_(&allocate_node(Source{})),
      sink_(&allocate_node(Sink{})),
      symbol_count_(std::make_shared<int>(0)) {
  source_->next_ = sink_;
  sink_->previous_ = source_;
  sink_->rank_ = INT64_MAX;
  cursor.before = sink_;
}

Graph::~Graph() = default;

std::shared_ptr<Graph> Graph::new_subgraph() const {
  auto graph = std::make_shared<Graph>(evaluator_);
  graph->symbol_count_ = symbol_count_;
  graph->cursor.origins = cursor.origins;
  return graph;
}

std::vector<Node*> Graph::nodes() const {
  std::vector<Node*> list;
  for (Node* node = source_->next_; node != sink_; node = node->next_) list.push_back(node);
  return list;
}

std::vector<Node*> Graph::nested_nodes() const {
  std::vector<Node*> list;
  for (Node* node : nodes()) {
    list.push_back(node);
    for (const auto& subgraph : node->subgraphs) {
      std::ranges::copy(subgraph->nested_nodes(), std::back_inserter(list));
    }
  }
  return list;
}

Value Graph::add_input(TensorType type) {
  source_->outputs_.push_back({.type = std::move(type)});
  return source_->output(source_->output_count() - 1);
}

void Graph::add_output(Value value) {
  sink_->inputs_.emplace_back();
  sink_->use_positions_.emplace_back();
  connect({sink_, static_cast<int>(sink_->inputs_.size()) - 1}, value);
}

void Graph::remove_input(int index) {
  if (!source_->output(index).uses().empty()) refuse("an input that is in use cannot be removed");
  source_->outputs_.erase(source_->outputs_.begin() + index);
  for (; index < source_->output_count(); ++index) {
    for (const Use& use : source_->output(index).uses()) use.node->inputs_[use.input].index = index;
  }
}

void Graph::remove_output(int index) {
  std::vector<Value> outputs = sink_->inputs_;
  outputs.erase(outputs.begin() + index);
  connect_all(*sink_, outputs);
}

Dim Graph::add_symbol(Symbol symbol) {
  symbol.id = ++*symbol_count_;
  return Dim(std::move(symbol));
}

Node& Graph::add_node(Op op, const std::vector<Value>& inputs, std::vector<TensorType> outputs) {
  for (const Value input : inputs) {
    if (input && (&input.graph() != this || !input.node->precedes(*cursor.before))) {
      refuse("a new {} node takes a value that does not come before it", op.name());
    }
  }
  Node& node = allocate_node(std::move(op));
  node.origins = cursor.origins;
  connect_all(node, inputs);
  for (TensorType& type : outputs) node.outputs_.push_back({.type = std::move(type)});
  link_before(node, *cursor.before);
  return node;
}

Node& Graph::copy_node(const Node& node, const std::vector<Value>& inputs) {
  std::vector<TensorType> types;
  types.reserve(node.outputs_.size());
  for (const Node::Output& output : node.outputs_) types.push_back(output.type);
  Node& copy = add_node(node.op_, inputs, std::move(types));
  copy.origins = node.origins;
  copy.subgraphs = node.subgraphs;
  copy.backend = node.backend;
  return copy;
}

void Graph::redefine(Node& node, Op op, const std::vector<Value>& inputs) {
  Reordering reordering(*this);
  for (const Value input : inputs) {
    if (input && &input.graph() != this) refuse("an edge cannot join two graphs");
    if (input) order_before(*input.node, node);
  }
  reordering.keep();
  node.op_ = std::move(op);
  connect_all(node, std::vector(inputs));  // they may be the node's own
}

Graph::Reordering::Reordering(Graph& graph) : graph_(graph), first_(graph.moves_.size()) {
  ++graph_.reorderings_;
}

Graph::Reordering::~Reordering() {
  for (auto& moves = graph_.moves_; !is_kept_ && moves.size() > first_; moves.pop_back()) {
    graph_.unlink(*moves.back().node);
    graph_.link_before(*moves.back().node, *moves.back().old_next);
  }
  if (--graph_.reorderings_ == 0) graph_.moves_.clear();
}

void Graph::hoist_before(Node& node, Node& next) {
  const std::vector<Node*> moving = ancestors_from(node, next);
  if (&node == sink_ || (!moving.empty() && moving.front() == &next)) return;
  for (Node* each : moving) move_before(*each, next);
}

void Graph::remove_node(Node& node) {
  if (!node.is_dead()) refuse("a {} node that is in use cannot be removed", node.op_.name());
  for (int i = 0; i < std::ssize(node.inputs_); ++i) connect({&node, i}, {});
  while (!node.control_inputs_.empty()) remove_control_edge(*node.control_inputs_.back(), node);
  if (cursor.before == &node) cursor.before = node.next_;
  unlink(node);
  node.op_ = {};
  node.subgraphs.clear();
}

std::vector<Node*> Graph::prune(Node& node) {
  std::vector<Node*> removed;
  for (std::vector<Node*> pending = {&node}; !pending.empty();) {
    Node& next = *pending.back();
    pending.pop_back();
    if (!next.is_dead()) continue;
    for (const Value input : next.inputs_) {
      if (input) pending.push_back(input.node);
    }
    pending.insert(pending.end(), next.control_inputs_.begin(), next.control_inputs_.end());
    remove_node(next);
    removed.push_back(&next);
  }
  return removed;
}

void Graph::update_edge(Use use, Value value) {
  const Value old = use.node->inputs_[use.input];
  if (value && &value.graph() != this) refuse("an edge cannot join two graphs");
  if (value && old && value.type() != old.type()) {
    refuse("an edge of {} cannot carry {}", to_string(old.type()), to_string(value.type()));
  }
  if (value) order_before(*value.node, *use.node);
  connect(use, value);
}

void Graph::add_control_edge(Node& from, Node& to) {
  const std::vector<Node*>& followers = from.control_outputs_;
  if (std::find(followers.begin(), followers.end(), &to) != followers.end()) return;
  order_before(from, to);
  from.control_outputs_.push_back(&to);
  to.control_inputs_.push_back(&from);
}

void Graph::remove_control_edge(Node& from, Node& to) {
  if (std::erase(from.control_outputs_, &to) == 0) return;
  // The sink follows every check, and those that go are mostly the newest.
  std::vector<Node*>& leaders = to.control_inputs_;
  leaders.erase(std::find(leaders.rbegin(), leaders.rend(), &from).base() - 1);
}

void Graph::replace_uses(Value value, Value replacement) {
  if (value == replacement) return;
  while (!value.uses().empty()) update_edge(value.uses().back(), replacement);
  std::string& name = replacement.node->output_name(replacement.index);
  if (name.empty()) name = value.node->output_name(value.index);
}

int64_t remove_dead_nodes(Graph& graph) {
  int64_t removed = 0;
  for (Node* node : graph.nodes()) removed += std::ssize(graph.prune(*node));
  for (const Node* node : graph.nodes()) {
    for (const auto& subgraph : node->subgraphs) removed += remove_dead_nodes(*subgraph);
  }
  return removed;
}

Node& Graph::allocate_node(Op op) {
  Meter::count_nodes(1);
  ProgressInForce::heartbeat();
  Node& node = *storage_.emplace_back(std::make_unique<Node>());
  node.graph_ = this;
  node.op_ = std::move(op);
  return node;
}

void Graph::connect(Use use, Value value) {
  Value& input = use.node->inputs_[use.input];
  size_t& position = use.node->use_positions_[use.input];
  if (input) {
    std::vector<Use>& uses = input.node->outputs_[input.index].uses;
    const Use last = uses.back();
    uses[position] = last;
    last.node->use_positions_[last.input] = position;
    uses.pop_back();
  }
  input = value;
  if (value) {
    std::vector<Use>& uses = value.node->outputs_[value.index].uses;
    position = uses.size();
    uses.push_back(use);
  }
}

void Graph::connect_all(Node& node, const std::vector<Value>& inputs) {
  for (int i = 0; i < std::ssize(node.inputs_); ++i) connect({&node, i}, {});
  node.inputs_.resize(inputs.size());
  node.use_positions_.resize(inputs.size());
  for (int i = 0; i < std::ssize(inputs); ++i) connect({&node, i}, inputs[i]);
}

void Graph::link_before(Node& node, Node& next) {
  node.previous_ = next.previous_;
  node.next_ = &next;
  node.previous_->next_ = &node;
  next.previous_ = &node;
  ++node_count_;
  // The nodes from here on are spaced out, as far as it takes to find a gap of their number
  // squared. So a link costs the logarithm of the graph's size (Dietz and Sleator, 1987).
  const int64_t floor = node.previous_->rank_;
  int64_t count = 1;
  Node* end = &next;
  for (; end->rank_ - floor <= count * count; end = end->next_) ++count;
  ordering_work_ += count;
  const int64_t gap = std::min((end->rank_ - floor) / (count + 1), kRankGap);
  for (Node* each = &node; each != end; each = each->next_)
    each->rank_ = each->previous_->rank_ + gap;
}

void Graph::move_before(Node& node, Node& next) {
  if (reorderings_ > 0) moves_.push_back({&node, node.next_});
  unlink(node);
  link_before(node, next);
}

void Graph::unlink(Node& node) {
  node.previous_->next_ = node.next_;
  node.next_->previous_ = node.previous_;
  node.previous_ = nullptr;
  node.next_ = nullptr;
  --node_count_;
}

/// Moves `to`, and what depends on it, from before `from` to just after it.
void Graph::order_before(Node& from, Node& to) {
  if (from.precedes(to)) return;
  if (&from == sink_ || &to == source_) refuse("nothing precedes the source or follows the sink");
  std::vector<Node*> moving = {&to};
  std::unordered_set<const Node*> dependent = {&to};
  for (Node* node = &to; node != &from;) {
    node = node->next_;
    ++ordering_work_;
    const bool depends = std::any_of(node->inputs_.begin(), node->inputs_.end(),
                                     [&](Value input) { return dependent.contains(input.node); }) ||
                         std::any_of(node->control_inputs_.begin(), node->control_inputs_.end(),
                                     [&](const Node* input) { return dependent.contains(input); });
    if (!depends) continue;
    dependent.insert(node);
    moving.push_back(node);
  }
  if (dependent.contains(&from)) refuse("the edge would make a cycle");
  Node& next = *from.next_;
  for (Node* node : moving) move_before(*node, next);
}

}  // namespace nnplay::converter

// Joins element-wise functions into one step, whose intermediate values never leave the cache.
//
//   h(f(x), g(f(x), y))   =>   chain(x, y)
//
// A function joins the chain if only the chain uses it and it has the chain's shape: a smaller one
// would be computed again for every element that it is broadcast to.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {
namespace {

/// The nodes of one chain, its last first.
using Members = std::vector<const Node*>;

bool contains(const Members& members, const Node* node) {
  return std::find(members.begin(), members.end(), node) != members.end();
}

std::vector<Value> inputs_of(const Members& members) {
  std::vector<Value> inputs;
  for (auto member = members.rbegin(); member != members.rend(); ++member) {
    for (const Value input : (*member)->inputs()) {
      if (!contains(members, input.node) &&
          std::find(inputs.begin(), inputs.end(), input) == inputs.end()) {
        inputs.push_back(input);
      }
    }
  }
  return inputs;
}

/// Whether arithmetic on bytes meets a Cast to or from floats here. A step of bytes alone takes
/// four times as many at once, which more than repays its pass.
bool leaves_bytes(const Node& reader, Value input) {
  const auto computes = [](Value x) {
    return size_of(x.element()) == 1 && made_by(x, MapOp::Xor) != nullptr;
  };
  const auto is_float_cast = [](Value x) {
    return made_by(x, MapOp::Cast) != nullptr &&
           (is_float(x.element()) || is_float(x.node->input(0).element()));
  };
  const Value y = reader.output();
  return input.element() == ElementType::U8 &&
         ((computes(input) && is_float_cast(y)) || (is_float_cast(input) && computes(y)));
}

/// A node joins only after all its consumers, so the reverse of this order is one of execution.
Members grow_chain(const Node& last) {
  Members members = {&last};
  for (size_t next = 0; next < members.size(); ++next) {
    for (const Value input : members[next]->inputs()) {
      const std::vector<Use>& uses = input.uses();
      if (!input.made_by<Elementwise>() || input.shape() != last.output().shape() ||
          contains(members, input.node) || leaves_bytes(*members[next], input) ||
          !std::all_of(uses.begin(), uses.end(),
                       [&](const Use& use) { return contains(members, use.node); })) {
        continue;
      }
      members.push_back(input.node);
      // Even if no slot were used twice, they would suffice.
      if (members.size() + inputs_of(members).size() > kMaxMapSlots) members.pop_back();
    }
  }
  return members;
}

Value build_chain(const Members& members) {
  const std::vector<Value> inputs = inputs_of(members);
  std::vector<Value> numbered = inputs;
  FusedMap chain;
  for (auto member = members.rbegin(); member != members.rend(); ++member) {
    FusedMap::Link link{*(*member)->as<Elementwise>(), (*member)->output().element(), {}};
    for (const Value input : (*member)->inputs()) {
      const auto at = std::find(numbered.begin(), numbered.end(), input);
      link.operands.push_back(static_cast<int>(at - numbered.begin()));
    }
    chain.links.push_back(link);
    numbered.push_back((*member)->output());
  }
  const Value y = members.front()->output();
  return y.graph().add_node(chain, inputs, {y.type()}).output();
}

}  // namespace

int64_t fuse_maps(Graph& graph) {
  // Chains are chosen from the end backwards, but built forwards, each on the results of the last.
  std::unordered_map<const Node*, Members> chains;
  std::unordered_set<const Node*> taken;
  const std::vector<Node*> nodes = graph.nodes();
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (!(*node)->as<Elementwise>() || taken.contains(*node)) continue;
    Members members = grow_chain(**node);
    taken.insert(members.begin(), members.end());
    if (members.size() > 1) chains[*node] = std::move(members);
  }
  return rewrite(graph, [&](Node& node) {
    const auto chain = chains.find(&node);
    return chain == chains.end() ? Value{} : build_chain(chain->second);
  });
}

}  // namespace nnplay::converter

#include "converter/import/onnx/census.h"

#include <algorithm>
#include <map>

#include "converter/base/budget.h"
#include "converter/base/error.h"
#include "converter/ir/graph/primitives.h"

namespace nnplay::converter {
namespace {

class Census {
 public:
  struct Count {
    int64_t nodes = 0;
    /// The levels of subgraphs and calls inside.
    int levels = 0;
  };

  explicit Census(const FunctionLibrary& functions) : functions_(functions) {}

  Count visit(const std::vector<Node*>& nodes, int depth) {
    check_nesting(depth);
    Count count;
    const auto add = [&](int64_t more, int levels) {
      if (__builtin_add_overflow(count.nodes, more, &count.nodes)) count.nodes = INT64_MAX;
      count.levels = std::max(count.levels, levels);
      check_node_count(count.nodes);
      check_nesting(depth + levels);
    };
    for (const Node* node : nodes) {
      add(1, 0);
      if (const auto* constant = node->as<Constant>()) weigh(constant->tensor);
      for (const auto& subgraph : node->subgraphs) {
        const Count inner = visit(subgraph->nodes(), depth + 1);
        add(inner.nodes, inner.levels + 1);
      }
      const auto* op = node->as<OnnxOp>();
      if (op == nullptr) continue;
      for (const auto& [name, attribute] : op->attributes) {
        if (attribute.tensor) weigh(*attribute.tensor);
      }
      if (const Function* function = functions_.find(*op)) {
        const Count inner = visit_once(*function, *op, depth + 1);
        add(inner.nodes, inner.levels + 1);
      }
    }
    return count;
  }

  int64_t tensor_bytes() const { return tensor_bytes_; }

 private:
  void weigh(const Tensor& tensor) { tensor_bytes_ += std::ssize(tensor.bytes()); }

  Count visit_once(const Function& function, const OnnxOp& call, int depth) {
    const auto [entry, is_new] = counts_.try_emplace(&function);
    if (is_new) entry->second = visit(function.body->nodes(), depth);
    if (!entry->second) {
      invalid("the function {}.{} calls itself, and ONNX allows no recursion", call.domain,
              call.type);
    }
    return *entry->second;
  }

  const FunctionLibrary& functions_;
  /// Empty while the function is being visited.
  std::map<const Function*, std::optional<Count>> counts_;
  int64_t tensor_bytes_ = 0;
};

}  // namespace

void check_nesting(int depth) {
  if (depth <= kDeepestNesting) return;
  refuse("subgraphs and function calls are nested past the limit of {} deep; flatten the model",
         kDeepestNesting);
}

int64_t take_census(const std::vector<Node*>& nodes, const FunctionLibrary& functions) {
  Census census(functions);
  census.visit(nodes, 0);
  return census.tensor_bytes();
}

}  // namespace nnplay::converter

// The types of an ONNX graph's values, kept up to date as it is edited.
//
// There are no shape rules but the operators' own. So each node is expanded, into a graph of
// primitives that is never compiled, and its results tell the types and the constants.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "converter/import/expansion/call.h"
#include "converter/import/onnx/model.h"
#include "converter/ir/graph/copy.h"

namespace nnplay::converter {

class Types {
 public:
  struct Entry {
    Results results;
    /// Why there are none.
    std::string fault;
    /// Whether that is the node's own doing, and no option of a conversion would mend it.
    bool is_refused = false;
    /// How the node breaks ONNX's rules.
    std::string problem;
    /// Whether its results follow the inputs' elements, so that nothing is known of them but types.
    bool holds_data = false;
  };
  /// In the nodes' order.
  using Entries = std::vector<std::pair<const Node*, Entry>>;

  explicit Types(const OnnxModel& model);

  /// Null unless the value is a tensor of known type.
  const Operand* find(Value value) const;
  /// Why `find` gives none.
  std::string fault(Value value) const;
  ValueMap<TensorType> all() const;
  /// What a file should say of the value, under this name. It has no kind if the type is unknown.
  Declaration declare(Value value, const std::string& name) const;

  /// To be called once the model has the new input.
  void add_input();
  void remove_input(int index);

  /// Works out the types of these nodes, and of those behind them that this can change. Returns the
  /// entries that it has replaced, for `restore`. Refuses, without a change, if one of them has
  /// gone wrong.
  Entries update(const std::vector<Node*>& changed);
  void restore(Entries replaced);

  /// The primitives of nodes that were changed or removed stay, with their constants. This tells
  /// when they have come to so much that it pays to start again.
  bool is_wasteful();

 private:
  /// How many more bytes the primitives hold than the model.
  int64_t surplus() const;
  Entries infer_from(const std::vector<Node*>& changed);
  /// Gives the node this entry, and returns the one that it had.
  Entry replace(const Node* node, Entry entry);
  Entry infer(const Node& node, Expansion& expansion);
  Results expand(const Node& node, const std::vector<Operand>& operands, Expansion& expansion);
  bool holds_data(const Node& node, const Results& results) const;
  std::string validate_node(const Node& node) const;
  Dim extent_of(const Declaration& input, int axis);

  const OnnxModel& model_;
  Graph primitives_;
  std::unordered_map<const Node*, Entry> entries_;
  std::map<std::string, Dim> named_extents_;
  int64_t first_surplus_ = 0;
  int64_t model_bytes_ = 0;
  /// What has been replaced since the surplus was last counted, roughly.
  int64_t replaced_bytes_ = 0;
};

/// Whether the two agree in all that both say.
bool declarations_agree(const Declaration& x, const Declaration& y);

}  // namespace nnplay::converter

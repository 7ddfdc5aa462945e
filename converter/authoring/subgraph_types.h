// What subgraphs declare of their inputs and outputs, which an edit around them can outdate.
#pragma once

#include <memory>
#include <set>
#include <vector>

#include "converter/authoring/types.h"

namespace nnplay::converter {

/// The types around each node that has subgraphs, before an edit.
class SubgraphTypes {
 public:
  SubgraphTypes(const std::set<Node*>& holders, const Types& types);

  /// After the edit. Where those types have changed, the subgraphs stop declaring what has: the
  /// extents, the ranks too, or the whole types. ONNX lets a subgraph leave these out.
  void drop_outdated() const;

 private:
  struct Holder {
    Node* node;
    std::vector<std::shared_ptr<Graph>> subgraphs;
    std::vector<Declaration> around;
  };

  /// Its outputs, and then its inputs.
  std::vector<Declaration> around(const Node& node) const;

  const Types& types_;
  std::vector<Holder> holders_;
};

}  // namespace nnplay::converter

// Placement: which back end runs each convolution, matrix product and pooling.
//
// It is decided as each ONNX node is expanded, while a layer still has one name, and is kept in
// Node::backend. The passes hand it on, and never join layers that are placed differently. It does
// not depend on what the host has installed.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "converter/import/onnx/model.h"
#include "nnplay/converter.hpp"

namespace nnplay::converter {

/// The back end that a node itself asks for. It is kept in its metadata, and so in a saved file.
std::optional<Backend> own_placement(const OnnxOp& op);
void set_own_placement(OnnxOp& op, std::optional<Backend> backend);

class Placement {
 public:
  /// Refuses a name in `options.placements` that no node of the model has.
  Placement(const OnnxModel& model, const ConvertOptions& options);

  /// Lasts while one ONNX node is expanded. What is asked for a function's call, an If or a Loop
  /// holds for the nodes inside it, unless they are named themselves.
  class Scope {
   public:
    Scope(Placement& placement, const Node& onnx_node);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

    /// Places the layers that an operator has added to `graph` since `before` was its last node.
    void place_after(const Graph& graph, const Node* before) const;

   private:
    Placement& placement_;
    bool named_ = false;
  };

  /// One for each node that was asked onto oneDNN by name, and is not there in whole.
  std::vector<std::string> notices() const;

 private:
  void place(Node& node);

  const ConvertOptions& options_;
  /// The named nodes that are being expanded, the innermost last.
  std::vector<std::string> names_;
  std::vector<Backend> wishes_;
  std::set<std::string> asked_onto_onednn_;
  /// The names that have met a layer, and for some, why oneDNN cannot run it.
  std::set<std::string> met_;
  std::map<std::string, std::string> obstacles_;
};

/// Whether `--backend auto` prefers oneDNN for a layer that it can run.
bool is_faster_on_onednn(const Node& layer);

}  // namespace nnplay::converter

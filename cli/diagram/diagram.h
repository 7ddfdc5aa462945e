// A model as boxes and arrows, with all its words chosen. The page and Graphviz only lay it out.
// Its texts are users' bytes: each format must escape them.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cli/diagram/profile.h"
#include "nnplay/outline.hpp"

namespace nnplay::cli {

/// A line of a table.
struct Fact {
  std::string label;
  std::string value;
};

struct Box {
  /// "input", "output", "state", "node" or "step".
  std::string role;
  /// The operator, the kind of step, or the role.
  std::string title;
  std::string name;
  /// That of its result.
  std::string shape;
  /// The branches and loops around it.
  std::string scope;
  std::vector<Fact> facts;
  /// Boxes of the same graph: those whose results it reads, and the one that decides on it.
  std::set<size_t> sources;
  std::optional<size_t> follows;

  /// After conversion: the boxes of the graph before that it came from, and the buffers it uses.
  std::set<size_t> origins;
  std::set<size_t> buffers;

  /// For a step: its number, the names of all its ONNX nodes, and where it is placed.
  std::optional<size_t> step;
  std::vector<std::string> nodes;
  std::string backend;
  std::optional<double> time_us;
};

struct Diagram {
  std::string name;
  /// The few figures for a heading.
  std::vector<Fact> figures;
  /// What a reader might otherwise miss or mistake.
  std::vector<std::string> notes;
  std::vector<Fact> metadata;
  /// Empty for a .nnp file.
  std::vector<Box> before;
  std::vector<Box> after;
  std::vector<ProgramOutline::Buffer> buffers;
};

/// All that is known of the model to be drawn.
struct Subject {
  std::string name;
  const Model& model;
  OutlineOptions shapes;
  GraphOutline graph;
  ProgramOutline program;
  std::optional<Profile> profile;
};

/// `player` is bound to the subject's shapes, as far as it can be.
Diagram make_diagram(const Subject& subject, Player& player);

/// One page that needs no other file.
std::string to_html(const Diagram& diagram);
std::string to_dot(const Diagram& diagram);

}  // namespace nnplay::cli

// Following one axis of the inputs, time, through a graph of primitives.
//
// Feeding a sequence in pieces equals feeding it whole if each node treats every moment alike and
// apart from the others. A forward recurrence is an exception, since its state can be kept. So are
// windows, padding and slices along time, if the moments that they still need are kept.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "converter/ir/graph/graph.h"

namespace nnplay::converter {

/// Where time lies in a tensor: moment t of `length` has the indices (i * length + t) * inner + j
/// along `axis`. A reshape that merges it with other axes leaves an i or a j.
struct TimeAxis {
  int axis = 0;
  Dim length;
  Dim inner = 1;
  bool operator==(const TimeAxis&) const = default;
};

struct InputAxis {
  Value input;
  int axis = 0;

  const Dim& extent() const { return input.extent(axis); }
};

struct TimeFlow {
  ValueMap<TimeAxis> places;
  /// The first node that looks across time, and what it does. `places` is only a guess beyond it.
  const Node* culprit = nullptr;
  std::string fault;

  std::optional<TimeAxis> place_in(Value value) const;
  /// Whether this is a Recurrent node that steps through time.
  bool drives(const Node& node) const;
};

/// What the player is to remember.
enum class Memories {
  RecurrentStates,
  /// Time then also passes the nodes that move along it, and a reshape may change its rate.
  Histories,
};

/// The graph must have no dead nodes.
TimeFlow follow_time(const Graph& graph, const std::vector<InputAxis>& time,
                     Memories memories = Memories::RecurrentStates);

/// `remedy` is offered before those that suit any node.
[[noreturn]] void refuse_node(const Node& node, std::string_view fault,
                              std::string_view remedy = "");

/// Kinds of culprit: one that reduces or pools, and any that computes across its axis or pads it.
/// The others, such as a reshape or the joining of a cache, are at home in a model of one frame.
bool averages(const Node& node);
bool mixes_moments(const Node& node);

/// Whether the node slides a causal window along an axis of extent 1, so that all its taps but the
/// last read padding where the earlier moments would be.
bool pads_for_the_past(const Node& node);

/// Whether `dim` depends on the length of this axis.
bool depends_on(const Dim& dim, const InputAxis& axis);

}  // namespace nnplay::converter

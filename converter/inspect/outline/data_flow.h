// Recovers from a program's addresses what the file does not store: which step reads whose result,
// and which buffers the arena holds.
#pragma once

#include <vector>

#include "converter/inspect/outline/footprint.h"
#include "nnplay/outline.hpp"

namespace nnplay::converter {

struct Access {
  /// In the outline.
  ProgramOutline::Operand* operand = nullptr;
  /// An output is read by the step after the last.
  size_t step = 0;
  bool writes = false;
  /// In the arena.
  Footprint footprint;
  /// Whether the footprint depends on data, and so is only an example.
  bool varies = false;
};

struct FlowSegment {
  size_t first_step = 0;
  size_t end_step = 0;
  /// The segments from which it can be entered.
  std::vector<size_t> predecessors;
  /// In order, with each step's reads before its writes.
  std::vector<Access> accesses;
};

/// Sets the `writers` of each operand that is read, and the `index` of each in the arena.
std::vector<ProgramOutline::Buffer> trace_data_flow(const std::vector<FlowSegment>& segments);

}  // namespace nnplay::converter

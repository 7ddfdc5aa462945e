// Program: steps on views of buffers. It is the file's program before Dims become registers, and,
// until it is planned, before buffers have addresses. schema/nnplay.fbs gives the meanings.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "converter/ir/graph/primitives.h"
#include "converter/ir/program/view.h"
#include "nnplay/nnplay.h"
#include "schema/nnplay_generated.h"

namespace nnplay::converter {

using schema::Memory;

/// Gives zeroed memory for the next so many bytes, a multiple of 4, which ends the part before.
using Room = std::function<std::byte*(int64_t bytes)>;

struct Buffer {
  Memory memory = Memory::Arena;
  Dim bytes;
  /// The number of an input or a variable. In the arena: 0, or one more than that of its output.
  int block = 0;
  /// In the arena, in bytes, once planned.
  Dim offset;
  /// Weights are either this tensor as it stands,
  Tensor tensor;
  /// or what this writes, in one part or several. Packing waits until the file is written, so that
  /// only one part exists at a time.
  std::function<void(const Room&)> fill;
};

struct Step {
  schema::OperationUnion operation;
  std::vector<View> reads;
  std::vector<View> writes;
  std::vector<Dim> arguments;
  /// The symbols that a LoadRegisters sets.
  std::vector<Dim> defines;
  std::vector<std::string> origins;
  schema::Backend backend = schema::Backend::Native;
  bool keeps_denormals = false;
  /// Marks a copy into a part of a buffer that nothing else writes. It can be dropped if its source
  /// can be made in that place.
  bool places_part = false;
};

struct Segment {
  struct Reservation {
    int variable;
    Dim bytes;
  };
  struct Move {
    Dim symbol;
    Dim value;
  };
  /// As a destination, the end of the run.
  static constexpr int kEnd = INT32_MAX;

  std::vector<Check> checks;
  std::vector<Reservation> reservations;
  std::vector<Step> steps;
  std::vector<Move> moves;
  Dim condition = 1;
  int next = kEnd;
  int otherwise = kEnd;
  /// Once planned.
  Dim arena_bytes;
};

/// A tensor that outlives runs. Steps read and write it like any other.
struct State {
  std::string name;
  /// Empty, or one for each axis.
  std::vector<std::string> axis_names;
  /// As it lies between runs: all of a variable that nothing else uses. Each extent is a constant,
  /// or a symbol that the last segment's moves set.
  View value;
  /// What a state of fixed shape starts from: row-major weights of that shape. If absent, zeros.
  View first;
  /// If runs only append along an axis, which is then outermost in memory. Else it is row-major.
  std::optional<int> appended_axis;
};

struct Program {
  std::vector<Buffer> buffers;
  std::vector<View> inputs;
  /// Dense, and never in an input, a state or the weights.
  std::vector<View> outputs;
  std::vector<State> states;
  std::vector<Segment> segments;
  int variables = 0;
  /// Those that its steps call, which whoever plays it must be given.
  std::vector<const nnp_layer*> layers;

  /// Whether the view visits each element of its buffer exactly once.
  bool covers_buffer(const View& view) const {
    return view.offset == 0 && is_dense(view, order_of(view)) &&
           element_count(view.shape) * size_of(view.type) == buffers[view.buffer].bytes;
  }
};

}  // namespace nnplay::converter

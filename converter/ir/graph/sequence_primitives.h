// The primitives of schema/sequence_steps.fbs, which gives their meanings. Both compute in float32.
#pragma once

#include <array>
#include <optional>

#include "converter/ir/graph/primitives.h"
#include "schema/sequence_steps_generated.h"

namespace nnplay::converter {

using schema::Cell;
using schema::GateOp;
using schema::RowGuard;

/// The inputs and outputs are the step's, except that the weights are [d, n, gates * n] for every
/// cell, and the bias is [d, gates * n]. Outputs: y, h and, for an LSTM, c.
struct Recurrent {
  NNP_PRIMITIVE(Recurrent);
  enum Input { kX, kWeights, kBias, kPeepholes, kLengths, kFirstH, kFirstC };

  struct Function {
    GateOp op = GateOp::Tanh;
    float alpha = 0;
    float beta = 0;
    bool operator==(const Function&) const = default;
  };
  struct Direction {
    bool backwards = false;
    std::array<Function, 3> functions;
    bool operator==(const Direction&) const = default;
  };

  Cell cell;
  std::vector<Direction> directions;
  float clip = 0;
};

/// The inputs are the step's, but they broadcast: over the leading axes, and the masks over all.
/// After the passes, the keys and values may both be float16.
struct Attention {
  NNP_PRIMITIVE(Attention);
  enum Input { kQueries, kKeys, kValues, kMask, kKeep };

  float scale = 1;
  float fill = 0;
  /// The position of the first query, if the attention is causal.
  std::optional<Dim> first_position;
  RowGuard guard = RowGuard::None;
};

}  // namespace nnplay::converter

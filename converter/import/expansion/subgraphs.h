// Building branches and loops, for the operators that have them.
#pragma once

#include <functional>
#include <vector>

#include "converter/import/expansion/call.h"
#include "nnplay/converter.hpp"

namespace nnplay::converter {

/// The tensors in some operands, those inside sequences included.
std::vector<Value> tensors_in(const std::vector<Operand>& operands);
/// Operands like `pattern`, whose tensors are `values`.
std::vector<Operand> with_tensors(const std::vector<Operand>& pattern,
                                  const std::vector<Value>& values);
/// Whether both have tensors of the same types and ranks, in sequences of the same lengths or
/// layouts.
bool are_alike(const std::vector<Operand>& x, const std::vector<Operand>& y);
/// Packs the sequences in which they differ, each in its own graph. Returns whether they are alike.
bool make_alike(Graph& x_graph, std::vector<Operand>& x, Graph& y_graph, std::vector<Operand>& y);

/// The operands as a subgraph sees them. Constants, CodedWeights and Dims are made again, so that
/// they still fold; the rest become inputs of the subgraph, and are added to `passed`.
std::vector<Operand> pass_into(Graph& subgraph, const std::vector<Operand>& operands,
                               std::vector<Value>& passed);

/// Whether a scalar is true, read at run time if need be.
Dim read_condition(Value condition);

/// A new symbol for an extent that is set in the course of a run.
Dim changing_extent(Graph& graph, const Dim& like);

/// Adds an If. `inputs` are those of both subgraphs, whose `results` are alike.
Results add_if(Graph& graph, const Dim& condition, const std::vector<Value>& inputs,
               const std::vector<std::shared_ptr<Graph>>& subgraphs,
               const std::vector<Results>& results);

struct Iteration {
  std::vector<Operand> carried;
  /// Tensors that are stacked along a new first axis.
  std::vector<Operand> stacked;
  Dim goes_on = 1;
};

/// Builds one iteration in `graph`. It may be called several times, and for several graphs.
using LoopBody =
    std::function<Iteration(Graph& graph, const Dim& iteration, const std::vector<Operand>& carried,
                            const std::vector<Operand>& captures)>;

/// What `loop` throws if an iteration changes the rank of a carried value.
class ChangingRank : public ConvertError {
 public:
  explicit ChangingRank(const std::vector<Operand>& slices);

  /// The stacked results of a loop that runs no iteration.
  Results empty_stacks(Graph& graph) const;

 private:
  /// With their declared element types.
  std::vector<TensorType> stacks_;
};

/// Runs `body` at most `limit` times (kUnbounded for no limit), if `enters` and while it says to go
/// on. Returns the carried values, and then the stacked ones. A short loop, or one over sequences
/// of known length, is unrolled if its own length is known.
Results loop(Graph& graph, const Dim& limit, const Dim& enters, const std::vector<Operand>& carried,
             const std::vector<Operand>& captures, const LoopBody& body);

/// `x`, for a loop along `axis` to read. Its body is built even if it never runs, so an axis that
/// is known to be empty gets one element.
inline Value with_one_to_read(Value x, int64_t axis) {
  return x.extent(axis) == 0 ? pad(x, axis, 0, 1, scalar_like(x, 0.0)) : x;
}

/// Removes the nodes after `last`, which an attempt that is being given up has added.
void discard_after(Graph& graph, const Node* last);

}  // namespace nnplay::converter

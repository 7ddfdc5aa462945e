// The state of a lowering, and what the rule for each primitive works with.
//
// Layout is decided here and nowhere else. Every value has a View. Convolution and pooling write
// channels-last, element-wise steps keep the order of their inputs, and a view primitive changes
// only strides. So a network stays channels-last throughout and its Transposes cost nothing; data
// is copied only where a step needs a contiguous axis that its input lacks.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "converter/backend/lower/lower.h"
#include "converter/backend/lower/winograd.h"
#include "converter/base/error.h"
#include "converter/ir/builder/narrow_tensor.h"
#include "schema/narrow_panels.h"
#include "schema/operands.h"

namespace nnplay::converter {

class Lowering {
 public:
  Lowering(const Target& target, StoredTiles stored_tiles);

  const Target& target() const { return target_; }
  Program& program() { return program_; }
  const Program& program() const { return program_; }

  /// Lowers a graph whose inputs already have views.
  void lower_nodes(const Graph& graph);

  /// An absent value has an absent view.
  View view(Value value) const;
  void define(Value value, View view);

  /// A new dense tensor in the arena.
  View allocate(const TensorType& type, const Order& order);
  /// The same, as the view of `value`.
  View allocate(Value value, const Order& order);
  View add_buffer(Buffer buffer, const TensorType& type, const Order& order);
  View add_constant(const Tensor& tensor);
  /// A float32 constant whose codes `packed_weights` can find again.
  View add_narrow(const NarrowTensor& tensor);
  bool is_narrow(const View& view) const { return narrow_.contains(view.buffer); }
  bool has_words(const View& view) const {
    return is_narrow(view) && narrow_.at(view.buffer).tensor.has_words();
  }

  template <class Operation>
  Step& emit(Operation operation, std::vector<View> reads, std::vector<View> writes) {
    Step step{.reads = std::move(reads), .writes = std::move(writes)};
    step.operation.Set(std::move(operation));
    return emit(std::move(step));
  }
  Step& copy(const View& from, const View& to);

  /// A dense copy in this order; made at conversion, for a constant.
  View copied(const View& view, const Order& order);
  /// The same, but it may be one that a recent step made. An older one is not worth its memory.
  View copy_to_read(const View& view, const Order& order);
  /// The view itself if `axis` is contiguous, or else a copy in which it is.
  View with_contiguous(const View& view, int axis);
  /// The view in another shape; by way of a copy, in `order` if possible, where it must be.
  View with_shape(const View& view, const Shape& shape, const std::optional<Order>& order = {});

  /// The tensor that the view lies in, if that and the view are known at conversion.
  const Tensor* constant_under(const View& view) const;
  /// Packs float matrices into panels: at conversion if they are constant, and else by a step. The
  /// view's axes are [batch..., rows..., columns], and the result's [batch..., packed size].
  View packed(const View& matrices, int batch_axes);

  struct PackedWeights {
    View view;
    nnp_packing format{};

    /// For the step's table. Null for float32, which is the default.
    std::unique_ptr<schema::PackingT> packing() const;
  };
  /// As `packed`, but in narrow panels. The view is absent unless the weights can lie in those.
  PackedWeights narrow_panels(const View& matrices, int batch_axes);
  /// In narrow panels if possible, and else in float32 ones.
  PackedWeights packed_weights(const View& matrices, int batch_axes);

  struct Transformed {
    WinogradTile tile{};
    View weights;
    std::array<int64_t, 2> strides{};
    View filters;
  };
  /// The filters of a convolution that allows Winograd's algorithm, if it is to have any.
  Transformed transformed_weights(const Node& conv);

  Segment& segment() { return program_.segments.back(); }
  int segment_index() const { return static_cast<int>(program_.segments.size()) - 1; }
  /// Starts a segment, into which the current one runs unless it is told otherwise.
  void begin_segment();
  void add_check(const Check& check);

  /// The results of Concats, Ifs and Loops that lengthen a carried value where it lies.
  ValueSet& lengthened() { return lengthened_; }

 private:
  Step& emit(Step step);
  /// A copy that interleaves a short last axis moves one element at a time. Where two copies of
  /// whole vectors do the same, this makes the first. Otherwise the view is absent.
  View halfway(const View& view, const Shape& shape, const std::optional<Order>& order);
  /// Whether the view is static, and not much larger than the weights that it lies in.
  bool is_stored(const View& view) const;

  Target target_;
  Program program_;
  const Node* node_ = nullptr;
  std::unordered_map<Value, View, ValueHash> views_;
  std::unordered_set<Dim, DimHash> checked_;
  ValueSet lengthened_;
  /// By hash, so that a constant which several subgraphs have is stored once.
  std::unordered_map<size_t, std::vector<View>> constants_;

  struct Packing {
    View matrices;
    int batch_axes;
    View packed;
  };
  /// By buffer, so that a weight which several layers use is stored once.
  std::unordered_map<int, std::vector<Packing>> packings_;

  StoredTiles stored_tiles_;
  std::unordered_map<int, std::vector<Transformed>> transformed_;

  struct Narrow {
    NarrowTensor tensor;
    View view;
    std::vector<std::pair<Packing, nnp_packing>> packings;
    /// Made when a rule first asks for it.
    mutable std::optional<Tensor> wide;
  };
  /// By buffer.
  std::map<int, Narrow> narrow_;
};

/// A step's list of reads, from views under the names of schema/operands.h.
inline std::vector<View> reads_by_name(
    std::initializer_list<std::pair<operands::Read, View>> named) {
  std::vector<View> reads;
  for (const auto& [position, view] : named) {
    reads.resize(std::max<size_t>(reads.size(), position + 1));
    reads[position] = view;
  }
  return reads;
}

/// The order that the consumers of a value would like it in, if they care.
std::optional<Order> wanted_order(Value value);
/// The order for a result that takes its elements from `sources`: the one that most of them follow.
Order order_for(Value result, const std::vector<View>& sources);

/// Where each element of a static view lies, in row-major order of the axes from `begin` to `end`.
std::vector<int64_t> element_offsets(const View& view, int begin, int end);

/// Copies all the inputs of a Concat but the first, which lies there already, into its result `y`.
void append_parts(Lowering& lowering, const Node& concat, const View& y);

/// Lowers a Gather of rows from narrow panels, if it is one.
bool lower_narrow_lookup(Lowering& lowering, const Node& node);

/// Lowers a Concat that lengthens a loop's carried value in place, if it is one.
bool lower_carried_append(Lowering& lowering, const Node& node);

/// Gives each state its variable, before any node is lowered.
void lower_state_reads(Lowering& lowering, const Graph& graph);
/// Lowers a Concat that lengthens a state in place, if it is one.
bool lower_state_append(Lowering& lowering, const Node& node);
/// Stores the states' new values, after everything else.
void lower_state_writes(Lowering& lowering, const Graph& graph);

/// The rule for one primitive. lower.cpp lists them.
template <class Primitive>
void lower_node(Lowering& lowering, const Node& node, const Primitive& op);

}  // namespace nnplay::converter

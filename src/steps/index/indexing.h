// The walk that Gather and Scatter share, over a *dense* operand [...], `indices` [..., k] and an
// *indexed* operand [..., d1 .. dk].
//
// Indices are checked and turned into offsets a batch at a time, and the step then moves the
// batch. So each index is read once, and its type and the elements' do not multiply into code.
#pragma once

#include <atomic>

#include "src/steps/loops.h"
#include "src/steps/step.h"

namespace nnplay::player {

/// For each i below `count`, the row that starts at `dense + i * spacing` pairs with the row at
/// `indexed + offsets[i]`. A row is the `length` elements that share one index. All in bytes.
struct RowPairs {
  std::byte* dense;
  std::byte* indexed;
  const int64_t* offsets;
  int64_t count;
  int64_t spacing;
  int64_t length;
  int64_t dense_stride;
  int64_t indexed_stride;
  const nnp_kernels& kernels;

  /// Calls `visit(dense element, indexed element)` in order.
  template <class Visit>
  void for_each_element(const Visit& visit) const {
    const RowPairs pairs = *this;  // a copy, which the stores cannot alias
    if (pairs.length == 1) {
      for (int64_t i = 0; i < pairs.count; ++i) {
        visit(pairs.dense + i * pairs.spacing, pairs.indexed + pairs.offsets[i]);
      }
      return;
    }
    for (int64_t i = 0; i < pairs.count; ++i) {
      std::byte* dense_row = pairs.dense + i * pairs.spacing;
      std::byte* indexed_row = pairs.indexed + pairs.offsets[i];
      for (int64_t j = 0; j < pairs.length; ++j) {
        visit(dense_row + j * pairs.dense_stride, indexed_row + j * pairs.indexed_stride);
      }
    }
  }
};

class Indexing {
 public:
  enum class Direction { Gather, Scatter };
  using Move = void (*)(const RowPairs& pairs);

  /// Elements that each have one index of their own, into an axis of `extent`. All in bytes.
  struct Singles {
    std::byte* dense;
    const std::byte* indexed;
    const std::byte* indices;
    /// In those three.
    Loops<3>::Offsets spacings;
    int64_t count;
    int64_t extent;
    int64_t stride;
  };

  /// Rejects the model unless the operands fit together. The elements are copied in `direction`,
  /// unless there is a function to `combine` them. Updates of one element keep their order.
  void bind(Direction direction, const Tensor& dense, const Tensor& indices, const Tensor& indexed,
            int threads, Move combine = nullptr);

  /// Throws NNP_INVALID_INPUT at an index that is out of range.
  void run(const Frame& frame) const;

  /// Whether the innermost loop keeps one index.
  bool moves_rows() const { return has_rows_; }

 private:
  enum { kDense, kIndexed, kIndices };

  /// One of d1 .. dk. Its stride is in bytes.
  struct Axis {
    int64_t extent;
    int64_t stride;
  };

  /// Where the first thread that meets a bad index leaves it, for the calling thread to throw.
  struct Fault {
    std::atomic<bool> found = false;
    int64_t index = 0;
    int64_t extent = 0;
  };

  /// Outer loops, then one over indices, then one along a row.
  struct Nest {
    Loops<3> outer;
    Loops<3>::Loop picks;
    Loops<3>::Loop row;
  };

  void choose_split(Direction direction, double ns_per_element, int threads);
  Nest nest_of(Loops<3> loops) const;
  void walk(const Frame& frame, const Nest& nest, const Loops<3>::Offsets& origin,
            Fault& fault) const;
  template <class Index>
  bool resolve(const std::byte* indices, int64_t spacing, int64_t count, int64_t* offsets,
               Fault& fault) const;

  Address dense_;
  Address indexed_;
  Address indices_;
  bool wide_indices_ = false;
  int axis_count_ = 0;
  std::array<Axis, kMaxRank> axes_{};
  /// The bytes between the k indices of one element.
  int64_t index_stride_ = 0;

  /// In bytes.
  Loops<3> loops_;
  bool has_rows_ = false;
  Nest whole_;
  Move move_ = nullptr;
  /// Null, or a way through such elements in one pass.
  int64_t (*gather_singly_)(const Singles&) = nullptr;
  /// The tasks share out the trips of this one of `loops_`.
  int split_level_ = 0;
  Split split_;
};

}  // namespace nnplay::player

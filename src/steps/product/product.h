// The one driver of every product with packed weights: MatMul and the direct convolutions, on
// floats or on bytes.
//
// It cuts the product into tasks for the threads and blocks for the cache, as the kernel's tiling
// asks. For each block, a RowSource says where the rows of a are, PackedWeights where b is, and the
// Output calls the kernel and turns its sums into y.
#pragma once

#include "src/steps/loops.h"
#include "src/steps/product/column_split.h"
#include "src/steps/product/packed_weights.h"
#include "src/steps/product/product_block.h"

namespace nnplay::player {

/// No more rows are ever asked of a source at once.
inline constexpr int64_t kMostBlockRows = NNP_PRODUCT_MOST_ROWS;

/// Some rows and columns of y. The rows are counted over all its axes.
struct ProductPart {
  int64_t first_row;
  int64_t end_row;
  int64_t first_column;
  int64_t columns;
};

/// `Output` is LayerOutput or IntegerOutput, whose `Element` is the type of a's elements.
template <class Output>
class Product {
 public:
  using Element = typename Output::Element;

  /// Operands that the caller has checked against each other and against y, but for b's last axis.
  struct Operands {
    const Tensor& a;
    /// Its axes before the last, if any, are y's first.
    const Tensor& b;
    /// Whether a has y's axes before the last, and so a row for each of y's.
    bool a_is_matrix = true;
    int64_t runs = 1;
    int64_t run_length = 0;
    /// Group g reads each run g * run_length further on, and has weights and columns of its own.
    int64_t groups = 1;
    /// If fewer than all: about how many terms of a row the one before did not bring into the
    /// cache.
    int64_t new_terms = INT64_MAX;
    /// Null for a matrix of Elements. It must outlive the binding.
    const RowSource<Element>* source = nullptr;
    /// The step's field of that name.
    float weight_level = 0;
    /// Of a convolution, and whether its source gives `zeros`.
    int64_t taps = 1;
    bool is_sparse = false;
  };

  /// The output must be bound before each `bind`, and outlive this.
  Product(const schema::Packing* packing, Output& output)
      : b_(packing, sizeof(Element) == 1), output_(output) {}

  void bind(Binder& binder, const Operands& operands);
  /// Computes all of y, on the frame's threads.
  void run(const Frame& frame) const;
  /// Readies a thread's scratch for any number of parts.
  void prepare(const Frame& frame, std::byte* scratch) const;
  /// Computes a part of y, on this thread.
  void run_part(const Frame& frame, const ProductPart& part, std::byte* scratch) const;

  const PackedWeights& weights() const { return b_; }
  int64_t flops() const { return flops_; }

 private:
  enum Operand { kA, kB, kResidual, kY, kOperands };
  using Rows = Loops<kOperands>;

  void choose_blocks(const Binder& binder, const Operands& operands);
  void choose_split(int threads);
  /// In pieces, between which the run may stop.
  void run_long_part(const Frame& frame, const ProductPart& part, int thread) const;
  void run_block(const Frame& frame, int64_t a_offset, ProductBlock<Element>& block,
                 std::byte* scratch) const;

  PackedWeights b_;
  Output& output_;
  Address a_;
  int64_t a_element_bytes_ = 0;
  const RowSource<Element>* source_ = nullptr;
  bool copies_rows_ = false;
  int64_t run_stride_ = 0;
  int64_t runs_ = 0;
  int64_t run_length_ = 0;
  int64_t groups_ = 1;
  int64_t columns_ = 0;
  int64_t flops_ = 0;

  /// Rows that share their weights and are evenly spaced make a matrix; `matrices_` finds each.
  Rows matrices_;
  Rows::Loop matrix_;
  int64_t block_rows_ = 0;
  /// Whether blocks prefetch the next one's part of y.
  bool looks_ahead_ = false;
  /// Whether they fetch all of its a, and of its residual, which then lie in one piece.
  bool streams_a_ = false;
  bool streams_residual_ = false;
  /// A thread's scratch holds the table of rows, and then a part for each of these.
  int64_t weights_start_ = 0;
  int64_t output_start_ = 0;
  int64_t source_start_ = 0;
  /// A task is a range of the rows of all matrices, by a range of panels.
  Split row_split_;
  ColumnSplit column_split_;
};

}  // namespace nnplay::player

// A product with packed weights, cut into tasks for the threads and blocks for the cache. MatMul
// and the direct Conv differ only in where they find the rows of a.
#pragma once

#include "src/steps/loops.h"
#include "src/steps/product/column_split.h"
#include "src/steps/product/layer_output.h"
#include "src/steps/product/packed_weights.h"
#include "src/steps/step.h"

namespace nnplay::player {

/// Finds the rows of a when they are not those of a matrix.
class RowSource {
 public:
  /// The scratch that `point` needs for `rows` rows, beside its table.
  virtual int64_t scratch_bytes(int64_t rows) const = 0;
  /// Readies a task's scratch.
  virtual void prepare(std::byte* scratch) const = 0;
  /// Fills `table` as `nnp_product.a`, for the rows of y from `first`, counted over all its axes.
  virtual void point(const nnp_kernels& kernels, const float* a, int64_t first, int64_t rows,
                     const float** table, std::byte* scratch) const = 0;
  /// As `nnp_product.run_stride`.
  virtual int64_t run_stride() const { return 0; }

 protected:
  ~RowSource() = default;
};

class PackedProduct {
 public:
  /// No more rows are ever asked of a source at once.
  static constexpr int64_t kMostBlockRows = 240;

  /// Operands that the caller has checked against each other and against y, but for b's last axis.
  struct Operands {
    /// Has y's axes before the last, unless there is a `source`.
    const Tensor& a;
    /// Its axes before the last, if any, are y's first.
    const Tensor& b;
    /// The first of the step's arguments that give the format of b.
    int format_argument = 0;
    int64_t runs = 1;
    int64_t run_length = 0;
    /// Group g reads each run g * run_length further on, and has weights and columns of its own.
    int64_t groups = 1;
    /// Must outlive the binding.
    const RowSource* source = nullptr;
  };

  void bind(Binder& binder, const Operands& operands, const LayerOutput& output);
  void run(const Frame& frame, const LayerOutput& output) const;

  const PackedWeights& weights() const { return b_; }
  int64_t flops() const { return flops_; }

 private:
  enum Operand { kA, kB, kResidual, kY, kOperands };
  using Rows = Loops<kOperands>;

  /// The part of y that one call of the kernel computes, for each group.
  struct Block {
    Rows::Offsets offsets;
    int64_t first_row;
    int64_t rows;
    int64_t first_column;
    int64_t columns;
    /// Those of the block that follows it in the same matrix and task, if any.
    int64_t next_rows;
  };

  void choose_split(int threads);
  void run_task(const Frame& frame, const LayerOutput& output, int64_t task, int thread) const;
  void transpose_weights(const Frame& frame, int64_t offset, int thread) const;
  void run_block(const Frame& frame, const LayerOutput& output, const Block& block,
                 int thread) const;

  Address a_;
  PackedWeights b_;
  const RowSource* source_ = nullptr;
  int64_t runs_ = 0;
  int64_t run_length_ = 0;
  int64_t groups_ = 1;
  int64_t columns_ = 0;
  int64_t flops_ = 0;

  /// Rows that share their weights and are evenly spaced make a matrix; `matrices_` finds each.
  Rows matrices_;
  Rows::Loop matrix_;
  int64_t block_rows_ = 0;
  /// Whether the thin kernel is used, on a transposed copy of the weights.
  bool thin_ = false;
  /// Whether blocks prefetch the next one's part of y.
  bool looks_ahead_ = false;
  /// Whether they fetch all of its a, and of its residual, which then lie in one piece.
  bool streams_a_ = false;
  bool streams_residual_ = false;
  /// A thread's scratch holds the table of rows, then those weights or widened ones, then the
  /// source's part.
  int64_t table_bytes_ = 0;
  int64_t source_start_ = 0;
  /// A task is a range of the rows of all matrices, by a range of panels.
  Split row_split_;
  ColumnSplit column_split_;
};

}  // namespace nnplay::player

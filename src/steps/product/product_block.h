// What passes between the product driver, the source of its rows, and its output.
#pragma once

#include "src/steps/step.h"

namespace nnplay::player {

/// Where a block starts in the residual and in y, and how far apart its rows are, in elements.
struct OutputPlace {
  int64_t residual_offset;
  int64_t residual_stride;
  int64_t y_offset;
  int64_t y_stride;
};

/// The quantisation parameters of rows that each have their own. Null for other rows.
struct RowParams {
  const float* scales = nullptr;
  const int32_t* zeros = nullptr;
};

/// The part of a product that one call of a kernel computes: some rows, by some columns of a group.
template <class Element>
struct ProductBlock {
  OutputPlace place;
  /// The first row is counted over all the axes of y.
  int64_t first_row;
  int64_t rows;
  int64_t group;
  /// A multiple of the panels' width.
  int64_t first_column;
  int64_t columns;
  /// Of the matrix in the weights, in elements.
  int64_t weights_offset;

  // As in nnp_product.
  int64_t runs;
  int64_t run_length;
  const Element** a;
  int64_t a_offset;
  int64_t run_stride;
  const Element* zeros = nullptr;
  /// What stands for zero in a.
  Element zero;
  RowParams row_params;

  /// Hints: whether y is too large for the cache, and how many elements of a and of the residual,
  /// which follow this block's, the next one reads.
  bool looks_ahead;
  int64_t next_a;
  int64_t next_residual;
};

/// Finds the rows of a, where they are not simply those of a matrix of Elements.
template <class Element>
class RowSource {
 public:
  /// The scratch that `point` needs for so many rows, beside its table.
  virtual int64_t scratch_bytes(int64_t rows) const = 0;
  /// Readies that scratch for a task.
  virtual void prepare(std::byte* /*scratch*/, Element /*zero*/) const {}
  /// Fills the block's table `a`, and its `row_params` if it has any. If x is a matrix, `x` is the
  /// block's first row and the others follow `stride` elements apart. If not, it is all of x.
  virtual void point(const Frame& frame, const void* x, int64_t stride,
                     ProductBlock<Element>& block, std::byte* scratch) const = 0;
  /// As `nnp_product.run_stride`.
  virtual int64_t run_stride() const { return 0; }
  /// Whether it makes each row anew, and for one group at a time. If not, one table serves all.
  virtual bool copies_rows() const { return false; }

 protected:
  ~RowSource() = default;
};

}  // namespace nnplay::player

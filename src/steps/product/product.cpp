#include "src/steps/product/product.h"

#include <algorithm>
#include <optional>

#include "schema/panels.h"
#include "src/steps/product/integer_output.h"
#include "src/steps/product/layer_output.h"

namespace nnplay::player {
namespace {

/// Up to this many weights stay in L2 from one block to the next.
constexpr int64_t kResidentWeights = int64_t{32} * 1024;
/// A result of more elements does not stay in L2, and a shallow tile ends before its lines arrive.
constexpr int64_t kResidentResult = int64_t{128} * 1024;
/// With fewer rows, a panel is used up before the next has arrived from memory.
constexpr int64_t kRowsToHideMemory = 48;
/// Tasks that share rows each copy them, if the kernel does. With so many columns it does not show.
constexpr int64_t kColumnsToHideCopies = 256;
/// With fewer columns, the rows are shared out first, down to this many.
constexpr int64_t kFewestCopiedRows = 24;

}  // namespace

template <class Output>
void Product<Output>::bind(Binder& binder, const Operands& operands) {
  const Tensor& y = output_.y();
  groups_ = operands.groups;
  columns_ = output_.group_columns();
  run_length_ = operands.run_length;
  runs_ = run_length_ > 0 ? operands.runs : 0;
  const int64_t depth = checked_mul(runs_, run_length_);
  b_.bind(binder, operands.b, groups_, depth, columns_);
  if (operands.weight_level != 0) b_.bind_pairing(binder, operands.weight_level, operands.taps);
  flops_ = checked_mul(y.elements(), checked_mul(depth, 2));
  if (y.elements() == 0) return;

  a_ = operands.a.address;
  a_element_bytes_ = size_of(operands.a.type);
  source_ = depth > 0 ? operands.source : nullptr;
  copies_rows_ = source_ != nullptr && source_->copies_rows();
  run_stride_ = source_ != nullptr ? source_->run_stride() : 0;
  matrices_ = {};
  for (int axis = 0; axis < y.rank - 1; ++axis) {
    matrices_.push(y.extent[axis], {operands.a_is_matrix ? operands.a.stride[axis] : 0,
                                    axis < operands.b.rank - 1 ? operands.b.stride[axis] : 0,
                                    output_.residual().stride[axis], y.stride[axis]});
  }
  const bool shares_b = matrices_.depth > 0 && matrices_.loop[matrices_.depth - 1].stride[kB] == 0;
  matrix_ = shares_b ? matrices_.pop() : typename Rows::Loop{};

  // The paired kernel can leave out only a tap that has parts of its own.
  const bool may_pair =
      groups_ == 1 && (!operands.is_sparse || run_length_ >= NNP_PAIRING_TAP_CHANNELS);
  b_.choose_kernel(binder, {matrix_.extent, columns_ * groups_, runs_,
                            groups_ == 1 ? run_length_ : 0, may_pair ? 1 : 0});
  choose_blocks(binder, operands);
  choose_split(binder.threads());
  const int64_t rows = std::min(block_rows_, matrix_.extent);
  weights_start_ = whole_lines(checked_mul(runs_, rows * int64_t{sizeof(Element*)}));
  output_start_ = checked_add(weights_start_, b_.scratch_bytes());
  source_start_ = checked_add(output_start_, whole_lines(output_.plan_blocks(rows)));
  binder.need_scratch(
      checked_add(source_start_, source_ != nullptr ? source_->scratch_bytes(rows) : 0));
}

template <class Output>
void Product<Output>::choose_blocks(const Binder& binder, const Operands& operands) {
  const nnp_product_tiling& tiling = *b_.kernel().tiling;
  const int64_t depth = runs_ * run_length_;
  const bool resident = !binder.y_is_cached() && depth * columns_ * groups_ <= kResidentWeights;
  const int64_t terms =
      std::clamp<int64_t>(std::min(depth, operands.new_terms), 1, tiling.pass_depth);
  const int64_t bytes = resident && tiling.small_block_bytes > 0
                            ? tiling.small_block_bytes / (depth + columns_)
                            : tiling.block_bytes / terms;
  const int64_t rows = bytes / int64_t{sizeof(Element)} / tiling.row_multiple * tiling.row_multiple;
  block_rows_ =
      std::clamp(rows, std::max(tiling.row_multiple, b_.kernel().least_block_rows), kMostBlockRows);
  if (operands.is_sparse) block_rows_ = kMostBlockRows;

  const auto streams = [&](Operand operand, int64_t width) {
    return groups_ == 1 && depth <= tiling.pass_depth && matrix_.stride[operand] == width &&
           matrix_.extent * width > kResidentResult;
  };
  streams_a_ = source_ == nullptr && !binder.x_is_cached() && streams(kA, depth);
  streams_residual_ = streams(kResidual, columns_);
  looks_ahead_ = resident && output_.y().elements() > kResidentResult;
}

template <class Output>
void Product<Output>::choose_split(int threads) {
  const int64_t matrices = matrices_.trips();
  const int64_t rows = matrices * matrix_.extent;
  const int64_t panels = divide_up(columns_, NNP_PANEL_WIDTH);
  row_split_ = Split(rows, 0, 1);
  column_split_ = ColumnSplit(columns_, panels, 0, 1);
  if (threads == 1) return;

  const nnp_product_tiling& tiling = *b_.kernel().tiling;
  const double weights = static_cast<double>(runs_ * run_length_ + 1) * columns_ * groups_;
  const double ns = weights * (tiling.multiply_ns * rows + tiling.weight_ns * matrices);
  if (tiling.copies_rows != 0) {
    const bool wide = columns_ > rows && columns_ >= kColumnsToHideCopies * threads;
    const int64_t few = wide ? 1 : std::clamp<int64_t>(rows / kFewestCopiedRows, 1, threads);
    row_split_ = Split::among(threads, rows, ns / rows);
    row_split_.tasks =
        std::min(row_split_.tasks, few * std::max<int64_t>(rows / block_rows_ / threads, 1));
    // Threads that the rows leave idle share the columns.
    const auto sharing = static_cast<int>(threads / few);
    if (sharing > 1) column_split_ = ColumnSplit(columns_, panels, ns / few, sharing, sharing);
    return;
  }
  const int64_t rounds = std::max(rows / kRowsToHideMemory, matrices) / threads;
  // Each task reads all of the operand that is not cut, so cut the larger one. But rows that are
  // copied would be so by every task.
  if (matrices < threads && columns_ > rows && panels >= threads && !(copies_rows_ && rounds > 0)) {
    column_split_ = ColumnSplit(columns_, panels, ns, threads, copies_rows_ ? threads : INT64_MAX);
    return;
  }
  row_split_ = Split::among(threads, rows, ns / rows);
  row_split_.tasks = std::min(row_split_.tasks, std::max<int64_t>(rounds, 1) * threads);
}

template <class Output>
void Product<Output>::run(const Frame& frame) const {
  if (row_split_.tasks * column_split_.tasks() == 1 && flops_ < kFewFlops) {
    prepare(frame, frame.scratch(0));
    return run_part(frame, {0, row_split_.items, 0, columns_}, frame.scratch(0));
  }
  frame.parallel_for(row_split_.tasks * column_split_.tasks(), [&](int64_t task, int thread) {
    ProductPart part{0, row_split_.items, 0, columns_};
    if (column_split_.tasks() > 1) {
      part.first_column = column_split_.begin(task % column_split_.tasks());
      part.columns = column_split_.end(task % column_split_.tasks()) - part.first_column;
      task /= column_split_.tasks();
    }
    if (row_split_.tasks > 1) {
      part.first_row = row_split_.begin(task);
      part.end_row = row_split_.end(task);
    }
    prepare(frame, frame.scratch(thread));
    if (flops_ < kFewFlops) return run_part(frame, part, frame.scratch(thread));
    run_long_part(frame, part, thread);
  });
}

template <class Output>
void Product<Output>::run_long_part(const Frame& frame, const ProductPart& part, int thread) const {
  // Some 10 ms of multiplications, in whole blocks by whole strips.
  constexpr int64_t kPieceMultiplies = int64_t{1} << 30;
  constexpr int64_t kStrip = int64_t{6} * NNP_PANEL_WIDTH;
  const int64_t per_column = std::max<int64_t>(runs_ * run_length_ * groups_, 1) * block_rows_;
  const int64_t columns =
      std::min(divide_up(kPieceMultiplies / per_column + 1, kStrip) * kStrip, part.columns);
  const int64_t most_rows = (kPieceMultiplies / per_column / columns + 1) * block_rows_;
  ProductPart piece = part;
  for (; piece.first_row < part.end_row; piece.first_row = piece.end_row) {
    const int64_t left = part.end_row - piece.first_row;
    piece.end_row = piece.first_row + (left < 2 * most_rows ? left : most_rows);
    for (int64_t first = 0; first < part.columns; first += columns) {
      if (frame.stops(thread)) return;
      piece.first_column = part.first_column + first;
      piece.columns = std::min(columns, part.columns - first);
      run_part(frame, piece, frame.scratch(thread));
    }
  }
}

template <class Output>
void Product<Output>::prepare(const Frame& frame, std::byte* scratch) const {
  if (source_ != nullptr)
    return source_->prepare(scratch + source_start_, output_.zero_of_a(frame));
  // The rows of a matrix are evenly spaced, so one table and an offset serve every block.
  auto* table = reinterpret_cast<const Element**>(scratch);
  const Element* a = frame.at<Element>(a_);
  const int64_t stride = matrix_.stride[kA];
  const int64_t rows = runs_ > 0 ? std::min(block_rows_, matrix_.extent) : 0;
  for (int64_t row = 0; row < rows; ++row) table[row] = a + row * stride;
}

template <class Output>
void Product<Output>::run_part(const Frame& frame, const ProductPart& part,
                               std::byte* scratch) const {
  // The other members are set for each block.
  ProductBlock<Element> block;
  block.first_column = part.first_column;
  block.columns = part.columns;
  block.runs = runs_;
  block.run_length = run_length_;
  block.a = reinterpret_cast<const Element**>(scratch);
  block.run_stride = run_stride_;
  block.zero = output_.zero_of_a(frame);
  block.looks_ahead = looks_ahead_;

  int64_t row = part.first_row;
  int64_t matrix_start = row < matrix_.extent ? 0 : row - row % matrix_.extent;
  std::optional<int64_t> transposed;
  const auto run_matrix = [&](const Rows::Offsets& offsets) {
    block.weights_offset = offsets[kB];
    if (b_.kernel().transposes_weights != 0 && transposed != offsets[kB]) {
      b_.transpose(frame, offsets[kB], scratch + weights_start_);
      transposed = offsets[kB];
    }
    const int64_t stop = std::min(part.end_row, matrix_start + matrix_.extent);
    // Blocks of like size, lest a last one of a few rows read all the weights for little work.
    int64_t even = stop - row;
    if (even > block_rows_) {
      const int64_t multiple = b_.kernel().tiling->row_multiple;
      even = divide_up(divide_up(even, divide_up(even, block_rows_)), multiple) * multiple;
    }
    for (; row < stop; row += block.rows) {
      const auto at = [&](Operand operand) {
        return offsets[operand] + (row - matrix_start) * matrix_.stride[operand];
      };
      block.place = {at(kResidual), matrix_.stride[kResidual], at(kY), matrix_.stride[kY]};
      block.first_row = row;
      block.rows = std::min(even, stop - row);
      // The next block may be in the next part.
      const int64_t next_rows = std::min(even, matrix_start + matrix_.extent - row - block.rows);
      block.next_a = streams_a_ ? next_rows * run_length_ : 0;
      block.next_residual =
          streams_residual_ && part.columns == columns_ ? next_rows * columns_ : 0;
      run_block(frame, at(kA), block, scratch);
    }
    matrix_start += matrix_.extent;
  };
  if (matrices_.depth == 0) return run_matrix({});
  matrices_.for_each(row / matrix_.extent, divide_up(part.end_row, matrix_.extent), run_matrix);
}

template <class Output>
inline void Product<Output>::run_block(const Frame& frame, int64_t a_offset,
                                       ProductBlock<Element>& block, std::byte* scratch) const {
  const int64_t from_table = source_ == nullptr ? a_offset : 0;
  for (block.group = 0; block.group < groups_; ++block.group) {
    if (source_ != nullptr && (block.group == 0 || copies_rows_)) {
      source_->point(frame, frame.at(a_) + a_offset * a_element_bytes_, matrix_.stride[kA], block,
                     scratch + source_start_);
    }
    block.a_offset = copies_rows_ ? 0 : from_table + block.group * run_length_;
    output_.multiply(frame, b_, block, scratch + weights_start_, scratch + output_start_);
  }
}

template class Product<LayerOutput>;
template class Product<IntegerOutput>;

}  // namespace nnplay::player

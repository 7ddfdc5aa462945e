// Chooses the blocks and tasks of a product with packed weights, and walks them.
#include "src/steps/product/packed_product.h"

#include <algorithm>
#include <optional>

#include "kernels/copy.h"
#include "kernels/product.h"
#include "schema/panels.h"

namespace nnplay::player {
namespace {

constexpr int64_t kRowMultiple = NNP_PRODUCT_ROW_MULTIPLE;

/// Weights of up to this many floats stay in L2 from one block to the next...
constexpr int64_t kResidentWeights = int64_t{32} * 1024;
/// ...so a block can be small enough for its part of a and y to stay in L1.
constexpr int64_t kSmallBlock = int64_t{12} * 1024;
/// Larger weights stream past once for each block, which then holds as much of a as suits L2.
constexpr int64_t kLargeBlock = int64_t{64} * 1024;
/// With fewer rows, a panel is used up before the next has arrived from memory.
constexpr int64_t kRowsToHideMemory = 2 * kRowMultiple;

/// One core's time for a multiply-add, and for bringing in a weight.
constexpr double kMultiplyNs = 0.02;
constexpr double kWeightNs = 0.1;

/// A result of more floats does not stay in L2, and a shallow tile ends before its lines arrive.
constexpr int64_t kResidentResult = int64_t{128} * 1024;

/// The thin kernel pays for the tail of each run and for adding up lanes, so it needs runs of at
/// least this length, and this many terms for each column.
constexpr int64_t kThinRun = 16;
constexpr int64_t kThinTerms = 32;

/// Narrow weights are widened for each block, which costs about as much as three of its rows.
constexpr int64_t kRowsToHideWidening = 4 * kRowMultiple;

int64_t choose_block_rows(int64_t depth, int64_t columns, int64_t groups) {
  const bool resident = depth * columns * groups <= kResidentWeights;
  const int64_t rows = resident ? kSmallBlock / (depth + columns)
                                : kLargeBlock / std::min<int64_t>(depth, NNP_PRODUCT_PASS_DEPTH);
  return std::clamp(rows / kRowMultiple * kRowMultiple, kRowMultiple,
                    PackedProduct::kMostBlockRows);
}

}  // namespace

void PackedProduct::bind(Binder& binder, const Operands& operands, const LayerOutput& output) {
  const Tensor& y = output.y();
  b_.bind(binder, operands.b, operands.format_argument, operands.groups,
          checked_mul(operands.runs, operands.run_length), output.group_columns());
  flops_ = 0;
  if (y.elements() == 0) return;
  a_ = operands.a.address;
  source_ = operands.source;
  run_length_ = operands.run_length;
  runs_ = run_length_ > 0 ? operands.runs : 0;
  groups_ = operands.groups;
  columns_ = output.group_columns();
  const int64_t depth = runs_ * run_length_;
  flops_ = checked_mul(y.elements(), checked_mul(depth, 2));

  matrices_ = {};
  for (int axis = 0; axis < y.rank - 1; ++axis) {
    matrices_.push(y.extent[axis], {source_ == nullptr ? operands.a.stride[axis] : 0,
                                    axis < operands.b.rank - 1 ? operands.b.stride[axis] : 0,
                                    output.residual().stride[axis], y.stride[axis]});
  }
  const bool shares_b = matrices_.depth > 0 && matrices_.loop[matrices_.depth - 1].stride[kB] == 0;
  matrix_ = shares_b ? matrices_.pop() : Rows::Loop{};

  const auto streams = [&](Operand operand, int64_t width) {
    return groups_ == 1 && depth <= NNP_PRODUCT_PASS_DEPTH && matrix_.stride[operand] == width &&
           matrix_.extent * width > kResidentResult;
  };
  streams_a_ = source_ == nullptr && streams(kA, depth);
  streams_residual_ = streams(kResidual, columns_);
  block_rows_ = choose_block_rows(depth, columns_, groups_);
  if (b_.narrow()) block_rows_ = std::max(block_rows_, kRowsToHideWidening);
  b_.choose_kernel(matrix_.extent);
  choose_split(binder.threads());

  const int64_t rows = std::min(block_rows_, matrix_.extent);
  thin_ = !b_.narrow() && groups_ == 1 && columns_ <= NNP_PRODUCT_THIN_COLUMNS &&
          run_length_ >= kThinRun && depth >= kThinTerms * columns_;
  looks_ahead_ = depth * columns_ * groups_ <= kResidentWeights && y.elements() > kResidentResult;
  table_bytes_ = whole_lines(runs_ * rows * int64_t{sizeof(float*)});
  source_start_ = table_bytes_ + (thin_ ? whole_lines(depth * columns_ * int64_t{sizeof(float)})
                                        : b_.scratch_bytes());
  binder.need_scratch(
      checked_add(source_start_, source_ != nullptr ? source_->scratch_bytes(rows) : 0));
}

void PackedProduct::choose_split(int threads) {
  const int64_t matrices = matrices_.trips();
  const int64_t rows = matrices * matrix_.extent;
  const int64_t panels = divide_up(columns_, NNP_PANEL_WIDTH);
  row_split_ = Split(rows, 0, 1);
  column_split_ = ColumnSplit(columns_, panels, 0, 1);
  if (threads == 1) return;

  const double weights = static_cast<double>(runs_ * run_length_ + 1) * columns_ * groups_;
  const double ns = weights * (kMultiplyNs * rows + kWeightNs * matrices);
  // Each task reads all of the operand that is not cut, so cut the larger one.
  if (matrices < threads && columns_ > rows && panels >= threads) {
    column_split_ = ColumnSplit(columns_, panels, ns, threads);
    return;
  }
  row_split_ = Split(rows, ns / rows, threads);
  const int64_t rounds = std::max(rows / kRowsToHideMemory, matrices) / threads;
  row_split_.tasks = std::min(row_split_.tasks, std::max<int64_t>(rounds, 1) * threads);
}

void PackedProduct::run(const Frame& frame, const LayerOutput& output) const {
  frame.parallel_for(row_split_.tasks * column_split_.tasks(),
                     [&](int64_t task, int thread) { run_task(frame, output, task, thread); });
}

void PackedProduct::run_task(const Frame& frame, const LayerOutput& output, int64_t task,
                             int thread) const {
  int64_t row = 0;
  int64_t end = row_split_.items;
  Block block{.first_column = 0, .columns = columns_};
  if (row_split_.tasks > 1) {
    row = row_split_.begin(task);
    end = row_split_.end(task);
  } else if (column_split_.tasks() > 1) {
    block.first_column = column_split_.begin(task);
    block.columns = column_split_.end(task) - block.first_column;
  }
  if (source_ != nullptr) source_->prepare(frame.scratch(thread) + source_start_);

  int64_t matrix_start = row - row % matrix_.extent;
  std::optional<int64_t> transposed;
  const auto run_matrix = [&](const Rows::Offsets& offsets) {
    if (thin_ && transposed != offsets[kB]) transpose_weights(frame, offsets[kB], thread);
    transposed = offsets[kB];
    const int64_t stop = std::min(end, matrix_start + matrix_.extent);
    // Blocks of like size, lest a last one of a few rows read all the weights for little work.
    int64_t even = stop - row;
    if (even > block_rows_) {
      even = divide_up(divide_up(even, divide_up(even, block_rows_)), kRowMultiple) * kRowMultiple;
    }
    for (; row < stop; row += block.rows) {
      block.first_row = row;
      block.rows = std::min(even, stop - row);
      block.next_rows = std::min(even, stop - row - block.rows);
      for (int i = 0; i < kOperands; ++i) {
        block.offsets[i] = offsets[i] + (row - matrix_start) * matrix_.stride[i];
      }
      run_block(frame, output, block, thread);
    }
    matrix_start += matrix_.extent;
  };
  matrices_.for_each(row / matrix_.extent, divide_up(end, matrix_.extent), run_matrix);
}

void PackedProduct::transpose_weights(const Frame& frame, int64_t offset, int thread) const {
  const int64_t depth = runs_ * run_length_;
  const nnp_copy_block block{.size = sizeof(float),
                             .rows = columns_,
                             .columns = depth,
                             .x_row_stride = 1,
                             .x_column_stride = NNP_HALF_PANEL_WIDTH,
                             .y_row_stride = depth,
                             .y_column_stride = 1};
  frame.kernels->copy->copy(&block, frame.at<float>(b_.address()) + offset,
                            frame.scratch(thread) + table_bytes_);
}

void PackedProduct::run_block(const Frame& frame, const LayerOutput& output, const Block& block,
                              int thread) const {
  const float** table = frame.scratch<const float*>(thread);
  const float* a = frame.at<float>(a_) + block.offsets[kA];
  if (source_ != nullptr) {
    source_->point(*frame.kernels, a, block.first_row, block.rows, table,
                   frame.scratch(thread) + source_start_);
  } else if (runs_ > 0) {
    const int64_t stride = matrix_.stride[kA];
    for (int64_t row = 0; row < block.rows; ++row) table[row] = a + row * stride;
  }

  const LayerOutput::Place place{block.offsets[kResidual], matrix_.stride[kResidual],
                                 block.offsets[kY], matrix_.stride[kY]};
  for (int64_t group = 0; group < groups_; ++group) {
    nnp_product product{.rows = block.rows,
                        .columns = block.columns,
                        .runs = runs_,
                        .run_length = run_length_,
                        .a = table,
                        .a_offset = group * run_length_,
                        .epilogue = output.epilogue(frame, place, group, block.first_column),
                        .run_stride = source_ != nullptr ? source_->run_stride() : 0,
                        .rows_ahead = looks_ahead_ ? block.rows : 0};
    const auto next = [&](const float* start, Operand operand) {
      const int64_t stride = matrix_.stride[operand];
      return nnp_upcoming{start + block.rows * stride, block.next_rows * stride};
    };
    if (streams_a_) product.next_a = next(a, kA);
    if (streams_residual_ && block.columns == columns_) {
      product.next_residual = next(product.epilogue.residual, kResidual);
    }
    auto* scratch = reinterpret_cast<float*>(frame.scratch(thread) + table_bytes_);
    if (thin_) {
      product.b = scratch;
      frame.kernels->product->multiply_thin(&product);
    } else {
      b_.multiply(frame, product, {block.offsets[kB], group, block.first_column}, scratch);
    }
    output.finish(frame, product.epilogue, block.rows, block.columns);
  }
}

}  // namespace nnplay::player

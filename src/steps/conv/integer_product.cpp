// The direct IntegerLayer: a product whose rows are the pixels of y, cut into tasks and blocks.
#include <algorithm>

#include "src/steps/conv/integer_layer.h"
#include "src/steps/conv/integer_rows.h"
#include "src/steps/loops.h"
#include "src/steps/product/column_split.h"
#include "src/steps/product/integer_output.h"

namespace nnplay::player {
namespace {

/// The bytes of a block's rows, which stay in L2 while the weights stream past.
constexpr int64_t kBlockBytes = int64_t{200} * 1024;
/// Whole tiles of 4 or 6 rows. Taller ones share a block out evenly.
constexpr int64_t kIntegerRowMultiple = 12;
constexpr int64_t kMostBlockRows = 240;
/// With fewer rows, a panel is used up before the next has arrived from memory.
constexpr int64_t kIntegerRowsToHideMemory = 48;
/// A detour takes about this many sums at a time, so that they stay in L1, and whole flat tiles.
constexpr int64_t kDetourSums = 4096;
constexpr int64_t kDetourColumnMultiple = 64;
/// One core's time for a multiply-add, and for bringing in a weight.
constexpr double kIntegerMultiplyNs = 0.01;
constexpr double kIntegerWeightNs = 0.03;

int64_t round_up(int64_t count, int64_t multiple) { return divide_up(count, multiple) * multiple; }

class IntegerProduct final : public Step {
 public:
  explicit IntegerProduct(const schema::IntegerLayer& operation)
      : rows_(*operation.conv()),
        output_(operation),
        groups_(operation.conv()->groups()),
        headroom_(static_cast<nnp_headroom>(operation.headroom())) {}

  void bind(Binder& binder) override {
    const Tensor x = binder.read(operands::kX);
    const Tensor weights = binder.read(operands::layer::kWeights);
    codes_rows_ = x.type == ElementType::F32;
    output_.bind(binder, groups_, codes_rows_);
    const Tensor& y = output_.y();
    rows_.bind(binder, x, y);
    depth_ = nnp_padded_terms(rows_.terms());
    const int64_t size = checked_mul(checked_mul(depth_, nnp_padded_columns(columns())), groups_);
    require(weights.type == ElementType::I8 && weights.rank == 1 && weights.extent[0] == size &&
                weights.contiguous(0) && output_.has_column_sums(),
            "an integer layer's weights must be int8 of the size that their panels take, with "
            "their column sums");
    weights_ = weights.address;
    const Tensor headrooms = binder.optional_read(operands::integer::kHeadrooms);
    require(!headrooms ||
                (headrooms.type == ElementType::U8 && headrooms.rank == 1 &&
                 headrooms.extent[0] == headrooms_before(groups_, 0) && headrooms.contiguous(0)),
            "an integer layer's headrooms must be a byte for each 8 rows of each panel");
    headrooms_ = headrooms.address;
    flops_ = checked_mul(y.elements(), checked_mul(rows_.terms(), 2));
    if (y.elements() == 0) return;

    lines_ = {};
    for (int axis = 0; axis < y.rank - 1; ++axis) {
      lines_.push(y.extent[axis], {rows_.pointwise() ? x.stride[axis] : 0,
                                   output_.residual().stride[axis], y.stride[axis]});
    }
    line_ = lines_.pop();
    const int64_t fitting =
        kBlockBytes / std::max<int64_t>(rows_.row_bytes(), 1) / kIntegerRowMultiple;
    block_rows_ =
        std::min(std::clamp(fitting * kIntegerRowMultiple, kIntegerRowMultiple, kMostBlockRows),
                 line_.extent);
    const int64_t detour = std::min(kDetourSums / block_rows_, columns());
    block_columns_ = output_.detours() ? round_up(detour, kDetourColumnMultiple) : columns();
    choose_split(binder.threads());
    sums_start_ = whole_lines(block_rows_ * int64_t{sizeof(float) + sizeof(int32_t)});
    rows_start_ = sums_start_ + whole_lines(output_.scratch_bytes(block_rows_, block_columns_));
    binder.need_scratch(checked_add(rows_start_, rows_.scratch_bytes(block_rows_)));
  }

  void run(const Frame& frame) override {
    frame.parallel_for(row_split_.tasks * column_split_.tasks(),
                       [&](int64_t task, int thread) { run_task(frame, task, thread); });
  }

  std::string describe() const override {
    return rows_.geometry().describe() + (codes_rows_ ? " dynamic" : " direct");
  }
  int64_t flops() const override { return flops_; }

 private:
  enum Operand { kX, kResidual, kY, kOperands };
  using Lines = Loops<kOperands>;

  int64_t columns() const { return output_.group_columns(); }
  int64_t panels() const { return divide_up(columns(), NNP_PANEL_WIDTH); }
  int64_t headrooms_before(int64_t group, int64_t column) const {
    return (group * panels() + column / NNP_PANEL_WIDTH) * (depth_ / NNP_TERM_MULTIPLE);
  }

  void choose_split(int threads) {
    const int64_t rows = lines_.trips() * line_.extent;
    const double weights = static_cast<double>(depth_ + 1) * columns() * groups_;
    const double ns = weights * (kIntegerMultiplyNs * rows + kIntegerWeightNs);
    // Each task reads all of the operand that is not cut, so cut the larger one. But rows that are
    // copied or quantised would be so by every task.
    const int64_t rounds = rows / kIntegerRowsToHideMemory / threads;
    const bool by_panels =
        columns() > rows && panels() >= threads && (rows_.in_place() || rounds == 0);
    row_split_ = Split(rows, ns / rows, by_panels ? 1 : threads);
    row_split_.tasks = std::min(row_split_.tasks, std::max<int64_t>(rounds, 1) * threads);
    column_split_ = ColumnSplit(columns(), panels(), ns, by_panels ? threads : 1,
                                rows_.in_place() ? INT64_MAX : threads);
  }

  void run_task(const Frame& frame, int64_t task, int thread) const {
    const int64_t part = task % column_split_.tasks();
    const int64_t first_column = column_split_.begin(part);
    const int64_t end_column = column_split_.end(part);
    int64_t row = row_split_.begin(task / column_split_.tasks());
    const int64_t end = row_split_.end(task / column_split_.tasks());
    lines_.for_each(row / line_.extent, divide_up(end, line_.extent), [&](Lines::Offsets line) {
      const int64_t line_start = row - row % line_.extent;
      const int64_t stop = std::min(end, line_start + line_.extent);
      while (row < stop) {
        // Blocks of like size, lest a last one of a few rows read all the weights for little work.
        const int64_t even = divide_up(stop - row, divide_up(stop - row, block_rows_));
        const int64_t rows = std::min(round_up(even, kIntegerRowMultiple), stop - row);
        const auto at = [&](Operand operand) {
          return line[operand] + (row - line_start) * line_.stride[operand];
        };
        run_block(frame, {row, rows, at(kX), line_.stride[kX]},
                  {at(kResidual), line_.stride[kResidual], at(kY), line_.stride[kY]}, first_column,
                  end_column, frame.scratch(thread));
        row += rows;
      }
    });
  }

  void run_block(const Frame& frame, const IntegerRows::Block& rows,
                 const LayerOutput::Place& place, int64_t first_column, int64_t end_column,
                 std::byte* scratch) const {
    const nnp_integer_kernels& kernels = *frame.kernels->integer;
    auto* row_scales = reinterpret_cast<float*>(scratch);
    auto* row_terms = reinterpret_cast<int32_t*>(row_scales + block_rows_);
    auto* sums = reinterpret_cast<int32_t*>(scratch + sums_start_);
    const bool detours = output_.detours();
    if (detours && !codes_rows_) std::fill_n(row_scales, rows.rows, output_.x_scale(frame));

    nnp_integer_product product{.a_zero = output_.x_zero(frame), .headroom = headroom_};
    for (int64_t group = 0; group < groups_; ++group) {
      rows_.find(frame, rows, group, scratch + rows_start_, product, row_scales, row_terms);
      if (output_.has_weight_zeros()) sum_centred_rows(kernels, product, row_terms);
      const bool has_terms = codes_rows_ || output_.has_weight_zeros();
      for (int64_t column = first_column; column < end_column; column += product.columns) {
        product.columns = std::min(end_column - column, block_columns_);
        const IntegerOutput::Block block{place, rows.rows, group, column, product.columns};
        product.b =
            frame.at<int8_t>(weights_) + (group * nnp_padded_columns(columns()) + column) * depth_;
        if (headrooms_) {
          product.headrooms = frame.at<uint8_t>(headrooms_) + headrooms_before(group, column);
        }
        product.column_sums = output_.column_sums(frame, block);
        product.epilogue = output_.epilogue(frame, block, scratch + sums_start_);
        kernels.multiply(&product);
        if (!detours) continue;
        output_.finish(frame, block, {has_terms ? row_terms : nullptr, row_scales}, sums,
                       reinterpret_cast<float*>(sums + block_rows_ * block_columns_));
      }
    }
  }

  /// The sums of (x - x_zero), of which each weight's zero is a factor.
  void sum_centred_rows(const nnp_integer_kernels& kernels, const nnp_integer_product& product,
                        int32_t* sums) const {
    kernels.sum_rows(&product, sums);
    const uint32_t zeros = static_cast<uint32_t>(depth_) * product.a_zero;
    for (int64_t row = 0; row < product.rows; ++row) {
      sums[row] = static_cast<int32_t>(sums[row] - zeros);
    }
  }

  IntegerRows rows_;
  IntegerOutput output_;
  int64_t groups_;
  nnp_headroom headroom_;
  Address weights_;
  Address headrooms_;
  bool codes_rows_ = false;
  /// The terms of a sum, padded.
  int64_t depth_ = 0;
  int64_t flops_ = 0;

  /// Pixels that are evenly spaced in every operand make a line; `lines_` finds each.
  Lines lines_;
  Lines::Loop line_;
  int64_t block_rows_ = 0;
  int64_t block_columns_ = 0;
  /// A thread's scratch holds the rows' scales and terms, a detour's sums, and then the rows.
  int64_t sums_start_ = 0;
  int64_t rows_start_ = 0;
  Split row_split_;
  ColumnSplit column_split_;
};

}  // namespace

std::unique_ptr<Step> make_integer_product(const schema::IntegerLayer& operation) {
  return std::make_unique<IntegerProduct>(operation);
}

}  // namespace nnplay::player

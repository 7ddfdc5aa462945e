// The `copy` step: moves elements between any two strided layouts.
#include "kernels/copy.h"

#include "src/steps/contract.h"
#include "src/steps/elementwise/tiling.h"
#include "src/steps/loops.h"

namespace nnplay::player {
namespace {

/// Elements in a tile: enough to hide the call, and few enough to share among threads.
constexpr int64_t kCopyTileArea = 16384;
/// About the speed of L2.
constexpr double kNsPerByte = 0.03;

class CopyStep final : public Step {
 public:
  void bind(Binder& binder) override {
    x_ = binder.read(operands::kX);
    y_ = binder.write(operands::kY);
    size_ = size_of(y_.type);
    require(size_ != 0 && size_ == size_of(x_.type), "a copy's elements must have one size");
    arrange_axes(y_, {&x_, 1});
    tiling_ = Tiling(y_, kCopyTileArea, is_transposed(x_));
    matrices_ = {};
    const bool are_whole = tiling_.rows() == row_count(y_) && tiling_.columns() == column_count(y_);
    for (int axis = 0; are_whole && axis < y_.rank - 2; ++axis) {
      matrices_.push(y_.extent[axis], {x_.stride[axis] * size_, y_.stride[axis] * size_});
    }
    const auto bytes = static_cast<double>(tiling_.rows() * tiling_.columns() * size_);
    split_ = Split(tiling_.count(), bytes * kNsPerByte, binder.threads(),
                   bytes * Split::kWorstNsPerByte);
  }

  void run(const Frame& frame) override {
    const nnp_copy_block block = {.size = size_,
                                  .rows = tiling_.rows(),
                                  .columns = tiling_.columns(),
                                  .x_row_stride = row_stride(x_),
                                  .x_column_stride = column_stride(x_),
                                  .y_row_stride = row_stride(y_),
                                  .y_column_stride = column_stride(y_)};
    const auto copy = frame.kernels->copy->copy;
    if (tiling_.count() == 1) {
      copy(&block, frame.at(x_.address), frame.at(y_.address));
      return;
    }
    frame.parallel_for(split_.tasks, [&](int64_t task, int) {
      if (matrices_.depth > 0) {
        return matrices_.for_each(split_.begin(task), split_.end(task),
                                  [&, x = frame.at(x_.address), y = frame.at(y_.address)](
                                      const auto& at) { copy(&block, x + at[0], y + at[1]); });
      }
      nnp_copy_block part = block;
      tiling_.for_each(split_.begin(task), split_.end(task), [&](const Tile& tile) {
        part.rows = tile.rows;
        part.columns = tile.columns;
        copy(&part, tile.in(frame, x_, size_), tile.in(frame, y_, size_));
      });
    });
  }

  [[gnu::cold]] std::string describe() const override {
    if (is_transposed(x_)) return "transpose";
    if (column_stride(y_) != 1) return "strided";
    return column_stride(x_) == 1 ? "rows" : column_stride(x_) == 0 ? "fill" : "strided";
  }

 private:
  Tensor x_;
  Tensor y_;
  int64_t size_ = 0;
  Tiling tiling_;
  /// If each tile is a whole matrix, a quicker way to them. In bytes.
  Loops<2> matrices_;
  Split split_;
};

}  // namespace

template <>
Contract<schema::Copy> contract() {
  return {construct<CopyStep>, no_enums, bounded_by_memory};
}

}  // namespace nnplay::player

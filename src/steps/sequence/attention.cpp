// The Attention step. A task packs one head's keys and values, and takes its queries through both
// products a block at a time, so that the scores never leave the cache.
#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/map.h"
#include "kernels/product.h"
#include "kernels/sequence.h"
#include "schema/panels.h"
#include "src/steps/contract.h"
#include "src/steps/loops.h"
#include "src/steps/product/layer_output.h"
#include "src/steps/sequence/attention_factor.h"

namespace nnplay::player {
namespace {

/// Blocks are a multiple of the tallest tile of the product, where they can be.
constexpr int64_t kTileRows = 6;
/// One core's time for a multiply-add, and for the softmax of one score.
constexpr double kAttentionMultiplyNs = 0.025;
constexpr double kScoreNs = 0.4;

class AttentionStep final : public Step {
 public:
  explicit AttentionStep(const schema::Attention& operation)
      : scale_(operation.scale()),
        fill_(operation.fill()),
        causal_(operation.causal()),
        guard_(operation.guard()),
        rounds_(operation.rounds()) {}

  void bind(Binder& binder) override {
    const std::array<Tensor, kOperands> tensors = {binder.read(operands::attention::kQueries),
                                                   binder.read(operands::attention::kKeys),
                                                   binder.read(operands::attention::kValues),
                                                   binder.optional_read(operands::attention::kMask),
                                                   binder.optional_read(operands::attention::kKeep),
                                                   binder.write(operands::kY)};
    check_operands(tensors);
    flops_ = 0;
    if (tensors[kY].elements() == 0) return;

    const int last = tensors[kY].rank - 1;
    heads_ = {};
    for (int axis = 0; axis < last - 1; ++axis) {
      Heads::Offsets strides;
      for (int i = 0; i < kOperands; ++i) strides[i] = tensors[i].stride[axis];
      heads_.push(tensors[kY].extent[axis], strides);
    }
    for (int i = 0; i < kOperands; ++i) {
      addresses_[i] = tensors[i].address;
      row_strides_[i] = tensors[i].stride[last - 1];
    }
    const Tensor& k = tensors[kK];
    const Tensor& v = tensors[kV];
    queries_ = tensors[kY].extent[last - 1];
    keys_ = {k.extent[last], k.extent[last - 1], k.stride[last], k.stride[last - 1]};
    values_ = {v.extent[last - 1], v.extent[last], v.stride[last - 1], v.stride[last]};
    keys_.choose_packing(queries_);
    values_.choose_packing(queries_);
    if (rounds_) keys_.choose_words(binder, queries_);
    // Values that a query does not see must not set the scale of those that it does.
    if (rounds_ && !causal_ && !tensors[kMask] && !tensors[kKeep])
      values_.choose_words(binder, queries_);
    // Rows of weights are often nearly all one element, and would each have to be copied.
    keys_.choose_pairing(binder, queries_);
    first_position_ = key_count();
    if (causal_)
      first_position_ =
          std::clamp(binder.argument(operands::attention::kFirstPosition), -queries_, key_count());
    multiply_rows_ = binder.kernels().map->find(NNP_Mul, NNP_ElementF32, NNP_ElementF32);
    plan_blocks(binder);
  }

  void run(const Frame& frame) override {
    frame.parallel_for(split_.tasks, [&](int64_t task, int thread) {
      run_blocks(frame, split_.begin(task) * item_blocks_, split_.end(task) * item_blocks_, thread);
    });
  }

  std::string describe() const override {
    if (keys_.words != nullptr || values_.words != nullptr) return "packed, int16";
    return keys_.pairing != nullptr ? "packed, may pair" : keys_.packed ? "packed" : "in place";
  }
  int64_t flops() const override { return flops_; }

 private:
  enum Operand { kQ, kK, kV, kMask, kKeep, kY, kOperands };
  using Heads = Loops<kOperands>;

  static void check_operands(const std::array<Tensor, kOperands>& tensors) {
    const Tensor& y = tensors[kY];
    const int last = y.rank - 1;
    require(y.rank >= 2, "the result of an Attention must have two axes or more");
    const int64_t m = y.extent[last - 1];
    const int64_t n = tensors[kK].extent[last - 1];
    const int64_t d = tensors[kK].extent[last];
    const int64_t e = y.extent[last];
    const int64_t extents[kOperands][2] = {{m, d}, {n, d}, {n, e}, {m, n}, {m, n}, {m, e}};
    for (int i = 0; i < kOperands; ++i) {
      const Tensor& x = tensors[i];
      if (!x) continue;
      require(x.type == (i == kKeep ? ElementType::Bool : ElementType::F32) && x.rank == y.rank &&
                  same_extents(x, y, last - 1) && x.extent[last - 1] == extents[i][0] &&
                  x.extent[last] == extents[i][1],
              "the operands of an Attention must agree on their types and extents");
      require(i == kK || i == kV || x.contiguous(last),
              "the queries, masks and result of an Attention must have contiguous rows");
    }
  }

  int64_t key_count() const { return keys_.columns; }

  /// The blocks depend on the shape alone, since a causal one leaves out the keys beyond it.
  void plan_blocks(Binder& binder) {
    const int64_t heads = heads_.trips();
    const int64_t depths = checked_add(keys_.depth, values_.columns);
    flops_ = checked_mul(checked_mul(heads * queries_, key_count()), checked_mul(depths, 2));
    const int64_t even = divide_up(queries_, divide_up(queries_, kMostBlockQueries));
    block_rows_ = divide_up(even, kTileRows) * kTileRows;
    blocks_ = divide_up(queries_, block_rows_);

    // A head that two tasks share is packed twice.
    item_blocks_ = heads % binder.threads() == 0 ? blocks_ : 1;
    const double head_ns =
        (kAttentionMultiplyNs * depths + kScoreNs) * key_count() * (queries_ + kFewestPackedRows);
    split_ = Split::among(binder.threads(), heads * blocks_ / item_blocks_,
                          head_ns / blocks_ * item_blocks_);

    // An odd number of cache lines, so that rows do not meet in one set of the cache.
    score_stride_ = (divide_up(key_count(), NNP_PANEL_WIDTH) | 1) * NNP_PANEL_WIDTH;
    const int64_t scores = checked_mul(score_stride_, std::min(block_rows_, queries_));
    binder.need_scratch(checked_mul(
        checked_add(checked_add(keys_.scratch(), values_.scratch()), scores), sizeof(float)));
  }

  /// Blocks are numbered head by head.
  void run_blocks(const Frame& frame, int64_t block, int64_t end, int thread) const {
    float* const scratch = frame.scratch<float>(thread);
    const auto stops = [&] { return flops_ >= kFewFlops && frame.stops(thread); };
    HeldFactor keys(*frame.kernels, keys_, scratch);
    HeldFactor values(*frame.kernels, values_, scratch + keys_.scratch());
    const StridedRows scores{scratch + keys_.scratch() + values_.scratch(), score_stride_};
    heads_.for_each(block / blocks_, divide_up(end, blocks_), [&](const Heads::Offsets& head) {
      if (stops()) return;
      keys.hold(frame.at<float>(addresses_[kK]) + head[kK]);
      values.hold(frame.at<float>(addresses_[kV]) + head[kV]);
      int64_t first = block % blocks_ * block_rows_;
      for (; first < queries_ && block < end && !stops(); first += block_rows_, ++block) {
        const int64_t rows = std::min(block_rows_, queries_ - first);
        const int64_t seen = std::min(
            divide_up(visible(first + rows - 1), NNP_PANEL_WIDTH) * NNP_PANEL_WIDTH, key_count());
        const StridedRows y{row_of<float>(frame, head, kY, first), row_strides_[kY]};
        keys.multiply({row_of<float>(frame, head, kQ, first), row_strides_[kQ]}, scores, rows,
                      keys_.depth, seen);
        std::array<float, kMostBlockQueries> factors;
        for (int64_t row = 0; row < rows; ++row) {
          factors[row] = weigh(frame, head, first + row, scores.first + row * scores.stride, seen);
        }
        values.multiply(scores, y, rows, seen, values_.columns);
        if (!is_finite(frame, y, rows))
          sum_with_care(values, scores, y, first, rows, factors.data());
        scale_rows(y, rows, factors.data());
      }
    });
  }

  template <class T>
  T* row_of(const Frame& frame, const Heads::Offsets& head, Operand operand, int64_t query) const {
    return frame.at<T>(addresses_[operand]) + head[operand] + query * row_strides_[operand];
  }

  int64_t visible(int64_t query) const {
    return std::clamp<int64_t>(first_position_ + query + 1, 0, key_count());
  }

  /// Turns a query's `seen` scores into weights, and returns the factor that normalises them.
  float weigh(const Frame& frame, const Heads::Offsets& head, int64_t query, float* scores,
              int64_t seen) const {
    const nnp_scores row{.values = scores,
                         .length = visible(query),
                         .scale = scale_,
                         .mask = row_of<float>(frame, head, kMask, query),
                         .keep = row_of<uint8_t>(frame, head, kKeep, query),
                         .fill = fill_};
    const nnp_weighing weighing = frame.kernels->sequence->weigh(&row);
    const bool masked = weighing.largest == -std::numeric_limits<float>::infinity();
    const bool guarded = guard_ == schema::RowGuard::All
                             ? !std::isfinite(weighing.largest)
                             : guard_ == schema::RowGuard::Masked && masked;
    std::fill(scores + (guarded ? 0 : row.length), scores + seen, 0.0F);
    return guarded || key_count() == 0 ? 0 : 1 / weighing.total;
  }

  bool is_finite(const Frame& frame, StridedRows y, int64_t rows) const {
    for (int64_t row = 0; row < rows; ++row) {
      const float* sums = y.first + row * y.stride;
      if (!std::isfinite(frame.kernels->product->magnitude(sums, nullptr, values_.columns))) {
        return false;
      }
    }
    return true;
  }

  /// For a block whose sums are not all finite. Weights that are not yet normalised can make huge
  /// values overflow. And a causal block's queries give the later ones' keys weights of zero, which
  /// make NaN of a value that is not finite. So each row is normalised and summed on its own.
  void sum_with_care(const HeldFactor& values, StridedRows scores, StridedRows y, int64_t first,
                     int64_t rows, float* factors) const {
    for (int64_t row = 0; row < rows; ++row) {
      float* weights = scores.first + row * scores.stride;
      const int64_t count = visible(first + row);
      for (int64_t key = 0; key < count; ++key) weights[key] *= factors[row];
      factors[row] = 1;
      values.multiply({weights, 0}, {y.first + row * y.stride, 0}, 1, count, values_.columns);
    }
  }

  /// The result has fewer columns than the weights as a rule, so it is what gets normalised.
  void scale_rows(StridedRows y, int64_t rows, float* factors) const {
    const nnp_map_operand result{y.first, y.stride, 1};
    const nnp_map_block block{.function = NNP_Mul,
                              .lane = NNP_ElementF32,
                              .result_type = NNP_ElementF32,
                              .rows = rows,
                              .columns = values_.columns,
                              .result = result,
                              .operand = {result, {factors, 1, 0}, result}};
    multiply_rows_(&block);
  }

  float scale_;
  float fill_;
  bool causal_;
  schema::RowGuard guard_;
  bool rounds_;

  std::array<Address, kOperands> addresses_;
  Heads::Offsets row_strides_{};
  Heads heads_;
  Factor keys_;
  Factor values_;
  int64_t queries_ = 0;
  /// Past the last key unless the attention is causal.
  int64_t first_position_ = 0;
  int64_t block_rows_ = 0;
  /// In a head, and in an item of `split_`.
  int64_t blocks_ = 0;
  int64_t item_blocks_ = 0;
  int64_t score_stride_ = 0;
  int64_t flops_ = 0;
  nnp_map_kernel multiply_rows_ = nullptr;
  Split split_;
};

void check_enums(const schema::Attention& operation, const Vocabulary& vocabulary) {
  vocabulary.check(operation.guard(), "row guard");
}

}  // namespace

template <>
Contract<schema::Attention> contract() {
  return {construct<AttentionStep>, check_enums, bounded_by_memory};
}

}  // namespace nnplay::player

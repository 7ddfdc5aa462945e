// The Attention step. A task packs one head's keys and values, and takes its queries through both
// products a block at a time, so that the scores never leave the cache. A few queries are left to
// decoding.h.
#include <algorithm>
#include <cmath>

#include "src/steps/contract.h"
#include "src/steps/product/layer_output.h"
#include "src/steps/sequence/attention_factor.h"
#include "src/steps/sequence/decoding.h"
#include "src/steps/sequence/masked_keys.h"

namespace nnplay::player {
namespace {

/// Blocks are a multiple of the tallest tile of the product, where they can be.
constexpr int64_t kTileRows = 6;
/// One core's time for a multiply-add, and for the softmax of one score.
constexpr double kAttentionMultiplyNs = 0.025;
constexpr double kScoreNs = 0.4;
/// A weight is zero if its score is so far below the largest.
constexpr float kVanishingScore = 104;

class AttentionStep final : public Step {
 public:
  explicit AttentionStep(const schema::Attention& operation)
      : in_{operation.scale(), operation.fill(), operation.guard(), operation.halves()},
        causal_(operation.causal()),
        rounds_(operation.rounds()) {}

  void bind(Binder& binder) override {
    const std::array<Tensor, In::kCount> tensors = {
        binder.read(operands::attention::kQueries),
        binder.read(operands::attention::kKeys),
        binder.read(operands::attention::kValues),
        binder.optional_read(operands::attention::kMask),
        binder.optional_read(operands::attention::kKeep),
        binder.write(operands::kY)};
    check_operands(tensors);
    flops_ = 0;
    const auto& [q, k, v, mask, keep, y] = tensors;
    if (y.elements() == 0) return;

    const int last = y.rank - 1;
    in_.heads = {};
    for (int axis = 0; axis < last - 1; ++axis) {
      Head strides;
      for (int i = 0; i < In::kCount; ++i) strides[i] = tensors[i].stride[axis];
      in_.heads.push(y.extent[axis], strides);
    }
    for (int i = 0; i < In::kCount; ++i) {
      in_.addresses[i] = tensors[i].address;
      in_.row_strides[i] = tensors[i].stride[last - 1];
    }
    const int64_t queries = in_.queries = y.extent[last - 1];
    in_.first_position = in_.keys = k.extent[last - 1];
    in_.key_size = k.extent[last];
    in_.value_size = v.extent[last];
    if (causal_) {
      in_.first_position =
          std::clamp(binder.argument(operands::attention::kFirstPosition), -queries, in_.keys);
    }
    in_.multiply = binder.kernels().map->find(NNP_Mul, NNP_ElementF32, NNP_ElementF32);
    flops_ = checked_mul(checked_mul(in_.heads.trips() * queries, in_.keys),
                         checked_mul(checked_add(in_.key_size, in_.value_size), 2));
    decodes_ =
        queries < kFewestPackedRows && in_.keys > 0 && k.contiguous(last) && v.contiguous(last);
    if (decodes_) return decoding_.bind(binder);

    // The stride of an axis with one element may be anything.
    const auto along_rows = [&](const Tensor& x) {
      return x.contiguous(last) ? 1 : x.stride[last];
    };
    keys_ = {in_.key_size, in_.keys, along_rows(k), k.stride[last - 1], in_.halves};
    values_ = {in_.keys, in_.value_size, v.stride[last - 1], along_rows(v), in_.halves};
    keys_.choose_packing(queries);
    values_.choose_packing(queries);
    if (rounds_) keys_.choose_words(binder, queries);
    // Values that a query does not see must not set the scale of those that it does.
    if (rounds_ && !causal_ && !mask && !keep) values_.choose_words(binder, queries);
    // Rows of weights are often nearly all one element, and would each have to be copied.
    keys_.choose_pairing(binder, queries);
    plan_blocks(binder);
  }

  void run(const Frame& frame) override {
    if (decodes_) return decoding_.run(frame);
    frame.parallel_for(split_.tasks, [&](int64_t task, int thread) {
      run_blocks(frame, split_.begin(task) * item_blocks_, split_.end(task) * item_blocks_, thread);
    });
  }

  std::string describe() const override {
    if (decodes_ || !keys_.packed) return "in place";
    if (keys_.words != nullptr || values_.words != nullptr) return "packed, int16";
    return keys_.pairing != nullptr ? "packed, may pair" : "packed";
  }
  int64_t flops() const override { return flops_; }

 private:
  using In = AttentionOperands;
  using Head = In::Head;

  /// Some queries of one head, and what a task holds for them.
  struct Block {
    const Frame& frame;
    HeldFactor keys;
    HeldFactor values;
    StridedRows scores;
    Head head;
    int64_t first = 0;
    int64_t rows = 0;
    /// For each row, what normalises its weights.
    std::array<float, kMostBlockQueries> factors;
  };

  void check_operands(const std::array<Tensor, In::kCount>& tensors) const {
    const Tensor& y = tensors[In::kY];
    const int last = y.rank - 1;
    require(y.rank >= 2, "the result of an Attention must have two axes or more");
    const int64_t m = y.extent[last - 1];
    const int64_t n = tensors[In::kK].extent[last - 1];
    const int64_t d = tensors[In::kK].extent[last];
    const int64_t e = y.extent[last];
    const int64_t extents[In::kCount][2] = {{m, d}, {n, d}, {n, e}, {m, n}, {m, n}, {m, e}};
    for (int i = 0; i < In::kCount; ++i) {
      const Tensor& x = tensors[i];
      if (!x) continue;
      const bool is_cache = i == In::kK || i == In::kV;
      const ElementType type = i == In::kKeep           ? ElementType::Bool
                               : is_cache && in_.halves ? ElementType::F16
                                                        : ElementType::F32;
      require(x.type == type && x.rank == y.rank && same_extents(x, y, last - 1) &&
                  x.extent[last - 1] == extents[i][0] && x.extent[last] == extents[i][1],
              "the operands of an Attention must agree on their types and extents");
      require((is_cache && !in_.halves) || x.contiguous(last),
              "all but the float32 keys and values of an Attention must have contiguous rows");
    }
  }

  /// The blocks depend on the shape alone, since each leaves out the keys that it does not see.
  void plan_blocks(Binder& binder) {
    const int64_t heads = in_.heads.trips();
    const int64_t queries = in_.queries;
    const int64_t even = divide_up(queries, divide_up(queries, kMostBlockQueries));
    block_rows_ = divide_up(even, kTileRows) * kTileRows;
    blocks_ = divide_up(queries, block_rows_);

    // A head that two tasks share is packed twice.
    item_blocks_ = heads % binder.threads() == 0 ? blocks_ : 1;
    const double head_ns = (kAttentionMultiplyNs * (in_.key_size + in_.value_size) + kScoreNs) *
                           in_.keys * (queries + kFewestPackedRows);
    split_ = Split::among(binder.threads(), heads * blocks_ / item_blocks_,
                          head_ns / blocks_ * item_blocks_);

    // An odd number of cache lines, so that rows do not meet in one set of the cache.
    score_stride_ = (divide_up(in_.keys, NNP_PANEL_WIDTH) | 1) * NNP_PANEL_WIDTH;
    const int64_t scores = checked_mul(score_stride_, std::min(block_rows_, queries));
    binder.need_scratch(checked_mul(
        checked_add(checked_add(keys_.scratch(), values_.scratch()), scores), sizeof(float)));
  }

  /// Blocks are numbered head by head.
  void run_blocks(const Frame& frame, int64_t number, int64_t end, int thread) const {
    float* const scratch = frame.scratch<float>(thread);
    const auto stops = [&] { return flops_ >= kFewFlops && frame.stops(thread); };
    Block block{frame,
                {*frame.kernels, keys_, scratch},
                {*frame.kernels, values_, scratch + keys_.scratch()},
                {scratch + keys_.scratch() + values_.scratch(), score_stride_}};
    in_.heads.for_each(number / blocks_, divide_up(end, blocks_), [&](const Head& head) {
      if (stops()) return;
      block.head = head;
      block.keys.hold(in_.cached_row(frame, head, In::kK, 0));
      block.values.hold(in_.cached_row(frame, head, In::kV, 0));
      block.first = number % blocks_ * block_rows_;
      for (; block.first < in_.queries && number < end && !stops();
           block.first += block_rows_, ++number) {
        block.rows = std::min(block_rows_, in_.queries - block.first);
        sum_values(block, weigh_keys(block));
      }
    });
  }

  StridedRows rows_of(const Block& block, In::Operand operand) const {
    return {in_.row_of<float>(block.frame, block.head, operand, block.first),
            in_.row_strides[operand]};
  }

  /// NaN if an element is.
  static float magnitude(const Block& block, StridedRows x, int64_t columns) {
    float largest = 0;
    for (int64_t row = 0; row < block.rows && !std::isnan(largest); ++row) {
      const float own =
          block.frame.kernels->product->magnitude(x.first + row * x.stride, nullptr, columns);
      if (!(own <= largest)) largest = own;
    }
    return largest;
  }

  /// Gives the block its weights, and returns the keys outside which they are all zero. Masked
  /// keys are left out if their numbers, and then each query's other scores, prove that.
  KeyRange weigh_keys(Block& block) const {
    const int64_t seen = std::min(
        divide_up(in_.visible(block.first + block.rows - 1), NNP_PANEL_WIDTH) * NNP_PANEL_WIDTH,
        in_.keys);
    const auto [range, ceiling] =
        find_unmasked_keys(in_, block.frame, block.head, block.first, block.rows, seen);
    if (range.count() < seen && std::isfinite(block.values.magnitude())) {
      // Twice the most that a product can be, scaled or not, allows for all rounding.
      const float most = 2 * std::max(std::abs(in_.scale), 1.0F) *
                         static_cast<float>(in_.key_size) * block.keys.magnitude() *
                         magnitude(block, rows_of(block, In::kQ), in_.key_size);
      const float enough =
          ceiling / 2 + most * std::min(std::abs(in_.scale), 1.0F) + kVanishingScore;
      if (std::isfinite(most) && weigh_range(block, range) >= enough) return range;
    }
    weigh_range(block, {0, seen});
    return {0, seen};
  }

  /// Returns the least of the queries' largest scores.
  float weigh_range(Block& block, KeyRange range) const {
    block.keys.multiply(rows_of(block, In::kQ), block.scores, block.rows, {0, in_.key_size}, range);
    float least = INFINITY;
    for (int64_t row = 0; row < block.rows; ++row) {
      float* scores = block.scores.first + row * block.scores.stride;
      const KeyRange own = visible_part(range, block.first + row);
      const nnp_weighing weighing =
          in_.weigh(block.frame, block.head, block.first + row, own, scores + own.first);
      const bool guarded = in_.is_guarded(weighing.largest);
      std::fill(scores + (guarded ? own.first : own.end), scores + range.end, 0.0F);
      block.factors[row] = guarded || in_.keys == 0 ? 0 : 1 / weighing.total;
      least = std::min(least, weighing.largest);
    }
    return least;
  }

  KeyRange visible_part(KeyRange range, int64_t query) const {
    return {range.first, std::clamp(in_.visible(query), range.first, range.end)};
  }

  /// The result has fewer columns than the weights as a rule, so it is what gets normalised.
  void sum_values(Block& block, KeyRange range) const {
    const StridedRows y = rows_of(block, In::kY);
    const KeyRange columns{0, in_.value_size};
    block.values.multiply(block.scores, y, block.rows, range, columns);
    if (std::isfinite(magnitude(block, y, in_.value_size))) {
      return in_.scale_rows(y, block.rows, in_.value_size, block.factors.data());
    }
    // Weights that are not yet normalised can make huge values overflow. And a causal block's
    // queries give the later ones' keys weights of zero, which make NaN of a value that is not
    // finite. So each row is normalised and summed on its own.
    for (int64_t row = 0; row < block.rows; ++row) {
      float* weights = block.scores.first + row * block.scores.stride;
      const KeyRange own = visible_part(range, block.first + row);
      in_.scale_rows({weights + own.first, 0}, 1, own.count(), &block.factors[row]);
      block.values.multiply({weights, 0}, {y.first + row * y.stride, 0}, 1, own, columns);
    }
  }

  AttentionOperands in_;
  bool causal_;
  bool rounds_;

  bool decodes_ = false;
  Decoding decoding_{in_};
  Factor keys_;
  Factor values_;
  int64_t block_rows_ = 0;
  /// In a head, and in an item of `split_`.
  int64_t blocks_ = 0;
  int64_t item_blocks_ = 0;
  int64_t score_stride_ = 0;
  int64_t flops_ = 0;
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

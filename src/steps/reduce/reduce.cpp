// The Reduce step.
//
// The axes are sorted into those that are kept and those that are reduced, each in memory order.
// A *tile* is some neighbouring results on the innermost kept axis, and a *block* is a stretch of
// the innermost reduced axis. A kernel reduces one block for one tile, and the blocks' results meet
// in 64-bit totals. Where there are too few tiles to share among threads, the blocks are dealt into
// *parts*, whose totals are merged in order. The shape alone fixes all three, and so the bits.
#include <bit>
#include <utility>

#include "kernels/copy.h"
#include "src/steps/combine.h"
#include "src/steps/contract.h"
#include "src/steps/loop_order.h"

namespace nnplay::player {
namespace {

using schema::ReduceOp;

/// A tile's totals stay in the first-level cache.
constexpr int64_t kWidestTile = NNP_MOST_SEARCHED;
/// Few enough for a float that adds them one by one to stay accurate.
constexpr int64_t kBlockAcross = 256;
/// About 5 us of values: the longest block along a row, and the least that is worth a tile or part.
constexpr int64_t kReduceGrain = 32768;
/// Rows up to this length are transposed, so that a vector has a value of each of several results.
constexpr int64_t kShortRow = 16;
/// Fewer columns fill no vector.
constexpr int64_t kFewestSearched = 8;
/// Tiles times parts: enough to keep the threads of a large machine busy.
constexpr int64_t kWantedItems = 32;
constexpr double kVectorNsPerElement = 0.1;
constexpr double kScalarNsPerElement = 1;
/// With zero strides, no memory bounds a tensor's size. This leaves room to round it up.
constexpr int64_t kMostElements = int64_t{1} << 62;

/// Result j takes x[j * spacing + i * stride] for each i below `length`.
struct Block {
  int64_t count;
  int64_t spacing;
  int64_t length;
  int64_t stride;
};

/// Reduces a block into the totals, which the `first` block starts.
template <class T, nnp_reduce_op kOp>
void accumulate(const Block& block, const void* from, bool first, void* into) {
  const T* x = static_cast<const T*>(from);
  auto* totals = static_cast<Total<T>*>(into);
  for (int64_t j = 0; j < block.count; ++j) {
    Total<T> total = first ? identity<kOp, T>() : totals[j];
    for (int64_t i = 0; i < block.length; ++i) {
      total = combine<kOp, Total<T>>(total, x[j * block.spacing + i * block.stride]);
    }
    totals[j] = total;
  }
}

/// Stores `count` totals over `divisor`. The mean of no integers is 0.
template <class T>
void store_totals(const void* from, int64_t count, int64_t divisor, void* to, int64_t stride) {
  const auto* totals = static_cast<const Total<T>*>(from);
  const bool divides = std::is_integral_v<T> ? divisor > 1 : divisor != 1;
  for (int64_t j = 0; j < count; ++j) {
    // Doubles divide several times faster than integers, and small ones exactly.
    const auto real = static_cast<double>(totals[j]);
    const bool is_small = std::is_floating_point_v<T> || std::abs(real) < 0x1p52;
    const Total<T> total = !divides   ? totals[j]
                           : is_small ? static_cast<Total<T>>(real / static_cast<double>(divisor))
                                      : totals[j] / static_cast<Total<T>>(divisor);
    static_cast<T*>(to)[j * stride] = static_cast<T>(total);
  }
}

/// The position of the first extreme or of the last, where NaN beats every number.
template <class T, nnp_reduce_op kOp>
int64_t find_extreme(const void* from, int64_t length, int64_t stride, bool last) {
  const T* x = static_cast<const T*>(from);
  const int64_t step = last ? -1 : 1;
  int64_t position = last ? length - 1 : 0;
  int64_t best = position;
  T extreme = identity<kOp, T>();
  for (int64_t i = 0; i < length; ++i, position += step) {
    const T value = x[position * stride];
    if (std::isnan(value)) return position;
    const bool wins = kOp == NNP_REDUCE_MAX ? value > extreme : value < extreme;
    best = wins ? position : best;
    extreme = wins ? value : extreme;
  }
  return std::max<int64_t>(best, 0);
}

/// The position of the first of a contiguous row that equals `*value`, or of the last.
template <class T>
int64_t find_equal(const void* from, int64_t length, const void* value, bool last) {
  const T* row = static_cast<const T*>(from);
  const T wanted = *static_cast<const T*>(value);
  const int64_t step = last ? -1 : 1;
  int64_t at = last ? length - 1 : 0;
  while (--length > 0 && row[at] != wanted && !std::isnan(row[at])) at += step;
  return at;
}

/// The scalar code for one element type and operation.
struct Arithmetic {
  decltype(&accumulate<float, NNP_REDUCE_SUM>) add_values;
  decltype(&accumulate<double, NNP_REDUCE_SUM>) add_totals;
  decltype(&store_totals<float>) store;
  decltype(&find_extreme<float, NNP_REDUCE_MAX>) find;
  decltype(&find_equal<float>) find_equal;
};

Arithmetic arithmetic_for(ElementType type, nnp_reduce_op op) {
  const auto of_bytes = [op]<class T>(T) {
    require(op == NNP_REDUCE_MAX || op == NNP_REDUCE_MIN, "bytes are reduced only to an extreme");
    const auto with = [](auto constant) {
      constexpr nnp_reduce_op kOp = decltype(constant)::value;
      return Arithmetic{accumulate<T, kOp>, accumulate<Total<T>, kOp>, store_totals<T>};
    };
    return op == NNP_REDUCE_MAX ? with(std::integral_constant<nnp_reduce_op, NNP_REDUCE_MAX>())
                                : with(std::integral_constant<nnp_reduce_op, NNP_REDUCE_MIN>());
  };
  if (type == ElementType::U8) return of_bytes(uint8_t{});
  if (type == ElementType::I8) return of_bytes(int8_t{});
  return for_arithmetic_type(type, [op]<class T>(T) {
    return for_reduce_op(op, [](auto constant) {
      constexpr nnp_reduce_op kOp = decltype(constant)::value;
      constexpr nnp_reduce_op kExtreme = kOp == NNP_REDUCE_MIN ? NNP_REDUCE_MIN : NNP_REDUCE_MAX;
      return Arithmetic{accumulate<T, kOp>, accumulate<Total<T>, kOp>, store_totals<T>,
                        find_extreme<T, kExtreme>, find_equal<T>};
    });
  });
}

nnp_reduce_op kernel_op_of(ReduceOp op) {
  switch (op) {
    case ReduceOp::Sum:
    case ReduceOp::Mean: return NNP_REDUCE_SUM;
    case ReduceOp::Product: return NNP_REDUCE_PRODUCT;
    case ReduceOp::Max:
    case ReduceOp::ArgMax:
    case ReduceOp::ArgMaxLast: return NNP_REDUCE_MAX;
    case ReduceOp::Min:
    case ReduceOp::ArgMin:
    case ReduceOp::ArgMinLast: return NNP_REDUCE_MIN;
  }
  reject_model("a reduction is of a known kind");
}

class ReduceStep final : public Step {
 public:
  explicit ReduceStep(const schema::Reduce& operation)
      : op_(operation.op()), kernel_op_(kernel_op_of(op_)), axes_(operation.axes()) {}

  void bind(Binder& binder) override {
    const Tensor x = binder.read(operands::kX);
    const Tensor y = binder.write(operands::kY);
    check(x, y);
    arithmetic_ = arithmetic_for(x.type, kernel_op_);
    require(!finds() || arithmetic_.find != nullptr, "bytes are widened to be searched");
    x_ = x.address;
    y_ = y.address;
    x_size_ = size_of(x.type);
    y_size_ = size_of(y.type);
    elements_ = x.elements();
    if (y.elements() == 0) return;

    const int64_t length = elements_ / y.elements();
    divisor_ = op_ == ReduceOp::Mean ? length : 1;
    const Loops<2> kept = sort_axes(x, y);
    choose_kernel(x.type, *binder.kernels().reduce);
    if (transposes_) binder.need_scratch(kShortRow * kWidestTile * x_size_);
    cut(kept, length, binder);
  }

  void run(const Frame& frame) override {
    frame.parallel_for(split_.tasks, [&](int64_t task, int thread) {
      int64_t item = split_.tasks == 1 ? 0 : split_.begin(task);
      const int64_t end = split_.tasks == 1 ? split_.items : split_.end(task);
      items_.for_each(
          item, end, [&](const Item& at) { run_item({frame, frame.scratch(thread)}, at, item++); });
    });
    if (parts_.tasks > 1) merge_parts(frame);
  }

  [[gnu::cold]] std::string describe() const override {
    const char* walk = !has_kernel_ ? "" : along_ ? " along rows" : " across columns";
    return std::string(schema::EnumNameReduceOp(op_)) + walk;
  }

  int64_t flops() const override { return elements_; }

 private:
  /// One part of one tile.
  using Item = Loops<4>::Offsets;
  enum { kX, kY, kColumn, kPart };

  struct Thread {
    const Frame& frame;
    std::byte* scratch;
  };

  bool finds() const { return op_ >= ReduceOp::ArgMax; }
  bool reduces(int axis) const { return (axes_ >> axis & 1) != 0; }

  void check(const Tensor& x, const Tensor& y) const {
    require(x.rank == y.rank && axes_ >> x.rank == 0,
            "a reduction keeps the rank, and has its axes");
    require(y.type == (finds() ? ElementType::I64 : x.type),
            "a reduction writes the type that it reads, or int64 positions");
    require(!finds() || std::has_single_bit(axes_), "a search for an extreme takes one axis");
    require(x.elements() <= kMostElements && y.elements() <= kMostElements,
            "sizes must fit in 64 bits");
    for (int axis = 0; axis < x.rank; ++axis) {
      require(y.extent[axis] == (reduces(axis) ? 1 : x.extent[axis]),
              "a reduction leaves extent 1 on its axes, and the others as they are");
    }
  }

  /// Sets the reduced loops and the columns, and returns the other kept loops.
  Loops<2> sort_axes(const Tensor& x, const Tensor& y) {
    Loops<2> kept;
    Loops<1> reduced;
    for (int axis = 0; axis < x.rank; ++axis) {
      int64_t stride = x.stride[axis];
      if (!reduces(axis)) {
        kept.push(x.extent[axis], {stride, y.stride[axis]});
      } else if (elements_ > 0) {
        if (stride < 0 && !finds()) {  // the order is free, and the kernels walk forwards
          x_.offset += (x.extent[axis] - 1) * stride * x_size_;
          stride = -stride;
        }
        reduced.push(x.extent[axis], {stride});
      }
    }
    if (elements_ == 0) reduced.push(0, {0});
    kept = in_memory_order(kept);
    columns_ = kept.pop();
    reduced_ = in_memory_order(reduced);
    inner_ = reduced_.pop();
    return kept;
  }

  void choose_kernel(ElementType type, const nnp_reduce_kernels& kernels) {
    are_floats_ = type == ElementType::F32;
    typed_ = {};
    // The mean of int32 needs wider sums.
    if (kernels.find_typed != nullptr && (op_ != ReduceOp::Mean || type != ElementType::I32)) {
      typed_ = kernels.find_typed(kernel_op_, static_cast<nnp_element>(type));
    }
    const bool has_across = finds() ? typed_.find_across != nullptr && inner_.extent <= INT32_MAX &&
                                          columns_.extent >= kFewestSearched
                                    : are_floats_ || typed_.across != nullptr;
    along_ = inner_.stride[0] == 1;
    transposes_ = along_ && has_across && x_size_ <= sizeof(float) && inner_.extent <= kShortRow &&
                  columns_.extent >= kShortRow;
    has_kernel_ =
        elements_ > 0 && (along_ ? are_floats_ || transposes_ ||
                                       (typed_.along != nullptr && inner_.extent > kShortRow)
                                 : has_across && columns_.stride[kX] == 1);
  }

  /// Cuts the work, `length` values for each result, into blocks, tiles and parts.
  void cut(const Loops<2>& kept, int64_t length, Binder& binder) {
    block_ = finds() ? kMostElements : along_ ? kReduceGrain : kBlockAcross;
    blocks_ = {};
    for (int level = 0; level < reduced_.depth; ++level) {
      blocks_.push(reduced_.loop[level].extent, {reduced_.loop[level].stride[0], 0});
    }
    if (inner_.extent > block_) {
      blocks_.push(divide_up(inner_.extent, block_), {block_ * inner_.stride[0], block_});
    }

    // Long rows make tiles of few results, unless they are pieced together from short, interleaved
    // ones.
    const int64_t width = along_ ? kReduceGrain / inner_.extent : kWidestTile;
    width_ = std::clamp<int64_t>(width, 1, std::min(columns_.extent, kWidestTile));
    items_ = {};
    for (int level = 0; level < kept.depth; ++level) {
      const auto& [extent, stride] = kept.loop[level];
      items_.push(extent, {stride[kX], stride[kY], 0, 0});
    }
    items_.push(divide_up(columns_.extent, width_),
                {width_ * columns_.stride[kX], width_ * columns_.stride[kY], width_, 0});

    const int64_t tile_elements = width_ * length;
    parts_ = {};
    parts_.items = blocks_.trips();
    parts_.tasks = std::clamp<int64_t>(
        std::min(kWantedItems / items_.trips(), tile_elements / kReduceGrain), 1, parts_.items);
    items_.push(parts_.tasks, {0, 0, 0, 1});
    if (parts_.tasks > 1) binder.need_shared_scratch(items_.trips() * width_ * sizeof(double));

    direct_ = has_kernel_ && !finds() && (are_floats_ || divisor_ == 1) && parts_.items == 1 &&
              (columns_.stride[kY] == 1 || width_ == 1);
    const double ns = has_kernel_ ? kVectorNsPerElement : kScalarNsPerElement;
    const int64_t item_elements = tile_elements / parts_.tasks;
    split_ = Split(items_.trips(), ns * static_cast<double>(item_elements), binder.threads());
  }

  int64_t count_at(const Item& at) const { return std::min(width_, columns_.extent - at[kColumn]); }

  void run_item(const Thread& thread, const Item& at, int64_t item) const {
    const Frame& frame = thread.frame;
    const std::byte* x = frame.at(x_) + at[kX] * x_size_;
    std::byte* y = frame.at(y_) + at[kY] * y_size_;
    const int64_t count = count_at(at);
    if (direct_) {
      run_kernel(thread, x, count, inner_.extent, divisor_, y);
      settle_means(frame, at);
    } else if (finds()) {
      find_extremes(thread, x, count, reinterpret_cast<int64_t*>(y));
    } else if (parts_.tasks > 1) {
      reduce_blocks(thread, x, count, parts_.begin(at[kPart]), parts_.end(at[kPart]),
                    totals_of(frame, item));
    } else {
      alignas(double) std::byte totals[kWidestTile * sizeof(double)];
      reduce_blocks(thread, x, count, 0, parts_.items, totals);
      arithmetic_.store(totals, count, divisor_, y, columns_.stride[kY]);
      settle_means(frame, at);
    }
  }

  /// For a kernel. Short rows are first transposed into the scratch, where `x` then points.
  nnp_reduction reduction_of(const Thread& thread, const std::byte*& x, int64_t count,
                             int64_t length) const {
    nnp_reduction reduction = {.op = kernel_op_,
                               .count = count,
                               .length = length,
                               .stride = along_ ? columns_.stride[kX] : inner_.stride[0]};
    if (!transposes_) return reduction;
    const nnp_copy_block block{x_size_, length, count, 1, reduction.stride, kWidestTile, 1};
    thread.frame.kernels->copy->copy(&block, std::exchange(x, thread.scratch), thread.scratch);
    reduction.stride = kWidestTile;
    return reduction;
  }

  void run_kernel(const Thread& thread, const std::byte* x, int64_t count, int64_t length,
                  int64_t divisor, void* y) const {
    nnp_reduction reduction = reduction_of(thread, x, count, length);
    const bool along = along_ && !transposes_;
    if (!are_floats_) return (along ? typed_.along : typed_.across)(&reduction, x, y);
    const nnp_reduce_kernels& kernels = *thread.frame.kernels->reduce;
    reduction.divisor = static_cast<float>(divisor);
    (along ? kernels.along : kernels.across)(&reduction, reinterpret_cast<const float*>(x),
                                             static_cast<float*>(y));
  }

  void reduce_blocks(const Thread& thread, const std::byte* x, int64_t count, int64_t begin,
                     int64_t end, std::byte* totals) const {
    bool first = true;
    blocks_.for_each(begin, end, [&](const Loops<2>::Offsets& at) {
      const std::byte* values = x + at[0] * x_size_;
      const int64_t length = std::min(block_, inner_.extent - at[1]);
      if (has_kernel_) {
        alignas(double) std::byte reduced[kWidestTile * sizeof(double)];
        run_kernel(thread, values, count, length, 1, reduced);
        arithmetic_.add_values({count, 1, 1, 0}, reduced, first, totals);
      } else {
        const Block block = {count, columns_.stride[kX], length, inner_.stride[0]};
        arithmetic_.add_values(block, values, first, totals);
      }
      first = false;
    });
  }

  /// Makes the mean of equal floats that very value, so that subtracting it leaves zeros. Without a
  /// kernel the totals are doubles, in which it is exact already.
  void settle_means(const Frame& frame, const Item& at) const {
    if (op_ != ReduceOp::Mean || !has_kernel_ || !are_floats_) return;
    const float* x = frame.at<float>(x_) + at[kX];
    float* y = frame.at<float>(y_) + at[kY];
    const auto [x_step, y_step] = columns_.stride;
    for (int64_t left = count_at(at); left > 0; --left, x += x_step, y += y_step) {
      if (nnp_may_have_drifted(*y, *x) != 0 && is_constant(x)) *y = *x;
    }
  }

  /// Whether all the values of the result that starts at `x` are equal.
  bool is_constant(const float* x) const {
    bool equal = true;
    blocks_.for_each(0, parts_.items, [&](const Loops<2>::Offsets& at) {
      const int64_t length = std::min(block_, inner_.extent - at[1]);
      for (int64_t i = 0; equal && i < length; ++i) equal = x[at[0] + i * inner_.stride[0]] == *x;
    });
    return equal;
  }

  std::byte* totals_of(const Frame& frame, int64_t item) const {
    return frame.shared_scratch + item * width_ * sizeof(double);
  }

  void merge_parts(const Frame& frame) const {
    for (int64_t item = 0; item < split_.items; item += parts_.tasks) {
      items_.for_each(item, item + 1, [&](const Item& at) {
        const Block others = {count_at(at), 1, parts_.tasks - 1, width_};
        std::byte* totals = totals_of(frame, item);
        arithmetic_.add_totals(others, totals_of(frame, item + 1), false, totals);
        arithmetic_.store(totals, others.count, divisor_, frame.at(y_) + at[kY] * y_size_,
                          columns_.stride[kY]);
        settle_means(frame, at);
      });
    }
  }

  void find_extremes(const Thread& thread, const std::byte* x, int64_t count, int64_t* y) const {
    const bool last = op_ >= ReduceOp::ArgMaxLast;
    const int64_t length = inner_.extent;
    if (has_kernel_ && (!along_ || transposes_)) {
      int32_t positions[kWidestTile];
      const nnp_reduction reduction = reduction_of(thread, x, count, length);
      typed_.find_across(&reduction, last, x, positions);
      for (int64_t j = 0; j < count; ++j) y[j * columns_.stride[kY]] = positions[j];
      return;
    }
    for (int64_t j = 0; j < count;
         ++j, x += columns_.stride[kX] * x_size_, y += columns_.stride[kY]) {
      if (!has_kernel_) {
        *y = arithmetic_.find(x, length, inner_.stride[0], last);
      } else if (are_floats_) {
        *y = thread.frame.kernels->reduce->find_extreme(kernel_op_, last,
                                                        reinterpret_cast<const float*>(x), length);
      } else {
        alignas(double) std::byte extreme[sizeof(double)];
        run_kernel(thread, x, 1, length, 1, extreme);
        *y = arithmetic_.find_equal(x, length, extreme, last);
      }
    }
  }

  ReduceOp op_;
  nnp_reduce_op kernel_op_;
  uint32_t axes_;

  Address x_;
  Address y_;
  int64_t x_size_ = 0;
  int64_t y_size_ = 0;
  int64_t elements_ = 0;
  int64_t divisor_ = 1;
  Arithmetic arithmetic_{};
  nnp_typed_reduction typed_{};
  bool are_floats_ = false;
  /// False if the set has none for the type, or neither innermost loop is contiguous.
  bool has_kernel_ = false;
  bool along_ = false;
  bool transposes_ = false;
  /// Whether one call of the kernel gives a tile's results, in place.
  bool direct_ = false;

  /// The innermost kept loop, and how many of its trips make a tile.
  Loops<2>::Loop columns_;
  int64_t width_ = 1;
  /// The innermost reduced loop, and how many of its trips make a block.
  Loops<1>::Loop inner_;
  int64_t block_ = 1;
  Loops<1> reduced_;
  /// Each block's offset in x, and its position in `inner_`.
  Loops<2> blocks_;
  Split parts_;
  Loops<4> items_;
  Split split_;
};

void check_enums(const schema::Reduce& operation, const Vocabulary& vocabulary) {
  vocabulary.check(operation.op(), "reduction");
}

}  // namespace

template <>
Contract<schema::Reduce> contract() {
  return {construct<ReduceStep>, check_enums, x_as_if_stored};
}

}  // namespace nnplay::player

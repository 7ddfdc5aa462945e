// The Recurrent step: for each time step, the state's product with packed weights, then the cell.
//
// Directions and sequences do not depend on each other, so a task takes some through all of time.
// If that leaves one task, the threads share out the columns of each time step's product instead.
#include <algorithm>
#include <cstring>
#include <initializer_list>

#include "kernels/product.h"
#include "kernels/sequence.h"
#include "src/steps/contract.h"
#include "src/steps/loops.h"
#include "src/steps/product/column_split.h"
#include "src/steps/product/layer_output.h"
#include "src/steps/product/packed_weights.h"

namespace nnplay::player {
namespace {

using schema::Cell;

static_assert(static_cast<int>(Cell::MAX) == NNP_CELL_COUPLED_LSTM &&
              static_cast<int>(schema::GateOp::MAX) == NNP_GATE_SOFTPLUS);

constexpr int kMostDirections = 2;
/// The sequences that go through time together: enough to share each weight well.
constexpr int64_t kBlockRows = int64_t{2} * NNP_PRODUCT_ROW_MULTIPLE;
/// One core's time for a multiply-add with few rows, and for a cell however small.
constexpr double kCellMultiplyNs = 0.04;
constexpr double kCellNs = 30;
/// A small part of L2.
constexpr int64_t kSliceWeights = int64_t{32} * 1024;

/// An operand whose first axis is the direction, and whose last is contiguous.
struct Operand {
  Address address;
  std::array<int64_t, 3> stride{};

  Operand() = default;
  Operand(const Tensor& tensor, std::initializer_list<int64_t> extents) {
    if (!tensor) return;
    require(tensor.type == ElementType::F32 && tensor.rank == std::ssize(extents) &&
                std::equal(extents.begin(), extents.end(), tensor.extent.begin()) &&
                tensor.contiguous(tensor.rank - 1),
            "the operands of a Recurrent must be float32 rows that agree on their extents");
    address = tensor.address;
    std::copy_n(tensor.stride.begin(), tensor.rank - 1, stride.begin());
  }

  explicit operator bool() const { return static_cast<bool>(address); }

  /// Null if the operand is absent.
  float* at(const Frame& frame, int64_t direction, int64_t i = 0, int64_t j = 0) const {
    return frame.at<float>(address) + direction * stride[0] + i * stride[1] + j * stride[2];
  }
};

/// Which time step a product belongs to, and whose scratch it has.
struct Turn {
  int direction;
  bool is_odd;
  int thread;
};

/// A packed matrix for each direction.
struct Matrices {
  PackedWeights packed;
  int64_t stride = 0;
  ColumnSplit shares;
  int64_t slice_columns = 0;

  void plan(int64_t rows, int64_t k, int64_t n, int threads) {
    constexpr int64_t kTileColumns = int64_t{8} * NNP_PANEL_WIDTH;
    slice_columns = divide_up(kSliceWeights, std::max<int64_t>(k, 1) * kTileColumns) * kTileColumns;
    shares = ColumnSplit(n, std::max<int64_t>(divide_up(n, NNP_PANEL_WIDTH), 1),
                         kCellMultiplyNs * rows * k * n, threads, threads);
  }

  /// Time steps take the slices forwards and backwards in turn, and so begin with those that are
  /// still in the cache.
  void multiply(const Frame& frame, nnp_product& whole, const Turn& turn) const {
    const int64_t offset = turn.direction * stride;
    if (shares.tasks() == 1 && whole.columns <= slice_columns) {
      return packed.multiply(frame, whole, {.offset = offset}, frame.scratch<float>(turn.thread));
    }
    frame.parallel_for(shares.tasks(), [&](int64_t task, int helper) {
      const int64_t end = shares.end(task);
      const int64_t slices = divide_up(end - shares.begin(task), slice_columns);
      for (int64_t i = 0; i < slices; ++i) {
        const int64_t first =
            shares.begin(task) + (turn.is_odd ? slices - 1 - i : i) * slice_columns;
        nnp_product slice = whole;
        slice.columns = std::min(slice_columns, end - first);
        slice.epilogue.y += first;
        if (slice.epilogue.bias != nullptr) slice.epilogue.bias += first;
        // Only the caller, which is thread 0, has helpers.
        packed.multiply(frame, slice, {.offset = offset, .column = first},
                        frame.scratch<float>(turn.thread + helper));
      }
    });
  }
};

nnp_gate_function checked_function(const schema::GateFunction& function) {
  require(function.op() <= schema::GateOp::MAX, "a gate's function must be a known one");
  return {static_cast<nnp_gate_op>(function.op()), function.alpha(), function.beta()};
}

class RecurrentStep final : public Step {
 public:
  [[gnu::cold]] explicit RecurrentStep(const schema::Recurrent& operation)
      : cell_(operation.cell()),
        direction_count_(operation.directions()->size()),
        weights_{PackedWeights(operation.packing())},
        reset_weights_{PackedWeights(operation.reset_packing())} {
    require(cell_ <= Cell::MAX, "a recurrent cell must be a known one");
    require(direction_count_ >= 1 && direction_count_ <= kMostDirections,
            "a Recurrent must have one direction or two");
    for (int i = 0; i < direction_count_; ++i) {
      const schema::Direction& direction = *operation.directions()->Get(i);
      directions_[i].backwards = direction.backwards();
      directions_[i].cell = {.kind = static_cast<nnp_cell_kind>(cell_),
                             .f = checked_function(direction.f()),
                             .g = checked_function(direction.g()),
                             .k = checked_function(direction.k()),
                             .clip = operation.clip()};
    }
  }

  [[gnu::cold]] void bind(Binder& binder) override {
    bind_operands(binder);
    for (int i = 0; i < direction_count_; ++i) {
      static constexpr float kSomePeepholes = 0;
      nnp_cell& cell = directions_[i].cell;
      cell.units = units_;
      cell.peepholes = peepholes_ ? &kSomePeepholes : nullptr;
      directions_[i].kernels = binder.kernels().sequence->find_cell(&cell);
    }
    const double sequence_ns = (kCellMultiplyNs * units_ * width_ + kCellNs) * times_;
    split_ = Split::among(binder.threads(), checked_mul(direction_count_, batch_), sequence_ns);
    // Each task reads all the weights at every time step, so there is no more than one a thread.
    split_.tasks = std::min<int64_t>(split_.tasks, binder.threads());
    const int64_t rows = std::min(batch_, kBlockRows);
    const int sharing_threads = split_.tasks == 1 ? binder.threads() : 1;
    weights_.plan(rows, units_, columns_, sharing_threads);
    if (resets_first()) reset_weights_.plan(rows, units_, units_, sharing_threads);
    widened_bytes_ =
        std::max(weights_.packed.scratch_bytes(), reset_weights_.packed.scratch_bytes());
    binder.need_scratch(checked_add(
        widened_bytes_, checked_mul(checked_add(width_, units_), rows * int64_t{sizeof(float)})));
  }

  void run(const Frame& frame) override {
    check_lengths(frame);
    frame.parallel_for(split_.tasks, [&](int64_t task, int thread) {
      const int64_t end = split_.end(task);
      for (int64_t item = split_.begin(task); item < end;) {
        const int direction = item < batch_ ? 0 : 1;
        const int64_t first = item - direction * batch_;
        const int64_t rows = std::min({kBlockRows, batch_ - first, end - item});
        start_states(frame, direction, first, rows);
        run_block(frame, direction, first, rows, thread);
        item += rows;
      }
    });
  }

  [[gnu::cold]] std::string describe() const override {
    return (has_c() ? "lstm" : cell_ == Cell::Simple ? "rnn" : "gru") + weights_.packed.describe();
  }
  int64_t flops() const override { return flops_; }

 private:
  struct Direction {
    bool backwards = false;
    nnp_cell cell{};
    nnp_cell_kernels kernels{};
  };

  bool has_c() const { return cell_ >= Cell::Lstm; }
  bool resets_first() const { return cell_ == Cell::GruResetFirst; }

  void bind_operands(const Binder& binder) {
    using namespace operands::recurrent;
    const Tensor x = binder.read(operands::kX);
    const Tensor h = binder.write(kH);
    const int64_t d = direction_count_;
    times_ = x.extent[1];
    batch_ = h.extent[1];
    units_ = h.extent[2];
    width_ = checked_mul(units_, has_c() ? 4 : cell_ == Cell::Simple ? 1 : 3);
    x_ = {x, {d, times_, batch_, width_}};
    h_ = {h, {d, batch_, units_}};
    c_ = {has_c() ? binder.write(kC) : Tensor{}, {d, batch_, units_}};
    y_ = {binder.optional_write(kEachH), {d, times_, batch_, units_}};
    flops_ = checked_mul(x.elements(), checked_mul(units_, 2));

    const auto bind_matrices = [&](Matrices& matrices, const Tensor& tensor, int64_t columns) {
      require(tensor.rank == 2 && tensor.extent[0] == d,
              "a Recurrent must have weights for each direction");
      matrices.packed.bind(binder, tensor, 1, units_, columns);
      matrices.packed.choose_kernel(binder, {.rows = batch_});
      matrices.stride = tensor.stride[0];
    };
    columns_ = resets_first() ? width_ - units_ : width_;
    bind_matrices(weights_, binder.read(kWeights), columns_);
    if (resets_first()) bind_matrices(reset_weights_, binder.read(kResetWeights), units_);
    const Tensor bias = binder.optional_read(kBias);
    if (bias) require_panels(bias, 1, 1, columns_);
    bias_ = {bias, {d, bias.extent[1]}};
    peepholes_ = {has_c() ? binder.optional_read(kPeepholes) : Tensor{}, {d, width_ - units_}};
    first_h_ = {binder.optional_read(kFirstH), {d, batch_, units_}};
    first_c_ = {binder.optional_read(kFirstC), {d, batch_, units_}};

    const Tensor lengths = binder.optional_read(kLengths);
    require(!lengths || (lengths.type == ElementType::I32 && lengths.rank == 1 &&
                         lengths.extent[0] == batch_ && lengths.contiguous(0)),
            "a Recurrent's lengths must be a contiguous int32 for each sequence");
    lengths_ = lengths.address;
  }

  int64_t length(const Frame& frame, int64_t sequence) const {
    return lengths_ ? frame.at<int32_t>(lengths_)[sequence] : times_;
  }

  void check_lengths(const Frame& frame) const {
    for (int64_t sequence = 0; lengths_ && sequence < batch_; ++sequence) {
      const int64_t given = length(frame, sequence);
      if (given < 0 || given > times_) {
        throw Error(NNP_INVALID_INPUT, "a sequence's length is " + std::to_string(given) +
                                           ", but must be from 0 to " + std::to_string(times_));
      }
    }
  }

  void start_states(const Frame& frame, int direction, int64_t first, int64_t rows) const {
    const size_t bytes = units_ * sizeof(float);
    const auto start = [&](const Operand& state, const Operand& given, int64_t sequence) {
      float* to = state.at(frame, direction, sequence);
      if (given && (!lengths_ || length(frame, sequence) > 0)) {
        std::memmove(to, given.at(frame, direction, sequence), bytes);
      } else {
        std::memset(to, 0, bytes);
      }
    };
    for (int64_t sequence = first; sequence < first + rows; ++sequence) {
      start(h_, first_h_, sequence);
      if (c_) start(c_, first_c_, sequence);
    }
  }

  /// Takes `rows` sequences through time. The scratch has room for widened weights, then the
  /// sequences' gates, then their reset states.
  void run_block(const Frame& frame, int index, int64_t first, int64_t rows, int thread) const {
    float* sums = frame.scratch<float>(thread) + widened_bytes_ / sizeof(float);
    const Direction& direction = directions_[index];
    nnp_cell cell = direction.cell;
    cell.peepholes = peepholes_.at(frame, index);

    std::array<float*, kBlockRows> states;
    std::array<float*, kBlockRows> reset_states;
    for (int64_t row = 0; row < rows; ++row) {
      states[row] = h_.at(frame, index, first + row);
      reset_states[row] = sums + rows * width_ + row * units_;
    }
    nnp_product product{
        .rows = rows,
        .columns = columns_,
        .runs = 1,
        .run_length = units_,
        .a = states.data(),
        .epilogue = {.bias = bias_.at(frame, index), .y = sums, .y_stride = width_}};
    nnp_product reset_product{.rows = rows,
                              .columns = units_,
                              .runs = 1,
                              .run_length = units_,
                              .a = reset_states.data(),
                              .epilogue = {.y = sums + columns_, .y_stride = width_}};

    // Small cells take far longer than their operations say.
    constexpr int64_t kManyTimes = 1 << 14;
    const int64_t asks_every = flops_ >= kFewFlops ? 1 : kManyTimes;
    for (int64_t step = 0; step < times_; ++step) {
      if (((step + 1) & (asks_every - 1)) == 0 && frame.stops(thread)) return;
      const int64_t time = direction.backwards ? times_ - 1 - step : step;
      const auto apply = [&](nnp_cell_kernel kernel, int64_t row, float* y) {
        const nnp_cell_state state{x_.at(frame, index, time, first + row), sums + row * width_,
                                   states[row], c_.at(frame, index, first + row), y};
        kernel(&cell, &state);
      };
      const Turn turn{index, step % 2 != 0, thread};
      weights_.multiply(frame, product, turn);
      if (resets_first()) {
        for (int64_t row = 0; row < rows; ++row) {
          apply(direction.kernels.reset, row, reset_states[row]);
        }
        reset_weights_.multiply(frame, reset_product, turn);
      }
      for (int64_t row = 0; row < rows; ++row) {
        float* y = y_ ? y_.at(frame, index, time, first + row) : states[row];
        if (time < length(frame, first + row)) {
          apply(direction.kernels.update, row, y);
        } else if (y_) {
          std::memset(y, 0, units_ * sizeof(float));
        }
      }
    }
  }

  Cell cell_;
  int64_t direction_count_;
  std::array<Direction, kMostDirections> directions_;

  Matrices weights_, reset_weights_;
  Operand x_, bias_, peepholes_, first_h_, first_c_;
  Operand h_, c_, y_;
  Address lengths_;
  int64_t times_ = 0;
  int64_t batch_ = 0;
  int64_t units_ = 0;
  /// The floats in all of a cell's gates, and in those that `weights_` gives.
  int64_t width_ = 0;
  int64_t columns_ = 0;
  int64_t widened_bytes_ = 0;
  int64_t flops_ = 0;
  /// Over the sequences of the first direction, then those of the second.
  Split split_;
};

void check_enums(const schema::Recurrent& operation, const Vocabulary& vocabulary) {
  vocabulary.check(operation.packing());
  vocabulary.check(operation.reset_packing());
  vocabulary.check(operation.cell(), "recurrent cell");
  // Many steps can share one list, so this stops at the length past which the step is refused.
  for (uint32_t i = 0; i < std::min<uint32_t>(operation.directions()->size(), kMostDirections);
       ++i) {
    const schema::Direction& direction = *operation.directions()->Get(i);
    for (const schema::GateFunction& function : {direction.f(), direction.g(), direction.k()}) {
      vocabulary.check(function.op(), "gate function");
    }
  }
}

}  // namespace

template <>
Contract<schema::Recurrent> contract() {
  return {construct<RecurrentStep>, check_enums, x_as_if_stored};
}

}  // namespace nnplay::player

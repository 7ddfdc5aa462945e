// The Prefix step: running sums and products. Totals have 64 bits, so a long sum does not drift.
#include "kernels/copy.h"
#include "src/steps/combine.h"
#include "src/steps/contract.h"
#include "src/steps/reduce/rows.h"

namespace nnplay::player {
namespace {

constexpr double kPrefixNsPerElement = 1;
/// Rows that are interleaved in memory advance together, so that each cache line is visited once.
constexpr int64_t kRowsAtOnce = 64;
/// With fewer, each total would wait for its own last store.
constexpr int64_t kFewestSideBySide = 6;

/// What every row has in common. Strides count elements.
struct Scan {
  int64_t length = 0;
  int64_t x_stride = 0;
  int64_t y_stride = 0;
  bool exclusive = false;
};

template <class T, nnp_reduce_op kOp>
void scan_rows(const Scan scan, const Rows::Batch batch, const std::byte* from, std::byte* to) {
  const T* x = reinterpret_cast<const T*>(from) + batch.x_offset;
  T* y = reinterpret_cast<T*>(to) + batch.y_offset;
  const auto advance = [&](Total<T>& total, int64_t row, int64_t i) {
    const Total<T> before = total;
    total = combine<kOp, Total<T>>(before, x[row * batch.x_stride + i * scan.x_stride]);
    y[row * batch.y_stride + i * scan.y_stride] = static_cast<T>(scan.exclusive ? before : total);
  };

  // A range of integers is the running sum of one.
  if (std::is_integral_v<T> && kOp == NNP_REDUCE_SUM && scan.x_stride == 0 && scan.y_stride == 1 &&
      batch.count == 1 && scan.length > 0) {
    const Total<T> step = *x;
    Total<T> total = scan.exclusive ? 0 : step;
    for (int64_t i = 0; i < scan.length; ++i, total = combine<kOp, Total<T>>(total, step))
      y[i] = static_cast<T>(total);
    return;
  }
  if (batch.count < kFewestSideBySide || std::abs(scan.x_stride) <= std::abs(batch.x_stride)) {
    for (int64_t row = 0; row < batch.count; ++row) {
      Total<T> total = identity<kOp, T>();
      for (int64_t i = 0; i < scan.length; ++i) advance(total, row, i);
    }
    return;
  }
  for (int64_t first = 0, count = 0; first < batch.count; first += count) {
    count = std::min(batch.count - first, kRowsAtOnce);
    Total<T> totals[kRowsAtOnce];
    std::fill_n(totals, count, identity<kOp, T>());
    for (int64_t i = 0; i < scan.length; ++i) {
      for (int64_t row = 0; row < count; ++row) advance(totals[row], first + row, i);
    }
  }
}

class PrefixStep final : public Step {
 public:
  explicit PrefixStep(const schema::Prefix& operation)
      : product_(operation.op() == schema::ReduceOp::Product),
        scan_{.exclusive = operation.exclusive()} {
    require(product_ || operation.op() == schema::ReduceOp::Sum, "a prefix is a sum or a product");
  }

  [[gnu::cold]] void bind(Binder& binder) override {
    const Tensor x = binder.read(operands::kX);
    const Tensor y = binder.write(operands::kY);
    rows_.bind(x, y, kPrefixNsPerElement, binder.threads());
    x_ = x.address;
    y_ = y.address;
    scan_.length = rows_.length();
    scan_.x_stride = x.stride[x.rank - 1];
    scan_.y_stride = y.stride[y.rank - 1];
    size_ = size_of(x.type);
    const auto find = binder.kernels().reduce->find_typed;
    across_ = find != nullptr ? find(product_ ? NNP_REDUCE_PRODUCT : NNP_REDUCE_SUM,
                                     static_cast<nnp_element>(x.type))
                                    .scan_across
                              : nullptr;
    scan_rows_ = for_arithmetic_type(x.type, [&]<class T>(T) {
      return product_ ? &scan_rows<T, NNP_REDUCE_PRODUCT> : &scan_rows<T, NNP_REDUCE_SUM>;
    });
  }

  void run(const Frame& frame) override {
    rows_.for_each(frame, [&](const Rows::Batch& batch) {
      if (across_ == nullptr || batch.count < kFewestSideBySide || batch.x_stride != 1 ||
          batch.y_stride != 1) {
        return scan_rows_(scan_, batch, frame.at(x_), frame.at(y_));
      }
      // Exclusive totals are the inclusive ones, a place further on.
      const int64_t shift = scan_.exclusive ? 1 : 0;
      if (scan_.exclusive) start_rows(frame, batch);
      for (int64_t first = 0; first < batch.count && shift < scan_.length;
           first += NNP_MOST_SCANNED) {
        const nnp_reduction columns{
            .count = std::min<int64_t>(batch.count - first, NNP_MOST_SCANNED),
            .length = scan_.length - shift,
            .stride = scan_.x_stride};
        across_(&columns, frame.at(x_) + (batch.x_offset + first) * size_,
                frame.at(y_) + (batch.y_offset + first + shift * scan_.y_stride) * size_,
                scan_.y_stride);
      }
    });
  }

  std::string describe() const override { return product_ ? "product" : "sum"; }
  int64_t flops() const override { return rows_.elements(); }

 private:
  /// Puts the total of nothing at the start of rows that lie side by side.
  void start_rows(const Frame& frame, const Rows::Batch& batch) const {
    alignas(double) std::byte nothing[sizeof(double)] = {};
    scan_rows_({.length = 1, .exclusive = true}, {.count = 1}, nothing, nothing);
    const nnp_copy_block fill{
        .size = size_, .rows = 1, .columns = batch.count, .y_column_stride = 1};
    frame.kernels->copy->copy(&fill, nothing, frame.at(y_) + batch.y_offset * size_);
  }

  bool product_;
  Scan scan_;
  Address x_;
  Address y_;
  int64_t size_ = 0;
  Rows rows_;
  /// For rows that lie side by side. It gives the same bits, and may be null.
  decltype(nnp_typed_reduction::scan_across) across_ = nullptr;
  void (*scan_rows_)(Scan, Rows::Batch, const std::byte*, std::byte*) = nullptr;
};

void check_enums(const schema::Prefix& operation, const Vocabulary& vocabulary) {
  vocabulary.check(operation.op(), "reduction");
}

}  // namespace

template <>
Contract<schema::Prefix> contract() {
  return {construct<PrefixStep>, check_enums, bounded_by_memory};
}

}  // namespace nnplay::player

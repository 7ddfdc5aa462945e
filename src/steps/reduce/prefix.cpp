// The Prefix step: running sums and products. Totals have 64 bits, so a long sum does not drift.
#include "src/steps/combine.h"
#include "src/steps/contract.h"
#include "src/steps/reduce/rows.h"

namespace nnplay::player {
namespace {

constexpr double kPrefixNsPerElement = 1;
/// Rows that are interleaved in memory advance together, so that each cache line is visited once.
constexpr int64_t kRowsAtOnce = 64;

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

  if (batch.count == 1 || std::abs(scan.x_stride) <= std::abs(batch.x_stride)) {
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

  void bind(Binder& binder) override {
    const Tensor x = binder.read(operands::kX);
    const Tensor y = binder.write(operands::kY);
    rows_.bind(x, y, kPrefixNsPerElement, binder.threads());
    x_ = x.address;
    y_ = y.address;
    scan_.length = rows_.length();
    scan_.x_stride = x.stride[x.rank - 1];
    scan_.y_stride = y.stride[y.rank - 1];
    scan_rows_ = for_arithmetic_type(x.type, [&]<class T>(T) {
      return product_ ? &scan_rows<T, NNP_REDUCE_PRODUCT> : &scan_rows<T, NNP_REDUCE_SUM>;
    });
  }

  void run(const Frame& frame) override {
    rows_.for_each(frame, [&](const Rows::Batch& batch) {
      scan_rows_(scan_, batch, frame.at(x_), frame.at(y_));
    });
  }

  std::string describe() const override { return product_ ? "product" : "sum"; }
  int64_t flops() const override { return rows_.elements(); }

 private:
  bool product_;
  Scan scan_;
  Address x_;
  Address y_;
  Rows rows_;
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

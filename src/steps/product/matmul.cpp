// The MatMul step: on the product driver if b is packed, and otherwise on the matrices as they lie.
#include <algorithm>

#include "src/steps/contract.h"
#include "src/steps/loops.h"
#include "src/steps/product/layer_output.h"
#include "src/steps/product/product.h"

namespace nnplay::player {
namespace {

/// Checks what both layouts ask of a [..., m, k], b [..., `b_axes` more] and y [..., m, n].
void require_batches(const Tensor& a, const Tensor& b, int b_axes, const Tensor& y) {
  const int batch_axes = y.rank - 2;
  require(batch_axes >= 0 && a.rank == y.rank && b.rank == batch_axes + b_axes &&
              same_extents(a, y, batch_axes + 1) && same_extents(b, y, batch_axes),
          "the operands of a MatMul must agree on the batch and the rows");
  require(a.type == y.type, "the operands of a MatMul must have one type");
}

class PackedMatMul final : public Step {
 public:
  explicit PackedMatMul(const schema::MatMul& operation)
      : output_(operation.activation()),
        product_(operation.packing(), output_),
        weight_level_(operation.weight_level()) {}

  void bind(Binder& binder) override {
    output_.bind(binder, 1);
    const Tensor a = binder.read(operands::kX);
    const Tensor b = binder.read(operands::layer::kWeights);
    require_batches(a, b, 1, output_.y());
    require(a.contiguous(a.rank - 1), "the rows of a packed MatMul must be contiguous");
    const int64_t k = a.extent[a.rank - 1];
    product_.bind(binder, {.a = a, .b = b, .run_length = k, .weight_level = weight_level_});
  }

  void run(const Frame& frame) override { product_.run(frame); }
  [[gnu::cold]] std::string describe() const override {
    return "packed" + product_.weights().describe();
  }
  int64_t flops() const override { return product_.flops(); }

 private:
  LayerOutput output_;
  Product<LayerOutput> product_;
  float weight_level_;
};

class PlainMatMul final : public Step {
 public:
  void bind(Binder& binder) override {
    const Tensor a = binder.read(operands::kX);
    const Tensor b = binder.read(operands::layer::kWeights);
    const Tensor y = binder.write(operands::kY);
    require_batches(a, b, 2, y);
    require(b.type == y.type, "the operands of a MatMul must have one type");
    const int last = y.rank - 1;
    k_ = a.extent[last];
    n_ = y.extent[last];
    require(b.extent[last - 1] == k_ && b.extent[last] == n_, "b of a MatMul must be k x n");
    require(!binder.optional_read(operands::layer::kBias) &&
                !binder.optional_read(operands::layer::kResidual),
            "a plain MatMul takes no bias or residual");
    run_rows_ = choose_type(y.type);
    flops_ = checked_mul(y.elements(), checked_mul(k_, 2));
    if (y.elements() == 0) return;

    a_ = a.address;
    b_ = b.address;
    y_ = y.address;
    a_k_stride_ = a.stride[last];
    b_k_stride_ = b.stride[last - 1];
    b_n_stride_ = b.stride[last];
    y_n_stride_ = y.stride[last];
    size_ = size_of(y.type);
    matrix_ = {.rows = y.extent[last - 1],
               .columns = n_,
               .depth = k_,
               .a_stride = a.stride[last - 1],
               .b_row_stride = b_k_stride_,
               .b_column_stride = b_n_stride_,
               .y_stride = y.stride[last - 1]};
    const auto find = binder.kernels().product->find_plain;
    kernel_ = find != nullptr && a.contiguous(last) && y.contiguous(last)
                  ? find(&matrix_, static_cast<nnp_element>(y.type))
                  : nullptr;
    if (kernel_ != nullptr) return cut_into_pieces(a, b, y, binder.threads());
    rows_ = {};
    for (int axis = 0; axis < last; ++axis) {
      rows_.push(y.extent[axis],
                 {a.stride[axis], axis < last - 1 ? b.stride[axis] : 0, y.stride[axis]});
    }
    split_ = Split(rows_.trips(), kMultiplyNs * k_ * n_, binder.threads());
  }

  void run(const Frame& frame) override {
    frame.parallel_for(split_.tasks, [&](int64_t task, int) {
      if (kernel_ != nullptr) return run_pieces(frame, split_.begin(task), split_.end(task));
      (this->*run_rows_)(frame, split_.begin(task), split_.end(task));
    });
  }

  std::string describe() const override { return "plain"; }
  int64_t flops() const override { return flops_; }

 private:
  using RunRows = void (PlainMatMul::*)(const Frame&, int64_t, int64_t) const;

  static constexpr double kMultiplyNs = 0.5;
  /// The columns of b that all rows use before the next are touched: a few cache lines.
  static constexpr int64_t kStripColumns = 32;

  static constexpr double kKernelNsPerByte = 0.005;
  /// A piece has rows that stay in L2, and is wide enough for any tile.
  static constexpr int64_t kPieceRows = 64;
  static constexpr int64_t kPieceColumns = 128;

  void cut_into_pieces(const Tensor& a, const Tensor& b, const Tensor& y, int threads) {
    rows_ = {};
    for (int axis = 0; axis < y.rank - 2; ++axis) {
      rows_.push(y.extent[axis], {a.stride[axis], b.stride[axis], y.stride[axis]});
    }
    // The last strip takes what is left over.
    strips_ = std::max<int64_t>(n_ / kPieceColumns, 1);
    pieces_ = divide_up(matrix_.rows, kPieceRows) * strips_;
    const double ns = kKernelNsPerByte * static_cast<double>(size_ * k_) * static_cast<double>(n_) *
                      static_cast<double>(matrix_.rows + 4);
    split_ = Split(rows_.trips() * pieces_, ns / static_cast<double>(pieces_), threads);
  }

  /// Pieces are counted through all the matrices.
  void run_pieces(const Frame& frame, int64_t piece, int64_t end) const {
    nnp_plain_product part = matrix_;
    int64_t within = piece % pieces_;
    rows_.for_each(piece / pieces_, divide_up(end, pieces_), [&](const Loops<3>::Offsets& at) {
      for (; within < pieces_ && piece < end; ++within, ++piece) {
        const int64_t strip = pieces_ > 1 ? within % strips_ : 0;
        const int64_t row = pieces_ > 1 ? within / strips_ * kPieceRows : 0;
        const int64_t column = strip * kPieceColumns;
        part.rows = std::min(kPieceRows, matrix_.rows - row);
        part.columns = strip + 1 < strips_ ? kPieceColumns : n_ - column;
        part.a = frame.at(a_) + (at[0] + row * part.a_stride) * size_;
        part.b = frame.at(b_) + (at[1] + column * b_n_stride_) * size_;
        part.y = frame.at(y_) + (at[2] + row * part.y_stride + column) * size_;
        kernel_(&part);
      }
      within = 0;
    });
  }

  /// Integers are multiplied as unsigned, which wraps around to the same bits.
  static RunRows choose_type(ElementType type) {
    switch (type) {
      case ElementType::F32: return &PlainMatMul::run_rows<float>;
      case ElementType::F64: return &PlainMatMul::run_rows<double>;
      case ElementType::I32: return &PlainMatMul::run_rows<uint32_t>;
      case ElementType::I64: return &PlainMatMul::run_rows<uint64_t>;
      default: reject_model("a plain MatMul must be of float32, float64, int32 or int64");
    }
  }

  template <class T>
  void run_rows(const Frame& frame, int64_t begin, int64_t end) const {
    for (int64_t column = 0; column < n_; column += kStripColumns) {
      const int64_t count = std::min(kStripColumns, n_ - column);
      rows_.for_each(begin, end, [&](const Loops<3>::Offsets& offsets) {
        const T* a = frame.at<T>(a_) + offsets[0];
        const T* b = frame.at<T>(b_) + offsets[1] + column * b_n_stride_;
        T* y = frame.at<T>(y_) + offsets[2] + column * y_n_stride_;
        // A long sum of floats would drift.
        std::conditional_t<std::is_floating_point_v<T>, double, T> sums[kStripColumns] = {};
        for (int64_t k = 0; k < k_; ++k) {
          const T element = a[k * a_k_stride_];
          for (int64_t j = 0; j < count; ++j) {
            sums[j] += element * b[k * b_k_stride_ + j * b_n_stride_];
          }
        }
        for (int64_t j = 0; j < count; ++j) y[j * y_n_stride_] = static_cast<T>(sums[j]);
      });
    }
  }

  RunRows run_rows_ = nullptr;
  Address a_;
  Address b_;
  Address y_;
  int64_t k_ = 0;
  int64_t n_ = 0;
  int64_t a_k_stride_ = 0;
  int64_t b_k_stride_ = 0;
  int64_t b_n_stride_ = 0;
  int64_t y_n_stride_ = 0;
  int64_t flops_ = 0;
  /// Null where the plain loop must serve.
  nnp_plain_kernel kernel_ = nullptr;
  nnp_plain_product matrix_{};
  int64_t size_ = 0;
  int64_t strips_ = 0;
  int64_t pieces_ = 0;
  /// Of y, or for a kernel its matrices.
  Loops<3> rows_;
  Split split_;
};

[[gnu::cold]] std::unique_ptr<Step> make_step(const schema::MatMul& operation) {
  if (operation.layout() == schema::WeightLayout::Panels16) {
    return std::make_unique<PackedMatMul>(operation);
  }
  require(operation.layout() == schema::WeightLayout::Plain, "a weight layout must be a known one");
  require(
      operation.activation() == nullptr || operation.activation()->op() == schema::MapOp::Identity,
      "a plain MatMul takes no activation");
  return std::make_unique<PlainMatMul>();
}

void check_enums(const schema::MatMul& operation, const Vocabulary& vocabulary) {
  vocabulary.check(operation.layout());
  vocabulary.check(operation.activation());
  vocabulary.check(operation.packing());
}

void check_product_broadcasts(const Binder& binder, Budget& budget) {
  const Tensor a = binder.read(operands::kX);
  const Tensor b = binder.read(operands::layer::kWeights);
  check_factors(a, a.rank - 1, b, b.rank - 2, budget);
}

}  // namespace

template <>
Contract<schema::MatMul> contract() {
  return {make_step, check_enums, check_product_broadcasts};
}

}  // namespace nnplay::player

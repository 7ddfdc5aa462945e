// The Resample step. For each row of y it blends rows of x into one line in scratch, which stays in
// the cache, and then blends that line's pixels.
#include <atomic>

#include "kernels/signal.h"
#include "src/steps/contract.h"
#include "src/steps/loops.h"

namespace nnplay::player {
namespace {

enum ImageAxis { kBatch, kPlane, kRow, kColumn, kChannel, kImageRank };

/// Without the rows' tables y is one long row, which threads share in pieces of this many pixels.
constexpr int64_t kPixelsPerPiece = 256;
constexpr double kNsPerTap = 0.5;
constexpr double kNsPerTerm = 0.08;

/// The indices and weights for one axis, each [taps, batch, outputs].
struct Table {
  Tensor indices;
  Tensor weights;

  int64_t taps() const { return indices.extent[0]; }

  void check(int64_t batch, int64_t outputs) const {
    require(taps() > 0 && indices.is(ElementType::I32, {taps(), batch, outputs}) &&
                weights.is(ElementType::F32, {taps(), batch, outputs}),
            "a Resample needs taps, each with an int32 index and a float32 weight for each output");
  }

  /// A run with only its taps filled in, which start at `output`.
  nnp_blend from(const Frame& frame, int64_t batch, int64_t output) const {
    const auto offset = [&](const Tensor& t) { return batch * t.stride[1] + output * t.stride[2]; };
    return {.indices = frame.at<int32_t>(indices.address) + offset(indices),
            .weights = frame.at<float>(weights.address) + offset(weights),
            .taps = taps(),
            .index_stride = {indices.stride[0], indices.stride[2]},
            .weight_stride = {weights.stride[0], weights.stride[2]}};
  }
};

/// The columns of x from `begin` up to `end`.
struct Columns {
  int64_t begin = 0;
  int64_t end = 0;
};

class ResampleStep final : public Step {
 public:
  [[gnu::cold]] explicit ResampleStep(const schema::Resample& operation)
      : maximum_(operation.maximum() ? 1 : 0) {}

  [[gnu::cold]] void bind(Binder& binder) override {
    x_ = binder.read(operands::kX);
    y_ = binder.write(operands::kY);
    for (const Tensor* image : {&x_, &y_}) {
      require(image->rank == kImageRank && image->contiguous(kChannel),
              "a Resample must read and write images with contiguous channels");
    }
    require((x_.type == ElementType::F32 || reads_bytes()) && y_.type == ElementType::F32,
            "a Resample must read float32 or uint8, and write float32");
    for (const int axis : {kBatch, kPlane, kChannel}) {
      require(x_.extent[axis] == y_.extent[axis], "a Resample changes only rows and columns");
    }
    columns_ = {binder.read(operands::resample::kColumnIndices),
                binder.read(operands::resample::kColumnWeights)};
    rows_ = {binder.optional_read(operands::resample::kRowIndices),
             binder.optional_read(operands::resample::kRowWeights)};
    if (y_.elements() == 0) return;
    require(!reads_bytes() || (rows_.indices && maximum_ == 0 && has_dense_rows()),
            "a Resample of bytes must sum dense rows");

    const int64_t width = y_.extent[kColumn];
    const int64_t channels = y_.extent[kChannel];
    columns_.check(y_.extent[kBatch], width);
    if (rows_.indices) {
      rows_.check(y_.extent[kBatch], y_.extent[kRow]);
      binder.need_scratch(checked_mul(checked_mul(x_.extent[kColumn], channels), sizeof(float)));
    } else {
      require(x_.extent[kRow] == 1 && y_.extent[kRow] == 1, "a Resample's rows need tables");
    }
    pieces_ = rows_.indices ? y_.extent[kRow] : divide_up(width, kPixelsPerPiece);
    const double taps = static_cast<double>(columns_.taps()) *
                        static_cast<double>(rows_.indices ? width : kPixelsPerPiece);
    const double row_taps =
        rows_.indices ? static_cast<double>(rows_.taps()) * static_cast<double>(x_.extent[kColumn])
                      : 0;
    split_ =
        Split(y_.extent[kBatch] * y_.extent[kPlane] * pieces_,
              taps * kNsPerTap + (taps + row_taps) * kNsPerTerm * static_cast<double>(channels),
              binder.threads());
  }

  void run(const Frame& frame) override {
    std::atomic<bool> valid = true;
    frame.parallel_for(split_.tasks, [&](int64_t task, int thread) {
      if (!run_task(frame, task, frame.scratch<float>(thread))) valid = false;
    });
    if (!valid) throw Error(NNP_INVALID_INPUT, "a sample's index lies outside the input");
  }

  [[gnu::cold]] std::string describe() const override {
    const std::string rows = rows_.indices ? std::to_string(rows_.taps()) + "x" : "";
    return rows + std::to_string(columns_.taps()) + " taps";
  }

 private:
  bool reads_bytes() const { return x_.type == ElementType::U8; }
  bool has_dense_rows() const {
    return x_.extent[kColumn] == 1 || x_.stride[kColumn] == x_.extent[kChannel];
  }

  /// The columns that a batch item's taps name, which for a small region are few.
  Columns columns_used(const Frame& frame, int64_t batch) const {
    const nnp_blend run = columns_.from(frame, batch, 0);
    int32_t lowest = INT32_MAX;
    int32_t highest = 0;
    for (int64_t tap = 0; tap < run.taps; ++tap) {
      for (int64_t pixel = 0; pixel < y_.extent[kColumn]; ++pixel) {
        const int32_t index = run.indices[tap * run.index_stride[0] + pixel * run.index_stride[1]];
        lowest = std::min(lowest, index);
        highest = std::max(highest, index);
      }
    }
    const int64_t end = std::min(int64_t{highest} + 1, x_.extent[kColumn]);
    return {std::clamp<int64_t>(lowest, 0, end), end};
  }

  /// `plane` is where the rows' plane starts in x.
  bool blend_rows(const Frame& frame, nnp_blend run, int64_t plane, Columns used) const {
    const int64_t channels = x_.extent[kChannel];
    const bool dense = has_dense_rows();
    const int64_t start = plane + used.begin * x_.stride[kColumn];
    run.pixels = dense ? 1 : used.end - used.begin;
    run.channels = dense ? (used.end - used.begin) * channels : channels;
    run.x_stride = x_.stride[kColumn];
    run.x_index_stride = x_.stride[kRow];
    run.y_stride = channels;
    run.index_stride[1] = run.weight_stride[1] = 0;
    run.count = x_.extent[kRow];
    if (reads_bytes()) {
      return frame.kernels->signal->blend_bytes(&run, frame.at<uint8_t>(x_.address) + start) != 0;
    }
    run.x = frame.at<float>(x_.address) + start;
    return frame.kernels->signal->blend(&run, maximum_) != 0;
  }

  bool run_task(const Frame& frame, int64_t task, float* line) const {
    Columns used = {0, x_.extent[kColumn]};
    const int32_t* scanned = nullptr;
    for (int64_t item = split_.begin(task); item < split_.end(task); ++item) {
      const int64_t piece = item % pieces_;
      const int64_t plane = item / pieces_ % y_.extent[kPlane];
      const int64_t batch = item / pieces_ / y_.extent[kPlane];
      const auto plane_of = [&](const Tensor& t) {
        return batch * t.stride[kBatch] + plane * t.stride[kPlane];
      };
      const int64_t pixel = rows_.indices ? 0 : piece * kPixelsPerPiece;
      nnp_blend run = columns_.from(frame, batch, pixel);
      run.y = frame.at<float>(y_.address) + plane_of(y_) + pixel * y_.stride[kColumn];
      run.y_stride = y_.stride[kColumn];
      run.channels = y_.extent[kChannel];
      if (rows_.indices) {
        if (scanned != run.indices) used = columns_used(frame, batch);
        scanned = run.indices;
        nnp_blend down = rows_.from(frame, batch, piece);
        down.y = line;
        if (!blend_rows(frame, down, plane_of(x_), used)) return false;
        run.x = line;
        run.x_index_stride = run.channels;
        run.y += piece * y_.stride[kRow];
        run.pixels = y_.extent[kColumn];
      } else {
        run.x = frame.at<float>(x_.address) + plane_of(x_);
        run.x_index_stride = x_.stride[kColumn];
        run.pixels = std::min(kPixelsPerPiece, y_.extent[kColumn] - pixel);
      }
      run.first = used.begin;
      run.count = used.end - used.begin;
      if (frame.kernels->signal->blend(&run, maximum_) == 0) return false;
    }
    return true;
  }

  int maximum_;
  Tensor x_;
  Tensor y_;
  Table rows_;
  Table columns_;
  /// What a plane of y is cut into: its rows, or pieces of its one row.
  int64_t pieces_ = 0;
  Split split_;
};

void check_tap_broadcasts(const Binder& binder, Budget& budget) {
  using namespace operands::resample;
  check_factors(binder.optional_read(kColumnIndices), 0, binder.optional_read(kColumnWeights), 0,
                budget);
  check_factors(binder.optional_read(kRowIndices), 0, binder.optional_read(kRowWeights), 0, budget);
}

}  // namespace

template <>
Contract<schema::Resample> contract() {
  return {construct<ResampleStep>, no_enums, check_tap_broadcasts};
}

}  // namespace nnplay::player

// The Fft step. It interleaves a few signals in scratch, so that they fill the kernel's lanes, and
// takes them through one pass for each factor of the length.
#include "kernels/signal.h"
#include "src/steps/contract.h"
#include "src/steps/loops.h"

namespace nnplay::player {
namespace {

/// One AVX2 vector. More would only push the signals out of the cache.
constexpr int64_t kSignalsAtOnce = 8;
/// Elements between the planes in scratch, or a power of two would put all in one cache set.
constexpr int64_t kPlaneGap = 48;
constexpr double kFftNsPerElement = 2;

/// The last two axes of an operand.
struct Signal {
  Address address;
  int64_t length = 0;
  int64_t stride = 0;
  int64_t parts = 0;
  int64_t part_stride = 0;

  Signal() = default;
  explicit Signal(const Tensor& tensor)
      : address(tensor.address),
        length(tensor.extent[tensor.rank - 2]),
        stride(tensor.stride[tensor.rank - 2]),
        parts(tensor.extent[tensor.rank - 1]),
        part_stride(tensor.stride[tensor.rank - 1]) {
    require(parts == 1 || parts == 2, "an Fft's numbers must have one part or two");
  }
};

class FftStep final : public Step {
 public:
  [[gnu::cold]] void bind(Binder& binder) override {
    const Tensor x = binder.read(operands::kX);
    const Tensor roots = binder.read(operands::fft::kRoots);
    const Tensor y = binder.write(operands::kY);
    is_double_ = y.type == ElementType::F64;
    require((is_double_ || y.type == ElementType::F32) && x.type == y.type && roots.type == y.type,
            "an Fft's operands must be all float32 or all float64");
    require(x.rank >= 2 && x.rank == y.rank &&
                std::equal(x.extent.begin(), x.extent.begin() + x.rank - 2, y.extent.begin()),
            "an Fft must write as many signals as it reads");
    x_ = Signal(x);
    y_ = Signal(y);
    roots_ = roots.address;
    length_ = roots.extent[0];
    require(roots.rank == 2 && roots.extent[1] == 2 && roots.contiguous(1) &&
                (length_ <= 1 || roots.stride[0] == 2) && y_.length <= length_,
            "an Fft needs a dense table with a root for each result");
    signals_ = {};
    split_ = {};
    if (y.elements() == 0) return;

    x_.length = std::min(x_.length, length_);
    for (int axis = 0; axis < x.rank - 2; ++axis) {
      signals_.push(x.extent[axis], {x.stride[axis], y.stride[axis]});
    }
    const int64_t width = std::min(signals_.trips(), kSignalsAtOnce);
    plane_ = checked_add(checked_mul(length_, width), kPlaneGap);
    binder.need_scratch(checked_mul(plane_, int64_t{4} * size_of(y.type)));
    split_ = Split(divide_up(signals_.trips(), kSignalsAtOnce),
                   static_cast<double>(plane_) * kFftNsPerElement, binder.threads());
  }

  void run(const Frame& frame) override {
    frame.parallel_for(split_.tasks, [&](int64_t task, int thread) {
      for (int64_t block = split_.begin(task); block < split_.end(task); ++block) {
        if (is_double_) {
          transform(frame, block, frame.scratch<double>(thread), nnp_fft_pass_f64);
        } else {
          transform(frame, block, frame.scratch<float>(thread), frame.kernels->signal->fft_pass);
        }
      }
    });
  }

  [[gnu::cold]] std::string describe() const override {
    return "length " + std::to_string(length_);
  }

 private:
  template <class T>
  void transform(const Frame& frame, int64_t block, T* scratch,
                 void (*kernel)(const nnp_fft_pass*, const T*, const T*, T*)) const {
    const int64_t first = block * kSignalsAtOnce;
    const T* inputs[kSignalsAtOnce];
    T* outputs[kSignalsAtOnce];
    int64_t width = 0;
    signals_.for_each(first, std::min(first + kSignalsAtOnce, signals_.trips()),
                      [&](const Loops<2>::Offsets& at) {
                        inputs[width] = frame.at<T>(x_.address) + at[0];
                        outputs[width++] = frame.at<T>(y_.address) + at[1];
                      });

    T* from = scratch;
    T* to = scratch + 2 * plane_;
    for (int64_t part = 0; part < 2; ++part) {
      T* plane = from + part * plane_;
      const int64_t given = part < x_.parts ? x_.length : 0;
      for (int64_t j = 0; j < given; ++j) {
        const int64_t at = j * x_.stride + part * x_.part_stride;
        for (int64_t i = 0; i < width; ++i) plane[j * width + i] = inputs[i][at];
      }
      std::fill(plane + given * width, plane + length_ * width, T{0});
    }
    for (int64_t done = 1; done < length_; std::swap(from, to)) {
      const int64_t radix = nnp_next_radix(length_ / done);
      const nnp_fft_pass pass = {radix, length_ / done / radix, done, done * width, plane_};
      kernel(&pass, frame.at<T>(roots_), from, to);
      done *= radix;
    }
    for (int64_t part = 0; part < y_.parts; ++part) {
      for (int64_t k = 0; k < y_.length; ++k) {
        const int64_t at = k * y_.stride + part * y_.part_stride;
        for (int64_t i = 0; i < width; ++i) outputs[i][at] = from[part * plane_ + k * width + i];
      }
    }
  }

  Signal x_;
  Signal y_;
  Address roots_;
  bool is_double_ = false;
  int64_t length_ = 0;
  int64_t plane_ = 0;
  Loops<2> signals_;
  Split split_;
};

}  // namespace

template <>
Contract<schema::Fft> contract() {
  return {construct<FftStep>, no_enums, bounded_by_memory};
}

}  // namespace nnplay::player

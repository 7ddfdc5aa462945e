// The walk of the steps that turn each row of x [..., n] into the same row of y [..., n].
#pragma once

#include <algorithm>

#include "kernels/reduce.h"
#include "src/steps/loop_order.h"
#include "src/steps/step.h"

namespace nnplay::player {

class Rows {
 public:
  /// `count` rows a constant stride apart. Offsets and strides count elements.
  struct Batch {
    int64_t x_offset;
    int64_t y_offset;
    int64_t count;
    int64_t x_stride;
    int64_t y_stride;
  };

  /// Rejects the model unless x and y have one type and one shape, with at least one axis.
  void bind(const Tensor& x, const Tensor& y, double ns_per_element, int threads) {
    require(x.rank >= 1 && x.rank == y.rank && x.type == y.type &&
                std::equal(x.extent.begin(), x.extent.begin() + x.rank, y.extent.begin()),
            "a step along rows reads and writes one type and shape, of at least one axis");
    *this = {};
    if (y.elements() == 0) return;
    length_ = x.extent[x.rank - 1];
    for (int axis = 0; axis < x.rank - 1; ++axis) {
      outer_.push(x.extent[axis], {x.stride[axis], y.stride[axis]});
    }
    outer_ = in_memory_order(outer_);
    split_ = Split(outer_.trips(), static_cast<double>(length_) * ns_per_element, threads);
    inner_ = outer_.pop();
  }

  int64_t length() const { return length_; }
  int64_t elements() const { return split_.items * length_; }

  /// Calls `visit(batch)` until each row has been in one, on several threads.
  template <class Visit>
  void for_each(const Frame& frame, const Visit& visit) const {
    const auto [x_stride, y_stride] = inner_.stride;
    const int64_t size = inner_.extent;
    if (split_.tasks == 1 && outer_.depth == 0) return visit(Batch{0, 0, size, x_stride, y_stride});
    frame.parallel_for(split_.tasks, [&](int64_t task, int) {
      int64_t row = split_.begin(task);
      const int64_t end = split_.end(task);
      int64_t skip = row % size;
      outer_.for_each(row / size, (end - 1) / size + 1, [&](const Loops<2>::Offsets& at) {
        const int64_t count = std::min(size - skip, end - row);
        visit(Batch{at[0] + skip * inner_.stride[0], at[1] + skip * inner_.stride[1], count,
                    inner_.stride[0], inner_.stride[1]});
        row += count;
        skip = 0;
      });
    });
  }

 private:
  int64_t length_ = 0;
  Loops<2> outer_;
  Loops<2>::Loop inner_;
  Split split_;
};

/// Rows of contiguous floats, as the kernels take them.
class FloatRows {
 public:
  void bind(const Tensor& x, const Tensor& y, double ns_per_element, int threads) {
    rows_.bind(x, y, ns_per_element, threads);
    require(x.type == ElementType::F32 && x.contiguous(x.rank - 1) && y.contiguous(y.rank - 1),
            "softmax and norm take contiguous rows of float32");
    x_ = x.address;
    y_ = y.address;
  }

  int64_t elements() const { return rows_.elements(); }

  template <class Visit>
  void for_each(const Frame& frame, const Visit& visit) const {
    rows_.for_each(frame, [&](const Rows::Batch& batch) {
      visit(nnp_float_rows{.x = frame.at<float>(x_) + batch.x_offset,
                           .y = frame.at<float>(y_) + batch.y_offset,
                           .count = batch.count,
                           .length = rows_.length(),
                           .x_stride = batch.x_stride,
                           .y_stride = batch.y_stride});
    });
  }

 private:
  Address x_;
  Address y_;
  Rows rows_;
};

}  // namespace nnplay::player

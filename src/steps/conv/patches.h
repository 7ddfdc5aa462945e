// Cuts the result of a depthwise layer into tasks, and those into patches that suit the cache.
#pragma once

#include "src/steps/conv/conv.h"
#include "src/steps/loops.h"

namespace nnplay::player {

/// Some channels of a rectangle of y: a stretch, and the same in the rows below it.
struct Patch {
  Stretch top;
  int64_t rows;
  /// A multiple of the panels' width.
  int64_t first_channel;
  int64_t channels;
};

class Patches {
 public:
  /// So that a cache line of each pixel under a row of windows fits in L1.
  static constexpr int64_t kMostWidth = 112;

  Patches() = default;

  /// For a y that is not empty. A patch has about `patch_pixels`, and at least a piece of one row.
  Patches(const ConvGeometry& geometry, const Tensor& y, int64_t patch_pixels, double pixel_ns,
          int threads, int64_t most_width = kMostWidth)
      : geometry_(&geometry), channels_(y.extent[4]) {
    const int64_t pixels = y.elements() / channels_;
    const int64_t width = geometry.w().y_extent;
    item_pixels_ = pixels / width >= kRowsToShare * threads ? width : 1;
    split_ = Split(pixels / item_pixels_, pixel_ns * item_pixels_, threads);
    width_ = divide_up(width, divide_up(width, most_width));
    rows_ = std::clamp<int64_t>(patch_pixels / width_, 1, y.extent[2]);
  }

  int64_t tasks() const { return split_.tasks; }
  int64_t most_pixels() const { return rows_ * width_; }
  /// The room that `for_each` needs for its `lines`.
  int64_t lines_bytes() const {
    return checked_mul(geometry_->lines(), rows_ * int64_t{sizeof(void*)});
  }

  /// Calls `visit(patch)` for all channels of a task's pixels, having set `lines` as in
  /// `nnp_depthwise`.
  template <class Element, class Visit>
  void for_each(int64_t task, const Element* x, const Element** lines, const Visit& visit) const {
    Patch patch{.channels = channels_};
    const auto flush = [&] {
      const int64_t end = patch.top.w + patch.top.pixels;
      for (Patch part = patch; part.rows > 0 && part.top.w < end; part.top.w += width_) {
        part.top.pixels = std::min(width_, end - part.top.w);
        visit(part);
      }
      patch.rows = 0;
    };
    const auto add = [&](const Stretch& stretch) {
      const bool stacks = patch.rows < rows_ && stretch.h == patch.top.h + patch.rows &&
                          stretch.w == patch.top.w && stretch.pixels == patch.top.pixels;
      if (!stacks) flush();
      if (patch.rows == 0) patch.top = stretch;
      const Element** row = lines + patch.rows++ * geometry_->lines();
      geometry_->for_each_line(x, stretch,
                               [&](int64_t line, const Element* start) { row[line] = start; });
    };
    geometry_->for_each_stretch(split_.begin(task) * item_pixels_, split_.end(task) * item_pixels_,
                                add);
    flush();
  }

 private:
  /// With fewer rows than this for each thread, tasks cut across rows.
  static constexpr int64_t kRowsToShare = 3;

  const ConvGeometry* geometry_ = nullptr;
  int64_t channels_ = 0;
  /// Tasks are made of whole rows, or of single pixels.
  int64_t item_pixels_ = 1;
  Split split_;
  int64_t width_ = 0;
  int64_t rows_ = 0;
};

}  // namespace nnplay::player

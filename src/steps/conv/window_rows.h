// The rows of a direct convolution, read where they lie in x.
//
// For each block of pixels, a table says where each run of the sum starts. A run is the channels
// under one tap, or under a whole line of the window if those follow each other in x. A run outside
// x points at zeros, and a line that is partly outside at a padded copy, so that the kernel knows
// nothing of borders.
#pragma once

#include <algorithm>

#include "src/steps/conv/conv.h"
#include "src/steps/product/product_block.h"

namespace nnplay::player {

template <class Element>
class WindowRows final : public RowSource<Element> {
 public:
  /// Keeps a reference to `geometry`.
  explicit WindowRows(const ConvGeometry& geometry) : geometry_(geometry) {}

  /// `run_taps` is 1, or all the taps along w. The channels are those of all groups. If the
  /// rows are `sparse`, the kernel is told which runs are padding.
  void bind(int64_t channels, int64_t run_taps, bool sparse = false) {
    sparse_ = sparse;
    channels_ = channels;
    run_taps_ = run_taps;
  }

  /// A run of zeros, then room for a copy of every run if they can be partly outside.
  int64_t scratch_bytes(int64_t rows) const override {
    const int64_t copies = run_taps_ > 1 ? rows * geometry_.lines() : 0;
    return (1 + copies) * run_size() * int64_t{sizeof(Element)};
  }

  void prepare(std::byte* scratch, Element zero) const override {
    std::fill_n(reinterpret_cast<Element*>(scratch), run_size(), zero);
  }

  void point(const Frame& /*frame*/, const void* x, int64_t /*stride*/,
             ProductBlock<Element>& block, std::byte* scratch) const override {
    const Element* zeros = reinterpret_cast<Element*>(scratch);
    Element* copies = reinterpret_cast<Element*>(scratch) + run_size();
    const int64_t line_runs = run_taps_ > 1 ? 1 : geometry_.w().taps;
    const int64_t rows = block.rows;
    const Element** table = block.a;
    if (sparse_) block.zeros = zeros;
    geometry_.for_each_stretch(
        block.first_row, block.first_row + rows, [&](const Stretch& stretch) {
          geometry_.for_each_line(
              static_cast<const Element*>(x), stretch, [&](int64_t line, const Element* start) {
                for (int64_t tap = 0; tap < line_runs; ++tap) {
                  const Element** pointers = table + (line * line_runs + tap) * rows;
                  if (start == nullptr) {
                    std::fill_n(pointers, stretch.pixels, zeros);
                  } else {
                    point_along(start, geometry_.w().input(stretch.w, tap), stretch.pixels,
                                pointers, zeros, copies);
                  }
                }
              });
          table += stretch.pixels;
        });
  }

 private:
  /// The elements of x under a run, for all groups.
  int64_t run_size() const { return run_taps_ * channels_; }

  /// Points at one run for each of `pixels`, the first of which starts at pixel `at` of `line`.
  void point_along(const Element* line, int64_t at, int64_t pixels, const Element** pointers,
                   const Element* zeros, Element*& copies) const {
    const ConvAxis w = geometry_.w();
    const auto point_at_border = [&](int64_t pixel) {
      const int64_t start = at + pixel * w.stride;
      const int64_t begin = std::max<int64_t>(start, 0);
      const int64_t end = std::min(start + run_taps_, w.x_extent);
      pointers[pixel] = begin < end ? copies : zeros;
      if (begin >= end) return;
      std::fill_n(copies, run_size(), zeros[0]);
      std::copy(line + begin * channels_, line + end * channels_,
                copies + (begin - start) * channels_);
      copies += run_size();
    };
    const auto [begin, end] = w.inner_pixels(at, run_taps_, pixels);
    for (int64_t pixel = 0; pixel < begin; ++pixel) point_at_border(pixel);
    for (int64_t pixel = end; pixel < pixels; ++pixel) point_at_border(pixel);
#pragma GCC unroll 4
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      pointers[pixel] = line + (at + pixel * w.stride) * w.x_stride;
    }
  }

  const ConvGeometry& geometry_;
  int64_t channels_ = 0;
  int64_t run_taps_ = 1;
  bool sparse_ = false;
};

}  // namespace nnplay::player

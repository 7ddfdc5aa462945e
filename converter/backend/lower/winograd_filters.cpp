// Transforms a convolution's weights for Winograd's algorithm, in double, as the file is written.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>

#include "converter/backend/lower/lowering.h"
#include "converter/backend/lower/panel_reader.h"
#include "converter/backend/lower/winograd.h"
#include "schema/panels.h"

namespace nnplay::converter {
namespace {

using winograd::kMostPoints;

/// One weight of each filter in a panel. The filters go through the transform side by side.
using Lanes = PanelRow<double>;

/// The sum of factors[i] * terms[i * stride]. Unrolled and inlined, it stays in registers.
[[gnu::always_inline]] inline Lanes combined(const double* factors, int count, const Lanes* terms,
                                             int64_t stride) {
  Lanes sum{};
  for (int i = 0; i < count; ++i) {
    const double factor = factors[i];
    if (factor == 0) continue;
    const Lanes& term = terms[i * stride];
#pragma GCC unroll 16
    for (int j = 0; j < NNP_PANEL_WIDTH; ++j) sum[j] += factor * term[j];
  }
  return sum;
}

template <class To, class From>
[[gnu::always_inline]] inline PanelRow<To> converted(const PanelRow<From>& from) {
  PanelRow<To> to;
#pragma GCC unroll 16
  for (int j = 0; j < NNP_PANEL_WIDTH; ++j) to[j] = static_cast<To>(from[j]);
  return to;
}

/// Stands for a tap that only fills up a piece.
constexpr int64_t kNoTap = -1;

/// For each segment, the numbers of its taps in the window, line by line.
std::vector<std::vector<int64_t>> segments_of(int64_t window, const ConvSizes& sizes,
                                              const WinogradTile& tile) {
  const winograd::Pieces h(tile.h, sizes.h);
  const winograd::Pieces w(tile.w, sizes.w);
  std::vector<std::vector<int64_t>> segments;
  for (int64_t plane = 0; plane < window; plane += sizes.h.taps * sizes.w.taps) {
    for (int64_t down = 0; down < h.count; ++down) {
      for (int64_t across = 0; across < w.count; ++across) {
        std::vector<int64_t>& taps = segments.emplace_back();
        for (int i = 0; i < tile.h.taps; ++i) {
          for (int j = 0; j < tile.w.taps; ++j) {
            const int64_t line = h.tap(down, i);
            const int64_t column = w.tap(across, j);
            const bool exists = line < sizes.h.taps && column < sizes.w.taps;
            taps.push_back(exists ? plane + line * sizes.w.taps + column : kNoTap);
          }
        }
      }
    }
  }
  return segments;
}

class FilterTransform {
 public:
  FilterTransform(Tensor tensor, const View& weights, const ConvSizes& sizes,
                  const WinogradTile& tile)
      : tensor_(std::move(tensor)),
        tile_(tile),
        filters_(filters_as_columns(weights)),
        channels_(weights.shape[1].value()),
        window_(std::ssize(filters_.rows) / channels_),
        segments_(segments_of(window_, sizes, tile)),
        down_(winograd::matrices_of<double>(tile.h)),
        across_(winograd::matrices_of<double>(tile.w)) {}

  int64_t depth() const { return std::ssize(segments_) * channels_; }

  void operator()(const Room& room) const {
    PanelReader reader(tensor_, filters_);
    const int64_t outputs = filters_.columns;
    for (int64_t slab = 0; slab < outputs; slab += winograd::kSlabColumns) {
      const int64_t columns = std::min(winograd::kSlabColumns, outputs - slab);
      const int64_t point_stride = depth() * nnp_padded_columns(columns);
      auto* row =
          reinterpret_cast<float*>(room(tile_.points() * point_stride * int64_t{sizeof(float)}));
      for (int64_t column = slab; column < slab + columns; column += NNP_PANEL_WIDTH) {
        const int64_t width = nnp_panel_width(outputs, column);
        const std::span<const PanelRow<float>> panel = reader.read(column);
        for (const std::vector<int64_t>& segment : segments_) {
          for (int64_t channel = 0; channel < channels_; ++channel, row += width) {
            transform(&panel[channel * window_], segment, row, width, point_stride);
          }
        }
      }
    }
  }

 private:
  /// Writes one row of a panel for each point.
  void transform(const PanelRow<float>* window, const std::vector<int64_t>& segment, float* row,
                 int64_t width, int64_t point_stride) const {
    const auto& [h, w] = tile_;
    Lanes taps[kMostPoints * kMostPoints];
    for (size_t i = 0; i < segment.size(); ++i) {
      taps[i] = converted<double>(segment[i] != kNoTap ? window[segment[i]] : PanelRow<float>{});
    }
    for (int down = 0; down < h.points(); ++down) {
      Lanes line[kMostPoints];
      for (int i = 0; i < w.taps; ++i) {
        line[i] = combined(down_.filter[down], h.taps, taps + i, w.taps);
      }
      for (int across = 0; across < w.points(); ++across, row += point_stride) {
        const auto point = converted<float>(combined(across_.filter[across], w.taps, line, 1));
        constexpr int kHalf = NNP_HALF_PANEL_WIDTH;
        std::memcpy(row, point.data(), sizeof point / 2);
        if (width > kHalf) std::memcpy(row + kHalf, &point[kHalf], sizeof point / 2);
      }
    }
  }

  Tensor tensor_;
  WinogradTile tile_;
  StridedMatrix filters_;
  int64_t channels_;
  /// The taps of one channel.
  int64_t window_;
  std::vector<std::vector<int64_t>> segments_;
  winograd::Matrices<double> down_;
  winograd::Matrices<double> across_;
};

}  // namespace

View winograd_filters(Lowering& lowering, const View& weights, const ConvSizes& sizes,
                      const WinogradTile& tile) {
  FilterTransform transform(*lowering.constant_under(weights), weights, sizes, tile);
  const int64_t size =
      tile.points() * transform.depth() * nnp_padded_columns(weights.shape[0].value());
  Buffer buffer{.memory = Memory::Weights};
  buffer.fill = std::move(transform);
  return lowering.add_buffer(std::move(buffer), {ElementType::F32, {size}}, row_major(1));
}

}  // namespace nnplay::converter

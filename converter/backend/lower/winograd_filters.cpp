// Transforms a convolution's weights for Winograd's algorithm, in double, as the file is written.
#include <algorithm>
#include <cmath>

#include "converter/backend/lower/lowering.h"
#include "converter/backend/lower/winograd.h"
#include "schema/panels.h"

namespace nnplay::converter {
namespace {

using winograd::kMostPoints;

/// One weight of each filter in a panel. The filters go through the transform side by side.
struct Lanes {
  double lane[NNP_PANEL_WIDTH];
};

/// The sum of factors[i] * terms[i * stride].
Lanes combined(const double* factors, int count, const Lanes* terms, int64_t stride) {
  Lanes sum{};
  for (int i = 0; i < count; ++i) {
    const double factor = factors[i];
    if (factor == 0) continue;
    const double* term = terms[i * stride].lane;
    for (int j = 0; j < NNP_PANEL_WIDTH; ++j) sum.lane[j] += factor * term[j];
  }
  return sum;
}

/// Stands for the offset of a tap that only fills up a piece.
constexpr int64_t kNoTap = INT64_MIN;

/// For each segment, the offsets of its taps, line by line.
std::vector<std::vector<int64_t>> segments_of(const View& weights, const ConvSizes& sizes,
                                              const WinogradTile& tile) {
  const int rank = weights.rank();
  const auto taps_along = [&](int axis) {
    return axis >= 2 ? element_offsets(weights, axis, axis + 1) : std::vector<int64_t>{0};
  };
  const std::vector<int64_t> lines = taps_along(rank - 2);
  const std::vector<int64_t> columns = taps_along(rank - 1);
  const winograd::Pieces h(tile.h, sizes.h);
  const winograd::Pieces w(tile.w, sizes.w);
  std::vector<std::vector<int64_t>> segments;
  for (const int64_t plane : taps_along(rank - 3)) {
    for (int64_t down = 0; down < h.count; ++down) {
      for (int64_t across = 0; across < w.count; ++across) {
        std::vector<int64_t>& taps = segments.emplace_back();
        for (int i = 0; i < tile.h.taps; ++i) {
          for (int j = 0; j < tile.w.taps; ++j) {
            const int64_t line = h.tap(down, i);
            const int64_t column = w.tap(across, j);
            const bool exists = line < sizes.h.taps && column < sizes.w.taps;
            taps.push_back(exists ? plane + lines[line] + columns[column] : kNoTap);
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
        outputs_(element_offsets(weights, 0, 1)),
        channels_(element_offsets(weights, 1, 2)),
        segments_(segments_of(weights, sizes, tile)),
        first_(weights.offset.value()),
        down_(winograd::matrices_of<double>(tile.h)),
        across_(winograd::matrices_of<double>(tile.w)) {}

  int64_t depth() const { return std::ssize(segments_) * std::ssize(channels_); }

  void operator()(std::byte* slabs) const {
    const int64_t outputs = std::ssize(outputs_);
    for (int64_t column = 0; column < outputs; column += NNP_PANEL_WIDTH) {
      const int64_t slab = column - column % winograd::kSlabColumns;
      const int64_t point_stride =
          depth() * nnp_padded_columns(std::min(winograd::kSlabColumns, outputs - slab));
      const int64_t width = nnp_panel_width(outputs, column);
      float* row =
          reinterpret_cast<float*>(slabs) + (slab * tile_.points() + column - slab) * depth();
      for (const std::vector<int64_t>& segment : segments_) {
        for (const int64_t channel : channels_) {
          transform(column, segment, channel, row, width, point_stride);
          row += width;
        }
      }
    }
  }

 private:
  /// Writes one row of a panel for each point.
  void transform(int64_t column, const std::vector<int64_t>& segment, int64_t channel, float* row,
                 int64_t width, int64_t point_stride) const {
    const auto& [h, w] = tile_;
    const int64_t filters = std::min(width, std::ssize(outputs_) - column);
    const int64_t* filter = &outputs_[column];
    Lanes taps[kMostPoints * kMostPoints];
    Lanes* tap = taps;
    for (const int64_t offset : segment) {
      *tap = {};
      for (int64_t j = 0; offset != kNoTap && j < filters; ++j) {
        tap->lane[j] = tensor_.at<float>(first_ + filter[j] + channel + offset);
      }
      ++tap;
    }
    for (int down = 0; down < h.points(); ++down) {
      Lanes line[kMostPoints];
      for (int i = 0; i < w.taps; ++i) {
        line[i] = combined(down_.filter[down], h.taps, taps + i, w.taps);
      }
      for (int across = 0; across < w.points(); ++across, row += point_stride) {
        const Lanes point = combined(across_.filter[across], w.taps, line, 1);
        for (int64_t j = 0; j < width; ++j) row[j] = static_cast<float>(point.lane[j]);
      }
    }
  }

  Tensor tensor_;
  WinogradTile tile_;
  /// The offsets of the weights along each axis.
  std::vector<int64_t> outputs_;
  std::vector<int64_t> channels_;
  std::vector<std::vector<int64_t>> segments_;
  int64_t first_;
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
  buffer.fill = [write = std::move(transform), size](const Room& room) {
    write(room(size * int64_t{sizeof(float)}));
  };
  return lowering.add_buffer(std::move(buffer), {ElementType::F32, {size}}, row_major(1));
}

}  // namespace nnplay::converter

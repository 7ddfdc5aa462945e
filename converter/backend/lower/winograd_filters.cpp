// Transforms a convolution's weights for Winograd's algorithm, in double, as the file is written.
#include <algorithm>
#include <cmath>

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

/// The weights as [outputs, taps along d, channels, other taps...].
View by_planes(View weights) {
  constexpr int kVolumeRank = 5;
  if (weights.rank() == kVolumeRank) return transposed(weights, {0, 2, 1, 3, 4});
  weights.shape.insert(weights.shape.begin() + 1, 1);
  weights.strides.insert(weights.strides.begin() + 1, 0);
  return weights;
}

class FilterTransform {
 public:
  FilterTransform(Tensor tensor, const View& weights, const WinogradTile& tile)
      : tensor_(std::move(tensor)),
        tile_(tile),
        outputs_(element_offsets(weights, 0, 1)),
        channels_(element_offsets(by_planes(weights), 1, 3)),
        taps_(element_offsets(by_planes(weights), 3, by_planes(weights).rank())),
        first_(weights.offset.value()),
        down_(winograd::matrices_of<double>(tile.h)),
        across_(winograd::matrices_of<double>(tile.w)) {}

  void operator()(std::byte* slabs) const {
    const int64_t depth = std::ssize(channels_);
    const int64_t outputs = std::ssize(outputs_);
    for (int64_t column = 0; column < outputs; column += NNP_PANEL_WIDTH) {
      const int64_t slab = column - column % winograd::kSlabColumns;
      const int64_t point_stride =
          depth * nnp_padded_columns(std::min(winograd::kSlabColumns, outputs - slab));
      const int64_t width = nnp_panel_width(outputs, column);
      float* row =
          reinterpret_cast<float*>(slabs) + (slab * tile_.points() + column - slab) * depth;
      for (const int64_t channel : channels_) {
        transform(column, channel, row, width, point_stride);
        row += width;
      }
    }
  }

 private:
  /// Writes one row of a panel for each point.
  void transform(int64_t column, int64_t channel, float* row, int64_t width,
                 int64_t point_stride) const {
    const auto& [h, w] = tile_;
    const int64_t filters = std::min(width, std::ssize(outputs_) - column);
    const int64_t* filter = &outputs_[column];
    Lanes taps[kMostPoints * kMostPoints];
    Lanes* tap = taps;
    for (const int64_t offset : taps_) {
      *tap = {};
      for (int64_t j = 0; j < filters; ++j) {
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
  /// The offsets of the weights along each axis. The channels come once for each tap along d.
  std::vector<int64_t> outputs_;
  std::vector<int64_t> channels_;
  std::vector<int64_t> taps_;
  int64_t first_;
  winograd::Matrices<double> down_;
  winograd::Matrices<double> across_;
};

}  // namespace

View winograd_filters(Lowering& lowering, const View& weights, const WinogradTile& tile) {
  const int64_t depth = element_count(part_of(by_planes(weights).shape, 1, 3)).value();
  const int64_t size = tile.points() * depth * nnp_padded_columns(weights.shape[0].value());
  Buffer buffer{.memory = Memory::Weights};
  buffer.fill = [write = FilterTransform(*lowering.constant_under(weights), weights, tile),
                 size](const Room& room) { write(room(size * int64_t{sizeof(float)})); };
  return lowering.add_buffer(std::move(buffer), {ElementType::F32, {size}}, row_major(1));
}

FaintTaps faint_taps(Lowering& lowering, const View& weights) {
  // A tap is recovered to about 1e-6 of the largest that it was transformed with, or 1e-4 among
  // 7 x 7. One that is this much smaller would have few digits left, and perhaps the wrong sign.
  constexpr float kFaint = 0x1p-7F;
  const Tensor& tensor = *lowering.constant_under(weights);
  const View planes = by_planes(weights);
  const std::vector<int64_t> outputs = element_offsets(planes, 0, 1);
  const std::vector<int64_t> rows = element_offsets(planes, 1, 3);
  const std::vector<int64_t> taps = element_offsets(planes, 3, planes.rank());
  const int64_t channels = planes.shape[2].value();
  const int64_t first = weights.offset.value();
  std::vector<std::pair<int64_t, float>> faint;
  for (int64_t column = 0; column < std::ssize(outputs); ++column) {
    const int64_t panel = column - column % NNP_PANEL_WIDTH;
    const int64_t width = nnp_panel_width(std::ssize(outputs), panel);
    const int64_t start = panel * std::ssize(rows) * std::ssize(taps) + column - panel;
    for (int64_t row = 0; row < std::ssize(rows); ++row) {
      const auto at = [&](int64_t tap) {
        return tensor.at<float>(first + outputs[column] + rows[row] + tap);
      };
      float largest = 0;
      for (const int64_t tap : taps) largest = std::max(largest, std::abs(at(tap)));
      for (int64_t i = 0; i < std::ssize(taps); ++i) {
        if (std::abs(at(taps[i])) >= kFaint * largest) continue;
        const int64_t tap = row / channels * std::ssize(taps) + i;
        faint.emplace_back(start + (tap * channels + row % channels) * width, at(taps[i]));
      }
    }
  }
  if (faint.empty()) return {};
  std::ranges::sort(faint);
  std::vector<int64_t> positions;
  std::vector<double> values;
  for (const auto& [position, value] : faint) {
    positions.push_back(position);
    values.push_back(value);
  }
  return {lowering.add_constant(Tensor::of_integers(positions, ElementType::U32)),
          lowering.add_constant(Tensor::of_reals(values))};
}

}  // namespace nnplay::converter

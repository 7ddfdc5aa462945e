// Resizes a picture with a separable triangle filter.
#include <algorithm>
#include <cmath>

#include "converter/user_input/picture.h"

namespace nnplay {
namespace {

/// The run of source pixels that make one resized pixel. The weights sum to 1.
struct Taps {
  int64_t first = 0;
  std::vector<float> weights;
};

Taps find_taps(int64_t position, int64_t from_size, int64_t to_size) {
  const double scale = static_cast<double>(from_size) / to_size;
  const double radius = std::max(scale, 1.0);
  const double centre = (position + 0.5) * scale;
  Taps taps{.first = std::max<int64_t>(std::llround(centre - radius), 0)};
  const int64_t end = std::min<int64_t>(std::llround(centre + radius), from_size);
  double sum = 0;
  for (int64_t i = taps.first; i < end; ++i) {
    sum += taps.weights.emplace_back(std::max(1 - std::abs(i + 0.5 - centre) / radius, 0.0));
  }
  for (float& weight : taps.weights) weight /= sum;
  return taps;
}

}  // namespace

Picture resize(const Picture& picture, int64_t width, int64_t height) {
  constexpr int kChannels = Picture::kChannels;
  Picture result(width, height);
  std::vector<Taps> columns(width);
  for (int64_t x = 0; x < width; ++x) columns[x] = find_taps(x, picture.width, width);

  // One row, blended vertically. It stays in floats, so that each pixel is rounded once.
  std::vector<float> row;
  for (int64_t y = 0; y < height; ++y) {
    const Taps rows = find_taps(y, picture.height, height);
    row.assign(picture.width * kChannels, 0);
    for (size_t tap = 0; tap < rows.weights.size(); ++tap) {
      const uint8_t* source = picture.pixel(0, rows.first + tap);
      for (size_t i = 0; i < row.size(); ++i) row[i] += rows.weights[tap] * source[i];
    }
    for (int64_t x = 0; x < width; ++x) {
      const Taps& taps = columns[x];
      for (int c = 0; c < kChannels; ++c) {
        float sum = 0;
        for (size_t tap = 0; tap < taps.weights.size(); ++tap) {
          sum += taps.weights[tap] * row[(taps.first + tap) * kChannels + c];
        }
        result.pixel(x, y)[c] = std::min(std::lround(sum), 255L);
      }
    }
  }
  return result;
}

}  // namespace nnplay

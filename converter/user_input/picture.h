// Pictures, from a file's bytes to the pixels that a model takes.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "nnplay/nnplay.h"

namespace nnplay {

/// Rows of 8-bit RGBA pixels, from the top.
struct Picture {
  static constexpr int kChannels = 4;

  Picture() = default;
  /// Throws if the size is beyond any photograph's, as in a damaged file.
  Picture(int64_t width, int64_t height);

  uint8_t* pixel(int64_t x, int64_t y) { return &rgba[(y * width + x) * kChannels]; }
  const uint8_t* pixel(int64_t x, int64_t y) const { return &rgba[(y * width + x) * kChannels]; }

  int64_t width = 0;
  int64_t height = 0;
  std::vector<uint8_t> rgba;
};

bool is_png(std::string_view file);
bool is_jpeg(std::string_view file);

/// These give the picture as a viewer shows it, turned upright. They throw on a damaged file.
Picture decode_png(std::string_view file);
Picture decode_jpeg(std::string_view file);

/// What a JPEG puts before its EXIF data.
constexpr std::string_view kExifPrefix{"Exif\0\0", 6};

/// Applies the orientation in `exif`, which starts with kExifPrefix or is empty.
Picture turn_upright(Picture picture, std::string_view exif);

/// Stretches with a triangle filter, widened when shrinking so that every pixel counts. This is the
/// antialiased "bilinear" of Pillow and torchvision.
Picture resize(const Picture& picture, int64_t width, int64_t height);

/// Appends the pixels in the port's format. One without alpha ignores it. A frame needs even sides.
void append_pixels(const Picture& picture, const nnp_port& port, std::vector<std::byte>& bytes);

}  // namespace nnplay

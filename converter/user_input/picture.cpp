#include "converter/user_input/picture.h"

#include <fmt/core.h>
#include <libexif/exif-data.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "converter/base/yuv.h"

namespace nnplay {
namespace {

// 1 GiB of RGBA, which holds the 200-megapixel photographs of telephones.
constexpr int64_t kMaxPixels = int64_t{1} << 28;

/// EXIF's number from 1 to 8, and 1 (upright) if there is none.
int read_orientation(std::string_view exif) {
  if (exif.empty()) return 1;
  ExifData* data =
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(exif.data()), exif.size());
  if (!data) return 1;
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  const bool found = entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2;
  const int orientation = found ? exif_get_short(entry->data, exif_data_get_byte_order(data)) : 1;
  exif_data_unref(data);
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

/// ITU-R BT.601, in 16-bit fixed point.
uint8_t luma(const uint8_t* rgb) {
  return (19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + (1 << 15)) >> 16;
}

/// Each U and V is the mean over its four pixels.
void append_frame(const Picture& picture, const nnp_port& port, std::vector<std::byte>& bytes) {
  const converter::YuvCoding coding(port.yuv_matrix, port.yuv_range);
  const auto luma_of = [&](const uint8_t* rgb) {
    return coding.red * rgb[0] + coding.green * rgb[1] + coding.blue * rgb[2];
  };
  const auto rounded = [](double x) {
    return static_cast<std::byte>(std::min(std::lround(x), 255L));
  };
  for (size_t i = 0; i < picture.rgba.size(); i += Picture::kChannels) {
    bytes.push_back(rounded(coding.black + luma_of(&picture.rgba[i]) / coding.luma_step));
  }
  const auto chroma = [&](int64_t x, int64_t y, int channel, double step) {
    double sum = 0;
    for (int corner = 0; corner < 4; ++corner) {
      const uint8_t* rgb = picture.pixel(x + corner % 2, y + corner / 2);
      sum += rgb[channel] - luma_of(rgb);
    }
    return rounded(converter::YuvCoding::kGrey + sum / 4 / step);
  };
  std::vector<std::byte> last_plane;
  for (int64_t y = 0; y < picture.height; y += 2) {
    for (int64_t x = 0; x < picture.width; x += 2) {
      bytes.push_back(chroma(x, y, 2, coding.blue_step));
      (port.pixels == NNP_PIXELS_NV12 ? bytes : last_plane)
          .push_back(chroma(x, y, 0, coding.red_step));
    }
  }
  bytes.insert(bytes.end(), last_plane.begin(), last_plane.end());
}

}  // namespace

Picture::Picture(int64_t width, int64_t height) : width(width), height(height) {
  if (width < 1 || height < 1 || width > kMaxPixels / height) {
    throw std::runtime_error(
        fmt::format("expected a picture of 1 to {} pixels, got {}x{}", kMaxPixels, width, height));
  }
  rgba.resize(width * height * kChannels);
}

Picture turn_upright(Picture picture, std::string_view exif) {
  const int orientation = read_orientation(exif);
  if (orientation == 1) return picture;
  // Each orientation mirrors some of the stored axes, and may then swap them.
  const bool mirror_x = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool mirror_y =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool swap = orientation >= 5;
  Picture upright(swap ? picture.height : picture.width, swap ? picture.width : picture.height);
  for (int64_t y = 0; y < picture.height; ++y) {
    for (int64_t x = 0; x < picture.width; ++x) {
      const uint8_t* from = picture.pixel(mirror_x ? picture.width - 1 - x : x,
                                          mirror_y ? picture.height - 1 - y : y);
      std::memcpy(upright.pixel(swap ? y : x, swap ? x : y), from, Picture::kChannels);
    }
  }
  return upright;
}

void append_pixels(const Picture& picture, const nnp_port& port, std::vector<std::byte>& bytes) {
  const nnp_pixels format = port.pixels;
  if (converter::is_frame(format)) return append_frame(picture, port, bytes);
  const bool blue_first = format == NNP_PIXELS_BGR || format == NNP_PIXELS_BGRA;
  const bool alpha = format == NNP_PIXELS_RGBA || format == NNP_PIXELS_BGRA;
  for (size_t i = 0; i < picture.rgba.size(); i += Picture::kChannels) {
    const uint8_t* pixel = &picture.rgba[i];
    if (format == NNP_PIXELS_GRAY) {
      bytes.push_back(std::byte{luma(pixel)});
      continue;
    }
    for (int c = 0; c < 3; ++c) bytes.push_back(std::byte{pixel[blue_first ? 2 - c : c]});
    if (alpha) bytes.push_back(std::byte{pixel[3]});
  }
}

}  // namespace nnplay

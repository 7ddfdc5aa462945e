// How the bytes of a frame stand for colours, by ITU-R BT.601, BT.709 and BT.2020.
#pragma once

#include "nnplay/nnplay.h"

namespace nnplay::converter {

inline bool is_frame(nnp_pixels pixels) {
  return pixels == NNP_PIXELS_NV12 || pixels == NNP_PIXELS_I420;
}

/// With R, G and B from 0 to 255:
///
///   luma = red R + green G + blue B = (Y - black) luma_step
///   B - luma = (U - kGrey) blue_step
///   R - luma = (V - kGrey) red_step
struct YuvCoding {
  static constexpr double kGrey = 128;

  YuvCoding(nnp_yuv_matrix matrix, nnp_yuv_range range) {
    struct Shares {
      double red;
      double blue;
    };
    constexpr Shares kByMatrix[] = {{0.299, 0.114}, {0.2126, 0.0722}, {0.2627, 0.0593}};
    red = kByMatrix[matrix].red;
    blue = kByMatrix[matrix].blue;
    green = 1 - red - blue;
    const bool is_full = range == NNP_YUV_FULL;
    black = is_full ? 0 : 16;
    luma_step = is_full ? 1 : 255.0 / 219;
    const double chroma_step = is_full ? 1 : 255.0 / 224;
    blue_step = 2 * (1 - blue) * chroma_step;
    red_step = 2 * (1 - red) * chroma_step;
  }

  double red;
  double green;
  double blue;
  double black;
  double luma_step;
  double blue_step;
  double red_step;
};

}  // namespace nnplay::converter

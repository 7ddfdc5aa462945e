#include "src/steps/winograd/fallback.h"

#include <array>

#include "kernels/product.h"

namespace nnplay::player {

void compute_line(const WinogradLayer& layer, const Frame& frame, const Corner& at, int line,
                  int64_t column, int64_t columns, const nnp_epilogue& epilogue,
                  const float* zeros) {
  const ConvAxis& h = layer.geometry.h();
  const ConvAxis& w = layer.geometry.w();
  const int64_t taps = layer.geometry.taps();
  const int64_t width = layer.width(at);
  std::array<const float*, size_t{winograd::kMostWindowTaps} * winograd::kMostOutputs> pixels;
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (int64_t i = 0; i < width; ++i) {
      const float* pixel =
          layer.input(frame.at<float>(layer.x), at, tap / w.taps / h.taps,
                      line * h.stride + tap / w.taps % h.taps, i * w.stride + tap % w.taps);
      pixels[tap * width + i] = pixel != nullptr ? pixel : zeros;
    }
  }
  const nnp_product product{.rows = width,
                            .columns = columns,
                            .runs = taps,
                            .run_length = layer.channels,
                            .a = pixels.data(),
                            .b = frame.at<float>(layer.weights) + column * taps * layer.channels,
                            .epilogue = epilogue};
  frame.kernels->product->multiply(&product);
}

}  // namespace nnplay::player

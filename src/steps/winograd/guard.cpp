#include "src/steps/winograd/guard.h"

#include <cmath>
#include <numeric>

#include "kernels/product.h"
#include "src/steps/product/accuracy_guard.h"

namespace nnplay::player {
namespace {

float sum_of_squares(const float (&row)[winograd::kMostPoints]) {
  return std::inner_product(row, std::end(row), row, 0.0F);
}

/// The magnitudes of a tile's input pixels, each over all the planes of the window. A pixel is
/// measured when it is first asked for.
class PixelMagnitudes {
 public:
  PixelMagnitudes(const WinogradLayer& layer, const Frame& frame, const Corner& at,
                  const float* factors)
      : layer_(layer),
        frame_(frame),
        at_(at),
        factors_(factors),
        h_(layer.geometry.h()),
        w_(layer.geometry.w()) {
    known_.fill(-1);
  }

  /// Whether `test(magnitude)` holds for any pixel in the window of an output.
  template <class Test>
  bool any_in_window(int line, int pixel, const Test& test) {
    for (int row = 0; row < h_.taps; ++row) {
      for (int column = 0; column < w_.taps; ++column) {
        if (test(of(line * h_.stride + row, pixel * w_.stride + column))) return true;
      }
    }
    return false;
  }

 private:
  float of(int64_t row, int64_t column) {
    float& magnitude = known_[row * ((layer_.w.outputs - 1) * w_.stride + w_.taps) + column];
    if (magnitude >= 0) return magnitude;
    magnitude = 0;
    for (int64_t tap = 0; tap < layer_.geometry.d().taps; ++tap) {
      const float* x = layer_.input(frame_.at<float>(layer_.x), at_, tap, row, column);
      if (x == nullptr) continue;
      magnitude =
          std::max(magnitude, frame_.kernels->product->magnitude(x, factors_, layer_.channels));
    }
    return magnitude;
  }

  const WinogradLayer& layer_;
  const Frame& frame_;
  const Corner& at_;
  const float* factors_;
  const ConvAxis& h_;
  const ConvAxis& w_;
  std::array<float, winograd::kMostTilePixels> known_;
};

}  // namespace

WinogradGuard::Axis::Axis(const TileAxis& form, const ConvAxis& axis) : form_index(form.index) {
  for (int output = 0; output < form.outputs; ++output) {
    // Each point rounds on its own, so their errors add as squares.
    float squares = 0;
    for (int point = 0; point < form.points(); ++point) {
      const float factor = form.matrices->output[output][point];
      squares += factor * factor * sum_of_squares(form.matrices->input[point]) *
                 sum_of_squares(form.matrices->filter[point]) / static_cast<float>(form.taps);
    }
    gains[output] = std::sqrt(squares);

    const int start = output * static_cast<int>(axis.stride);
    if (output == 0 || start > groups[group_count - 1].input) {
      groups[group_count++] = {.first = output, .input = start + static_cast<int>(axis.taps) - 1};
    }
    Group& group = groups[group_count - 1];
    group.end = output + 1;
    group.gain = std::max(group.gain, gains[output]);
  }
}

void WinogradGuard::bind(const Binder& binder) {
  if (h_.form_index != layer_.h.index) h_ = {layer_.h, layer_.geometry.h()};
  if (w_.form_index != layer_.w.index) w_ = {layer_.w, layer_.geometry.w()};
  const Tensor credits = binder.optional_read(operands::layer::kChannelCredits);
  require(!credits || (credits.type == ElementType::F32 && credits.rank == 1 &&
                       credits.extent[0] == layer_.channels && credits.contiguous(0)),
          "the credits must be a contiguous float32 for each channel");
  credits_ = credits.address;
  least_share_ = least_share(layer_.channels);
}

TileVerdict WinogradGuard::judge(const Frame& frame, const Corner& at, float magnitude) const {
  if (magnitude == 0) return {};
  if (!is_moderate(magnitude)) return {.direct_lines = UINT8_MAX};
  if (common_inputs_suffice(frame, at, magnitude)) return {};
  return judge_each_window(frame, at, magnitude);
}

/// One bright pixel vouches for every window that holds it, so a few settle nearly every tile.
bool WinogradGuard::common_inputs_suffice(const Frame& frame, const Corner& at,
                                          float magnitude) const {
  const float* x = frame.at<float>(layer_.x);
  const float* credits = frame.at<float>(credits_);
  const int64_t tap = layer_.geometry.d().taps / 2;
  const int height = layer_.height(at);
  const int width = layer_.width(at);
  const ConvAxis& h = layer_.geometry.h();
  const ConvAxis& w = layer_.geometry.w();
  // The last windows of an image also share the pixel at its edge.
  const auto common_input = [](const Group& group, const ConvAxis& axis, int64_t corner, int end) {
    int64_t edge = axis.x_extent - 1 - axis.input(corner, 0);
    if (axis.dilation > 1) edge /= axis.dilation;
    return std::clamp<int64_t>(edge, (std::min(group.end, end) - 1) * axis.stride, group.input);
  };
  for (int i = 0; i < h_.group_count && h_.groups[i].first < height; ++i) {
    const int64_t row = common_input(h_.groups[i], h, at.h, height);
    for (int j = 0; j < w_.group_count && w_.groups[j].first < width; ++j) {
      const float* pixel =
          layer_.input(x, at, tap, row, common_input(w_.groups[j], w, at.w, width));
      const float least = magnitude * least_share_ * h_.groups[i].gain * w_.groups[j].gain;
      if (pixel == nullptr) return false;
      if (frame.kernels->product->magnitude(pixel, credits, layer_.channels) < least) return false;
    }
  }
  return true;
}

TileVerdict WinogradGuard::judge_each_window(const Frame& frame, const Corner& at,
                                             float magnitude) const {
  PixelMagnitudes credited(layer_, frame, at, frame.at<float>(credits_));
  PixelMagnitudes uncredited(layer_, frame, at, nullptr);
  PixelMagnitudes& all = credits_ ? uncredited : credited;
  TileVerdict verdict{};
  for (int line = 0; line < layer_.height(at); ++line) {
    for (int pixel = 0; pixel < layer_.width(at) && !verdict.is_direct(line); ++pixel) {
      const float least = magnitude * least_share_ * h_.gains[line] * w_.gains[pixel];
      if (credited.any_in_window(line, pixel, [&](float each) { return each >= least; })) continue;
      if (all.any_in_window(line, pixel, [](float each) { return each != 0; })) {
        verdict.direct_lines |= 1 << line;
      } else {
        verdict.zero_sums |= TileVerdict::bit(line, pixel);
      }
    }
  }
  return verdict;
}

}  // namespace nnplay::player

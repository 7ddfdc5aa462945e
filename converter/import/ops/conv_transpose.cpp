// ConvTranspose, as ordinary convolutions.
//
// Along an axis, input i and tap t add to position i * stride + t * dilation. Write a position as
// block * stride + phase. Each phase meets only some of the taps, and over the blocks it is a plain
// convolution of the input with those taps flipped. So the result is the phases, interleaved and
// cropped. Phases with as many taps come from one convolution, as its channels. No phase is padded
// with taps of zero to match the others, since those would carry a NaN to outputs that do not read
// it.
#include "converter/import/ops/conv_transpose.h"

#include <algorithm>
#include <numeric>

#include "converter/import/ops/window.h"

namespace nnplay::converter {
namespace {

/// Above this stride, a depthwise convolution for each phase costs more than one of a slower kind.
constexpr int64_t kMostPhasesApart = 4;
constexpr int64_t kMostConvolutions = 4096;

struct TransposedAxis {
  /// Its padding is unused.
  WindowAxis window;
  Dim input;
  /// The positions that are kept.
  Dim start;
  Dim output;
  /// Whether one convolution gives all the phases that have as many taps.
  bool together = false;

  Dim first_block() const { return floor_div(start, window.stride); }
  Dim blocks() const { return ceil_div(start + output, window.stride) - first_block(); }

  /// The convolution over the blocks in which tap j, before flipping, reads the input
  /// `delay + j * dilation` before its block.
  WindowAxis over_blocks(int64_t taps, int64_t dilation, int64_t delay) const {
    WindowAxis axis{.taps = taps, .dilation = dilation};
    axis.pad_before = delay + axis.span() - 1 - first_block();
    axis.pad_after = blocks() + first_block() - delay - input;
    return axis;
  }
};

std::vector<TransposedAxis> read_axes(const Call& call, Value x, Value weights) {
  const Window window = read_explicit_window(call, x, weights);
  const size_t count = window.size();
  const std::vector<int64_t> extras = read_per_axis(call, "output_padding", count, 0);
  std::vector<int64_t> shape = call.integers("output_shape");
  // Some exporters include the batch and the channels.
  if (shape.size() == count + 2) shape.erase(shape.begin(), shape.begin() + 2);
  if (!shape.empty() && shape.size() != count) {
    invalid("output_shape has {} entries, but needs {}", shape.size(), count);
  }
  const AutoPad padding = read_auto_pad(call);

  std::vector<TransposedAxis> axes;
  for (size_t i = 0; i < count; ++i) {
    TransposedAxis axis{window[i], x.shape()[2 + i], window[i].pad_before};
    require_equal(call.graph(), weights.shape()[2 + i], window[i].taps,
                  "sizes of weights and kernel");
    const Dim whole = (axis.input - 1) * window[i].stride + window[i].span() + extras[i];
    axis.output = whole - window[i].pad_before - window[i].pad_after;
    if (!shape.empty() || padding >= AutoPad::SameUpper) {
      axis.output = shape.empty() ? axis.input * window[i].stride : shape[i];
      axis.start = share_before(padding, max(whole - axis.output, 0));
    }
    require(call.graph(), less(0, axis.output), "an extent of {} gives an output of {}",
            {axis.input, axis.output});
    axes.push_back(axis);
  }
  return axes;
}

class TransposedConv {
 public:
  explicit TransposedConv(const Call& call)
      : x_(call.input(0)),
        bias_(call.nonempty_input(2)),
        groups_(call.integer("group", 1)),
        axes_(read_axes(call, x_, call.input(1))) {
    const Value weights = call.input(1);
    const Dim channels = require_equal(call.graph(), weights.extent(0), x_.extent(1),
                                       "channels of the weights and of the input");
    if (groups_ < 1 || groups_ > INT32_MAX) invalid("there cannot be {} groups", groups_);
    require(call.graph(), equal(floor_mod(channels, groups_), 0),
            "{} channels do not divide into {} groups", {channels, groups_});
    weights_ = swap_axes(split_axis(weights, 0, {groups_, floor_div(channels, groups_)}), 1, 2);
    outputs_ = weights_.extent(1);
    choose_phases();
  }

  Value build() const {
    Shape shape = {x_.extent(0), outputs_ * groups_};
    for (const TransposedAxis& axis : axes_) shape.push_back(axis.blocks() * axis.window.stride);
    Value y = reshape(phases(weights_, {}), shape);
    for (int i = 0; i < std::ssize(axes_); ++i) {
      y = slice(y, 2 + i, floor_mod(axes_[i].start, axes_[i].window.stride), axes_[i].output);
    }
    return y;
  }

 private:
  void choose_phases() {
    // As channels, the phases would make a depthwise convolution a slower kind.
    const bool depthwise = groups_ > 1 && outputs_ == 1 && weights_.extent(2) == 1;
    int64_t convolutions = 1;
    for (TransposedAxis& axis : axes_) {
      const int64_t stride = axis.window.stride;
      axis.together =
          stride > 1 && axis.window.dilation == 1 && (stride > kMostPhasesApart || !depthwise);
      const int64_t lengths = axis.window.taps % stride != 0 ? 2 : 1;
      convolutions *= axis.together ? lengths : stride;
      if (convolutions > kMostConvolutions) {
        refuse("its strides need over {} convolutions; use smaller ones, or no dilation",
               kMostConvolutions);
      }
    }
  }

  /// The shape [n, groups, outputs, (blocks, phases)...], with so many phases along the first axes,
  /// and all of them along the others.
  Shape phases_shape(const Shape& phases) const {
    Shape shape = {x_.extent(0), groups_, outputs_};
    for (size_t i = 0; i < axes_.size(); ++i) {
      shape.push_back(axes_[i].blocks());
      shape.push_back(i < phases.size() ? phases[i] : Dim(axes_[i].window.stride));
    }
    return shape;
  }

  /// `count` phases along axis `index` that meet no tap, and so hold the bias.
  Value untouched(Value weights, int index, int64_t count) const {
    const Value fill =
        bias_ ? split_axis(per_channel(bias_, x_.rank() + static_cast<int>(axes_.size())), 0,
                           {groups_, outputs_})
              : scalar_like(x_, 0.0);
    return broadcast_to(fill,
                        phases_shape(joined(part_of(weights.shape(), 1, 1 + index), {count})));
  }

  /// All phases along the axes that `window` has yet to reach. The weights are [groups, a phase
  /// axis for each axis that it has reached, outputs, channels, taps...].
  Value phases(Value weights, Window window) const {
    const size_t settled = window.size();
    if (settled == axes_.size()) return convolve(weights, window);
    const TransposedAxis& axis = axes_[settled];
    const int64_t stride = axis.window.stride;
    const int64_t dilation = axis.window.dilation;
    const auto index = static_cast<int>(settled);
    const int64_t tap_axis = 3 + 2 * index;
    window.emplace_back();
    if (axis.together) {
      // The first phases have one tap more than the others. The padding is sliced off again.
      const int64_t fewest = axis.window.taps / stride;
      const int64_t longer = axis.window.taps % stride;
      const int64_t most = fewest + (longer > 0 ? 1 : 0);
      const Value padded =
          pad(weights, tap_axis, 0, most * stride - axis.window.taps, scalar_like(weights, 0.0));
      const Value by_phase = split_axis(padded, tap_axis, {most, stride});
      const auto some_phases = [&](int64_t first, int64_t count, int64_t taps) {
        if (taps == 0) return untouched(weights, index, count);
        const Value flipped = slice(by_phase, tap_axis, taps - 1, taps, -1);
        const Value chosen = slice(flipped, tap_axis + 1, first, count);
        window.back() = axis.over_blocks(taps, 1, 0);
        return phases(move_axis(chosen, tap_axis + 1, 1 + index), window);
      };
      if (longer == 0) return some_phases(0, stride, most);
      return concat({some_phases(0, longer, most), some_phases(longer, stride - longer, fewest)},
                    4 + 2 * index);
    }

    std::vector<Value> parts(stride, untouched(weights, index, 1));
    const int64_t common = std::gcd(stride, dilation);
    const int64_t period = stride / common;
    for (int64_t first = 0; first < std::min(period, axis.window.taps); ++first) {
      const int64_t taps = ceil_div(axis.window.taps - first, period).value();
      const Value flipped = slice(weights, tap_axis, first + (taps - 1) * period, taps, -period);
      window.back() = axis.over_blocks(taps, dilation / common, first * dilation / stride);
      parts[first * dilation % stride] = phases(unsqueeze(flipped, {1 + index}), window);
    }
    return concat(parts, 4 + 2 * index);
  }

  Value convolve(Value weights, const Window& window) const {
    const int count = static_cast<int>(axes_.size());
    const Shape channels = part_of(weights.shape(), 0, count + 2);
    Value bias = bias_;
    if (bias) {
      bias = broadcast_to(reshape(bias, joined(joined({groups_}, Shape(count, 1)), {outputs_})),
                          channels);
    }
    const Value y = conv(x_, merge_axes(weights, 0, count + 2), bias, window, groups_);
    Axes interleaved = {0, 1, count + 2};
    for (int i = 0; i < count; ++i) interleaved.insert(interleaved.end(), {count + 3 + i, 2 + i});
    // With one phase the views would all cancel, and a bare convolution is what passes look for.
    if (std::ranges::all_of(part_of(channels, 1, count + 1), [](const Dim& n) { return n == 1; })) {
      return reshape(y, phases_shape(Shape(count, 1)));
    }
    return transpose(split_axis(y, 1, channels), interleaved);
  }

  Value x_;
  Value bias_;
  int64_t groups_;
  std::vector<TransposedAxis> axes_;
  /// [groups, outputs, channels, taps...], counting outputs and channels within a group.
  Value weights_;
  Dim outputs_;
};

}  // namespace

Results conv_transpose(const Call& call) { return {TransposedConv(call).build()}; }

}  // namespace nnplay::converter

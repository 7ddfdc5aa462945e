#include "converter/import/ops/window.h"

#include <algorithm>

namespace nnplay::converter {

std::vector<int64_t> read_per_axis(const Call& call, std::string_view name, size_t count,
                                   int64_t fallback) {
  std::vector<int64_t> values = call.integers(name);
  if (values.empty()) values.assign(count, fallback);
  if (values.size() != count)
    invalid("{} has {} entries, but needs {}", name, values.size(), count);
  for (const int64_t value : values) {
    if (value > INT32_MAX || value < INT32_MIN) invalid("{} has the entry {}", name, value);
  }
  return values;
}

AutoPad read_auto_pad(const Call& call) {
  return static_cast<AutoPad>(
      call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
}

Dim share_before(AutoPad padding, const Dim& total) {
  return padding == AutoPad::SameUpper ? floor_div(total, 2) : total - floor_div(total, 2);
}

Window read_explicit_window(const Call& call, Value x, Value weights) {
  if (x.rank() < 3 || (weights && weights.rank() != x.rank())) {
    invalid("the input {} needs a batch, channels and an axis for each of the window's",
            to_string(x.shape()));
  }
  const size_t axes = x.rank() - 2;
  const std::vector<int64_t> taps = weights && call.integers("kernel_shape").empty()
                                        ? values_of(part_of(weights.shape(), 2, weights.rank()))
                                        : read_per_axis(call, "kernel_shape", axes, 0);
  const std::vector<int64_t> strides = read_per_axis(call, "strides", axes, 1);
  const std::vector<int64_t> dilations = read_per_axis(call, "dilations", axes, 1);
  const std::vector<int64_t> pads = read_per_axis(call, "pads", 2 * axes, 0);
  const bool padded = read_auto_pad(call) == AutoPad::Explicit;

  Window window;
  for (size_t i = 0; i < axes; ++i) {
    if (std::min({taps[i], strides[i], dilations[i]}) < 1) {
      invalid("kernel sizes, strides and dilations must be positive, but axis {} has {}, {} and {}",
              i, taps[i], strides[i], dilations[i]);
    }
    if (taps[i] > INT32_MAX) invalid("the kernel's size cannot be {}", taps[i]);
    window.push_back(
        {taps[i], strides[i], dilations[i], padded ? pads[i] : 0, padded ? pads[axes + i] : 0});
  }
  return window;
}

Window read_window(const Call& call, Value x, Value weights) {
  Window window = read_explicit_window(call, x, weights);
  const AutoPad padding = read_auto_pad(call);
  const bool ceil_mode = !weights && call.flag("ceil_mode");
  for (size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    if (padding < AutoPad::SameUpper) {
      axis.round_up = ceil_mode;
      // Models rely on ONNX Runtime's pooling one window that overhangs by less than a stride.
      if (!weights && window_count(axis, x.shape()[2 + i]) == 0) axis.round_up = true;
      continue;
    }
    const Dim& extent = x.shape()[2 + i];
    const Dim reach = (ceil_div(extent, axis.stride) - 1) * axis.stride + axis.span();
    const Dim total = max(reach - extent, 0);
    axis.pad_before = share_before(padding, total);
    axis.pad_after = total - axis.pad_before;
  }
  return window;
}

}  // namespace nnplay::converter

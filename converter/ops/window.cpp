#include "converter/ops/window.h"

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

Window read_window(const Call& call, Value x, Value weights) {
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
  enum { kExplicit, kValid, kSameUpper, kSameLower };
  const int padding = call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});

  Window window;
  for (size_t i = 0; i < axes; ++i) {
    WindowAxis axis{taps[i], strides[i], dilations[i]};
    if (padding == kExplicit) {
      axis.pad_before = pads[i];
      axis.pad_after = pads[axes + i];
    }
    if (padding >= kSameUpper) {
      const Dim& extent = x.shape()[2 + i];
      const Dim reach = (ceil_div(extent, axis.stride) - 1) * axis.stride + axis.span();
      const Dim total = max(reach - extent, 0);
      const Dim half = floor_div(total, 2);
      axis.pad_before = padding == kSameUpper ? half : total - half;
      axis.pad_after = total - axis.pad_before;
    } else {
      axis.round_up = call.flag("ceil_mode");
    }
    window.push_back(axis);
  }
  return window;
}

}  // namespace nnplay::converter

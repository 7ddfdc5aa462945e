#include "converter/import/ops/resize_axes.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace nnplay::converter {
namespace {

/// An extent that is known only at run time is planned for as this.
constexpr int64_t kTypicalExtent = 32;
constexpr int kFloatDigits = 24;
/// With a scale that is a multiple of 1 / this, float32 multiplies any likely extent exactly.
constexpr int64_t kShortDenominator = 256;

/// floor(extent * scale), with the product rounded to float32 as ONNX Runtime rounds it, so that
/// 0.7 of 10 is 7. In integers, which keeps a dynamic size an expression.
Dim scaled_extent(const Dim& extent, double scale) {
  if (!(scale >= std::ldexp(1, -kFloatDigits) && scale < std::ldexp(1, kFloatDigits))) {
    invalid("a scale must be from 2^-24 to 2^24, but is {}", scale);
  }
  if (const double whole = scale * kShortDenominator; whole == std::floor(whole)) {
    const auto numerator = static_cast<int64_t>(whole);
    const int64_t common = std::gcd(numerator, kShortDenominator);
    return floor_div(extent * (numerator / common), kShortDenominator / common);
  }
  int exponent = 0;
  const auto digits = static_cast<int64_t>(std::ldexp(std::frexp(scale, &exponent), kFloatDigits));
  // Rounding adds half of the product's last place, which doubles wherever the product does.
  std::vector<Dim> halves = {0};
  for (int64_t half = 1; half < int64_t{1} << kFloatDigits; half *= 2) {
    halves.push_back(less_equal(ceil_div(half << kFloatDigits, digits), extent) * half);
  }
  return floor_div(extent * digits + max(halves), int64_t{1} << (kFloatDigits - exponent));
}

/// Absent if the node gives sizes.
Value scales_of(const Call& call) {
  if (!is_early_resize(call)) return call.nonempty_input(2);
  if (call.opset() >= 9) return call.input(1);
  const std::vector<double> scales =
      call.has("scales")
          ? call.reals("scales")
          : std::vector<double>{1, 1, call.real("height_scale"), call.real("width_scale")};
  return constant(call.graph(), Tensor::of_reals(scales));
}

void apply_scales(std::vector<ResizedAxis>& axes, Value scales) {
  std::vector<ResizedAxis*> unknown;
  std::vector<Value> extents;
  for (ResizedAxis& axis : axes) {
    axis.scale = element_of(cast(scales, ElementType::F32), axis.entry);
    if (const std::optional<double> scale = uniform_value(axis.scale)) {
      axis.output = scaled_extent(axis.input, *scale);
    } else {
      unknown.push_back(&axis);
      extents.push_back(reshape(cast(axis.scale * axis.input, ElementType::I64), {1}));
    }
  }
  if (!unknown.empty()) {
    const std::vector<Dim> outputs = read_dims(concat(extents, 0), {.typical = kTypicalExtent});
    for (size_t i = 0; i < unknown.size(); ++i) unknown[i]->output = outputs[i];
  }
  for (ResizedAxis& axis : axes) {
    axis.stretched = axis.output;
    axis.unit = axis.input;
  }
}

void apply_sizes(const Call& call, std::vector<ResizedAxis>& axes) {
  const std::vector<Dim> sizes =
      read_dims(call.list_input(3, std::ssize(axes)), {.typical = kTypicalExtent});
  for (ResizedAxis& axis : axes) {
    axis.output = axis.stretched = sizes[axis.entry];
    axis.unit = axis.input;
  }
  enum { kStretch, kNotLarger, kNotSmaller };
  const int policy =
      call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == kStretch) return;

  Dim stretched = axes[0].stretched;
  Dim unit = axes[0].unit;
  for (const ResizedAxis& axis : axes) {
    const Dim own = axis.stretched * unit;
    const Dim best = stretched * axis.unit;
    const Dim wins = policy == kNotLarger ? less(own, best) : less(best, own);
    stretched = select(wins, axis.stretched, stretched);
    unit = select(wins, axis.unit, unit);
  }
  for (ResizedAxis& axis : axes) {
    axis.stretched = stretched;
    axis.unit = unit;
    axis.output = floor_div(2 * axis.input * stretched + unit, 2 * unit);
  }
}

}  // namespace

bool ResizedAxis::is_exact() const {
  if (!scale) return stretched * input == output * unit;
  const std::optional<double> number = uniform_value(scale);
  return number && *number == std::floor(*number);
}

bool is_early_resize(const Call& call) { return call.opset() < 11 || call.input_count() == 2; }

Value element_of(Value vector, int64_t index) {
  while (vector.made_by<Concat>()) {
    int64_t rest = index;
    Value holder;
    for (const Value part : vector.node->inputs()) {
      if (!part.extent(0).is_constant()) break;
      if (rest < part.extent(0).value()) {
        holder = part;
        break;
      }
      rest -= part.extent(0).value();
    }
    if (!holder) break;
    vector = holder;
    index = rest;
  }
  return pick(vector, 0, index);
}

std::vector<ResizedAxis> read_resized_axes(const Call& call) {
  const Value x = call.input(0);
  Axes listed = call.integers("axes");
  for (int axis = 0; !call.has("axes") && axis < x.rank(); ++axis) listed.push_back(axis);
  const int entries = static_cast<int>(listed.size());
  std::vector<ResizedAxis> axes;
  for (int entry = 0; entry < entries; ++entry) {
    const int axis = normalise_axis(listed[entry], x.rank());
    if (std::ranges::count(axes, axis, &ResizedAxis::axis) > 0)
      invalid("axis {} is given twice", axis);
    axes.push_back({.axis = axis, .input = x.extent(axis), .entry = entry, .entries = entries});
  }
  if (axes.empty()) return axes;
  std::ranges::sort(axes, {}, &ResizedAxis::axis);

  const Value sizes = call.nonempty_input(3);
  const Value list = sizes ? sizes : scales_of(call);
  if (!list || list.rank() != 1) invalid("it needs a vector of either scales or sizes");
  require_equal(call.graph(), list.extent(0), entries, "numbers of scales or sizes and of axes");
  if (sizes) {
    call.ignore_input(2);  // opset 11 requires scales even beside sizes, which decide
    apply_sizes(call, axes);
  } else {
    call.ignore({"keep_aspect_ratio_policy"});  // which applies only to sizes
    apply_scales(axes, list);
  }
  for (ResizedAxis& axis : axes) {
    require(call.graph(), less_equal(0, axis.output), "axis {} cannot be resized to {}",
            {axis.axis, axis.output});
    if (axis.output.from_data() && axis.output != axis.input) axis.output = max(axis.output, 0);
  }
  return axes;
}

}  // namespace nnplay::converter

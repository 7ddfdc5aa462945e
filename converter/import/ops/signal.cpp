// Fourier transforms, and the windows and filter banks that go with them.
#include "converter/ir/builder/signal.h"

#include <numbers>

#include "converter/import/expansion/call.h"

namespace nnplay::converter {
namespace {

/// A length that is known only at run time is planned for as this.
constexpr int64_t kTypicalSignalLength = 256;

Dim length_input(const Call& call, int index, int64_t least) {
  const Dim length = call.dim_input(index, {.typical = kTypicalSignalLength});
  require(call.graph(), less_equal(least, length), "input {} must be at least {}, but is {}",
          {index, least, length});
  return max(length, least);
}

Dim one_side_of(const Dim& length) { return floor_div(length, 2) + 1; }

/// The real signal whose spectrum starts with `x`. A bin and its missing mirror image add up to
/// twice its real part.
Value inverse_of_one_side(Value x, const Dim& length) {
  const Dim bins = min(x.extent(-2), one_side_of(length));
  const Value weights = (2.0 - cast(is_own_mirror(x.graph(), bins, length), x.element())) / length;
  return fourier(slice(x, -2, 0, bins) * weights,
                 {.length = length, .results = length, .complex = false, .inverse = true});
}

Results dft(const Call& call) {
  const Value input = call.input(0);
  const std::vector<int64_t> given =
      call.integers_or_input("axis", 2).value_or(Axes{call.opset() < 20 ? 1 : -2});
  if (given.size() != 1) invalid("the axis must be one number");
  const int axis = normalise_axis(given[0], input.rank());
  if (axis == input.rank() - 1) invalid("the last axis holds complex parts, and is no signal");

  const Value x = move_axis(input, axis, -2);
  const bool inverse = call.flag("inverse");
  const bool one_sided = call.flag("onesided");
  Dim length = inverse && one_sided ? 2 * (x.extent(-2) - 1) : x.extent(-2);
  if (call.nonempty_input(1)) length = length_input(call, 1, 1);
  if (inverse && one_sided) return {move_axis(inverse_of_one_side(x, length), -2, axis)};
  const Value y = fourier(
      x,
      {.length = length, .results = one_sided ? one_side_of(length) : length, .inverse = inverse});
  return {move_axis(inverse ? y / length : y, -2, axis)};
}

Results stft(const Call& call) {
  Value x = call.input(0);
  // PyTorch leaves out the last axis of a real signal.
  if (x.rank() == 2) x = unsqueeze(x, {2});
  if (x.rank() != 3)
    invalid("the signal must be [batch, samples, 1 or 2], not {}", to_string(x.shape()));
  const Dim step = length_input(call, 1, 1);
  const Value window = call.nonempty_input(2);
  Dim length = window ? window.extent(0) : x.extent(1);
  if (call.nonempty_input(3)) {
    const Dim given = length_input(call, 3, 1);
    length =
        window ? require_equal(call.graph(), length, given, "lengths of window and frame") : given;
  }
  require(call.graph(), less_equal(length, x.extent(1)),
          "the input is too small: a frame of {} does not fit a signal of {}",
          {length, x.extent(1)});
  const Dim count = floor_div(x.extent(1) - length, step) + 1;
  Value frames = swap_axes(windows(x, 1, count, step, length), 2, 3);
  if (window) frames = frames * reshape(window, {length, 1});
  return {fourier(frames, {length, call.flag("onesided", true) ? one_side_of(length) : length})};
}

Results in_output_type(const Call& call, Value y) {
  return {converted(y, call.element_type("output_datatype", ElementType::F32))};
}

/// mean - first * cos(angle) + second * cos(2 * angle), over one turn.
Results cosine_window(const Call& call, double mean, double first, double second = 0) {
  const Dim size = length_input(call, 0, 0);
  const Dim period = call.flag("periodic", true) ? size : size - 1;
  const Value angle = iota(call.graph(), size, ElementType::F64) * (2 * std::numbers::pi) / period;
  const Value y = mean - apply(MapOp::Cos, angle) * first;
  return in_output_type(call, second == 0 ? y : y + apply(MapOp::Cos, angle * 2.0) * second);
}

Results hann_window(const Call& call) { return cosine_window(call, 0.5, 0.5); }
Results blackman_window(const Call& call) { return cosine_window(call, 0.42, 0.5, 0.08); }

Results hamming_window(const Call& call) {
  if (call.opset() < 29) return cosine_window(call, 25.0 / 46, 21.0 / 46);
  return cosine_window(call, call.real("alpha", 0.54F), call.real("beta", 0.46F));
}

Results mel_weight_matrix(const Call& call) {
  Graph& graph = call.graph();
  const Dim bands = length_input(call, 0, 0);
  const Dim length = length_input(call, 1, 0);
  const auto number = [&](int index) {
    return cast(reshape(call.input(index), {}), ElementType::F64);
  };
  // The mel scale is proportional to log(1 + hertz / 700). The bands' corners are even on it.
  constexpr double kKneeHertz = 700;
  const auto pitch = [&](int index) { return apply(MapOp::Log, number(index) / kKneeHertz + 1.0); };
  const Value low = pitch(3);
  const Value pitches =
      iota(graph, bands + 2, ElementType::F64) * ((pitch(4) - low) / (bands + 2)) + low;
  const Value hertz = (apply(MapOp::Exp, pitches) - 1.0) * kKneeHertz;
  const Value corners = apply(MapOp::Floor, hertz * (length + 1) / number(2));

  // Whole numbers, whose quotient has the same bits in float32 as when it is rounded to that.
  const ElementType type =
      call.element_type("output_datatype", ElementType::F32) == ElementType::F32 ? ElementType::F32
                                                                                 : ElementType::F64;
  const auto corner = [&](int index) { return cast(slice(corners, 0, index, bands), type); };
  const Value peak = corner(1);
  const Value rise = max(peak - corner(0), 1.0);
  const Value fall = max(corner(2) - peak, 1.0);
  const Value bin = leading_iota(graph, one_side_of(length), 2, type);
  return in_output_type(call,
                        max(min((bin - (peak - rise)) / rise, (peak + fall - bin) / fall), 0.0));
}

constexpr Operator kSignalRows[] = {
    {"BlackmanWindow", blackman_window},    {"DFT", dft, "`axis` must be constant."},
    {"HammingWindow", hamming_window},      {"HannWindow", hann_window},
    {"MelWeightMatrix", mel_weight_matrix}, {"STFT", stft},
};

}  // namespace

extern const Family kSignalOperators = {"Signals", kSignalRows};

}  // namespace nnplay::converter

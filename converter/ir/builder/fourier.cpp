// The builder's Fourier transform. A length with small factors goes straight to the step. Any other
// becomes, by Bluestein's identity, a convolution whose length is a power of two.
#include <numbers>

#include "converter/ir/builder/signal.h"
#include "converter/ir/graph/signal_primitives.h"

namespace nnplay::converter {
namespace {

/// A pass costs as much as its radix, and above about this three longer transforms cost less.
constexpr int64_t kLargestRadix = 61;
/// Keeps the square of a position in the convolution within int64.
constexpr int64_t kLongestSignal = int64_t{1} << 30;

bool has_small_factors(const Dim& length) {
  if (!length.is_constant()) return false;
  int64_t rest = length.value();
  for (int64_t factor = 2; factor <= kLargestRadix; ++factor) {
    while (rest % factor == 0) rest /= factor;
  }
  return rest == 1;
}

Dim power_of_two_from(const Dim& least) {
  std::vector<Dim> powers = {1};
  for (int64_t power = 1; power <= kLongestSignal; power *= 2) {
    powers.push_back(less(power, least) * (2 * power));
  }
  return max(powers);
}

/// exp(-2 pi i * steps / whole), or its conjugate, as [steps, 2].
Value rotations(Value steps, const Dim& whole, bool conjugate, ElementType type) {
  const Value angles = unsqueeze(cast(steps, ElementType::F64), {1}) / whole *
                       ((conjugate ? 2 : -2) * std::numbers::pi);
  return concat({cast(apply(MapOp::Cos, angles), type), cast(apply(MapOp::Sin, angles), type)}, 1);
}

/// x may be real.
Value complex_product(Value x, Value y) {
  if (x.extent(-1) == 1) return x * y;
  const auto part = [](Value z, int index) { return slice(z, -1, index, 1); };
  return concat({part(x, 0) * part(y, 0) - part(x, 1) * part(y, 1),
                 part(x, 0) * part(y, 1) + part(x, 1) * part(y, 0)},
                -1);
}

Value fft(Value x, const Fourier& transform) {
  const Value roots = rotations(iota(x.graph(), transform.length), transform.length,
                                transform.inverse, x.element());
  const Shape shape =
      joined(part_of(x.shape(), 0, x.rank() - 2), {transform.results, transform.complex ? 2 : 1});
  return add_primitive(Fft{}, {x, roots}, {x.element(), shape});
}

/// As 2jk = j^2 + k^2 - (k - j)^2, the transform is chirp * convolution(chirp * x, 1 / chirp).
Value bluestein(Value x, const Fourier& transform) {
  Graph& graph = x.graph();
  const Dim& length = transform.length;
  const auto chirp = [&](Value j, bool conjugate) {
    const Value steps = apply(MapOp::Mod, j * j, scalar_like(j, 2 * length));
    return rotations(steps, 2 * length, conjugate != transform.inverse, x.element());
  };
  const Dim padded = power_of_two_from(2 * length - 1);
  const Fourier forward = {padded, padded};
  const Value j = iota(graph, padded);
  const Value filter = fft(chirp(min(j, scalar_like(j, padded) - j), true), forward) / padded;

  const Dim used = min(x.extent(-2), length);
  const Value signal = complex_product(slice(x, -2, 0, used), chirp(iota(graph, used), false));
  const Value convolved = fft(complex_product(fft(signal, forward), filter),
                              {.length = padded, .results = transform.results, .inverse = true});
  const Value y = complex_product(convolved, chirp(iota(graph, transform.results), false));
  const Value real = slice(y, -1, 0, 1);
  if (!transform.complex) return real;
  if (x.extent(-1) == 2) return y;
  // Noise in place of an imaginary part of zero would swing the phase between pi and -pi.
  const Value is_real = is_own_mirror(graph, transform.results, length);
  return concat({real, select(is_real, scalar_like(y, 0.0), slice(y, -1, 1, 1))}, -1);
}

}  // namespace

Value is_own_mirror(Graph& graph, const Dim& bins, const Dim& length) {
  const Value bin = leading_iota(graph, bins, 2, ElementType::I64);
  return either(equal(bin, 0.0), equal(bin * 2.0, length));
}

Value fourier(Value x, const Fourier& transform) {
  if (!is_float(x.element())) invalid("{} has no Fourier transform", to_string(x.type()));
  const Dim& length = transform.length;
  require(x.graph(), both(less(0, length), less_equal(length, kLongestSignal)),
          "a transform's length must be from 1 to 2^30, but is {}", {length});
  const Dim parts = x.extent(-1);
  require(x.graph(), either(equal(parts, 1), equal(parts, 2)),
          "the last axis must hold a real number or a complex one, but has extent {}", {parts});
  if (!parts.is_constant()) x = pad(x, -1, 0, 2 - parts, scalar_like(x, 0.0));
  return has_small_factors(length) ? fft(x, transform) : bluestein(x, transform);
}

}  // namespace nnplay::converter

#include "converter/passes/exactness.h"

#include <algorithm>
#include <utility>

#include "converter/builder/narrow_tensor.h"

namespace nnplay::converter {
namespace {

/// Hand-written filters stay well within this many steps. Trained weights exceed it even in
/// bfloat16, since the small ones have finer steps than the large.
constexpr double kMostSteps = 4096;

/// 16-bit floats are widened before any arithmetic, so a pass meets none.
const Tensor& stored_tensor(Value constant) {
  return under_views(constant).made_by<Constant>()->tensor;
}

/// Euclid's algorithm, which is exact on floats as fmod is.
double common_step(double x, double y) {
  while (y != 0) x = std::exchange(y, std::fmod(x, y));
  return x;
}

}  // namespace

Magnitudes Magnitudes::of(const Tensor& tensor) {
  Magnitudes found;
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const double number = tensor.real(i);
    const double size = std::isnan(number) ? HUGE_VAL : std::abs(number);
    found.least = std::min(found.least, size);
    if (size != 0) found.least_nonzero = std::min(found.least_nonzero, size);
    found.largest = std::max(found.largest, size);
  }
  return found;
}

Magnitudes magnitudes_of(Value constant) { return Magnitudes::of(stored_tensor(constant)); }

bool has_at_most_bits(Value constant, int bits) {
  return std::ranges::all_of(stored_tensor(constant).reals(), [&](double number) {
    int exponent = 0;
    const double significand = std::ldexp(std::frexp(number, &exponent), bits);
    return significand == std::floor(significand);
  });
}

bool is_hand_written(const Node& layer) {
  const Value weights = layer.input(kWeights);
  const int64_t outputs = weights.extent(layer.as<Conv>() ? 0 : -1).value();
  const Tensor& tensor = stored_tensor(weights);
  int64_t terms = 0;
  double step = 0;
  double largest = 0;
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const double size = std::abs(tensor.real(i));
    if (size == 0 || !std::isfinite(size)) continue;
    step = common_step(size, step);
    largest = std::max(largest, size);
    if (++terms > outputs && largest > kMostSteps * step) return false;
  }
  return true;
}

}  // namespace nnplay::converter

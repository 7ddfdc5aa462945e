#include "converter/passes/rewriting/exactness.h"

#include <algorithm>
#include <utility>

namespace nnplay::converter {
namespace {

/// Hand-written filters stay well within this many steps. Trained weights exceed it even in
/// bfloat16, since the small ones have finer steps than the large.
constexpr double kMostSteps = 4096;
/// One filter has so few weights that it takes a coarser grid to tell.
constexpr double kMostStepsInAFilter = 64;
/// The filters that training has let die end among the denormals, which are a grid too.
constexpr double kDeadFilter = 1e-20;

/// Euclid's algorithm, which is exact on floats as fmod is.
double common_step(double x, double y) {
  while (y != 0) x = std::exchange(y, std::fmod(x, y));
  return x;
}

/// Whether `count` weights, `stride` apart, are not all zero, and are small multiples of one step.
bool is_written_filter(const Tensor& tensor, int64_t first, int64_t stride, int64_t count) {
  double step = 0;
  double largest = 0;
  for (int64_t i = 0; i < count && largest <= kMostStepsInAFilter * step; ++i) {
    const double size = std::abs(tensor.real(first + i * stride));
    if (!std::isfinite(size)) continue;
    step = common_step(size, step);
    largest = std::max(largest, size);
  }
  return count > 1 && largest > kDeadFilter && largest <= kMostStepsInAFilter * step;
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
  // A view may have transposed the weights, so each filter is sought both as a row and as a column.
  const int64_t length = outputs > 0 ? tensor.count() / outputs : 0;
  for (int64_t i = 0; i < outputs; ++i) {
    if (is_written_filter(tensor, i * length, 1, length)) return true;
    if (is_written_filter(tensor, i, outputs, length)) return true;
  }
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

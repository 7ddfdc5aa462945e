#include "converter/passes/rewriting/exactness.h"

#include <algorithm>
#include <bit>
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

/// Euclid's algorithm, which is exact on floats as fmod is. That is slow, so it gives up with some
/// step below `finest` once the true one must be.
double common_step(double x, double y, double finest) {
  while (y != 0 && y >= finest) x = std::exchange(y, std::fmod(x, y));
  return y != 0 ? y : x;
}

/// Magnitudes are ordered as their bits are, and a loop on integers runs in vectors.
Magnitudes magnitudes_of_floats(const Tensor& tensor) {
  constexpr auto kInfinity = std::bit_cast<int32_t>(HUGE_VALF);
  int32_t least = kInfinity;
  int32_t least_nonzero = kInfinity;
  int32_t largest = 0;
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const int32_t size = tensor.at<int32_t>(i) & INT32_MAX;
    least = std::min(least, size);
    least_nonzero = std::min(least_nonzero, size | (-int32_t{size == 0} & kInfinity));
    largest = std::max(largest, size);
  }
  return {std::bit_cast<float>(least), std::bit_cast<float>(least_nonzero),
          std::bit_cast<float>(std::min(largest, kInfinity))};
}

/// Whether `count` weights, `stride` apart, are not all zero, and are small multiples of one step.
bool is_written_filter(const Tensor& tensor, int64_t first, int64_t stride, int64_t count) {
  double step = 0;
  double largest = 0;
  for (int64_t i = 0; i < count && largest <= kMostStepsInAFilter * step; ++i) {
    const double size = std::abs(tensor.real(first + i * stride));
    if (!std::isfinite(size)) continue;
    largest = std::max(largest, size);
    step = common_step(size, step, largest / kMostStepsInAFilter);
  }
  return count > 1 && largest > kDeadFilter && largest <= kMostStepsInAFilter * step;
}

}  // namespace

Magnitudes Magnitudes::of(const Tensor& tensor) {
  if (tensor.type() == ElementType::F32) return magnitudes_of_floats(tensor);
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
    largest = std::max(largest, size);
    step = common_step(size, step, largest / kMostSteps);
    if (++terms > outputs && largest > kMostSteps * step) return false;
  }
  return true;
}

}  // namespace nnplay::converter

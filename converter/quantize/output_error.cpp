#include "converter/quantize/output_error.h"

#include <algorithm>
#include <cmath>

#include "converter/backend/evaluate.h"
#include "converter/base/error.h"
#include "converter/import/onnx/model.h"
#include "nnplay/nnplay.hpp"

namespace nnplay::converter {

Tensor readable(const TensorView& view) {
  Tensor tensor(element_type_of(view.type()), {view.shape().begin(), view.shape().end()},
                static_cast<const std::byte*>(view.data()), nullptr);
  if (tensor.bytes().size() != view.bytes().size()) {
    refuse("a tensor's data does not fit its shape");
  }
  if (!is_float(tensor.type()) || size_of(tensor.type()) > 2) return tensor;
  return cast_tensor(tensor, ElementType::F32);
}

void ErrorMeter::add(const TensorView& actual_view, const TensorView& expected_view) {
  const Tensor actual = readable(actual_view);
  const Tensor expected = readable(expected_view);
  counts_mismatches_ = !is_float(expected.type()) && size_of(expected.type()) > 2;
  const bool same_shape = actual.shape() == expected.shape();
  if (same_shape && is_float(expected.type())) parts_.add(actual, expected);
  double product = 0;
  double actual_square = 0;
  double expected_square = 0;
  double largest_difference = 0;
  double largest_value = 0;
  for (int64_t i = 0; i < expected.count(); ++i) {
    const double wanted = expected.real(i);
    const double got = same_shape ? actual.real(i) : 0;
    // A NaN or an infinity that both have, as from a mask, says nothing.
    if (!std::isfinite(wanted) && (got == wanted || (std::isnan(got) && std::isnan(wanted)))) {
      continue;
    }
    difference_ +=
        counts_mismatches_ ? !same_shape || got != wanted : (got - wanted) * (got - wanted);
    magnitude_ += counts_mismatches_ ? 1 : wanted * wanted;
    product += got * wanted;
    actual_square += got * got;
    expected_square += wanted * wanted;
    largest_difference = std::max(largest_difference, std::abs(got - wanted));
    largest_value = std::max(largest_value, std::abs(wanted));
  }
  if (is_float(expected.type())) peak_ = std::max(peak_, largest_difference / largest_value);
  // Where nothing is expected, what came in its place is the measure.
  for (int64_t i = 0; expected.count() == 0 && i < actual.count(); ++i) {
    const double square = counts_mismatches_ ? 1 : actual.real(i) * actual.real(i);
    difference_ += square;
    magnitude_ += square;
  }
  const double cosine = product / std::sqrt(actual_square * expected_square);
  cosines_ += std::isfinite(cosine) ? cosine : static_cast<double>(actual == expected);
  ++samples_;
}

double ErrorMeter::overall_error() const {
  if (difference_ == 0) return 0;
  const double ratio = difference_ / magnitude_;
  return std::isnan(ratio) ? HUGE_VAL : counts_mismatches_ ? ratio : std::sqrt(ratio);
}

OutputError ErrorMeter::result() const {
  // A part that is nearly the whole says nothing new.
  constexpr double kClearlyWorse = 1.1;
  const double overall = overall_error();
  const PartError part = parts_.worst();
  return {.error = std::max(overall, part.error),
          .cosine = samples_ == 0 ? 1 : cosines_ / static_cast<double>(samples_),
          .worst_part = part.error > kClearlyWorse * overall ? part.place : "",
          .overall_error = overall,
          .peak_error = peak_};
}

double largest_error(const std::vector<OutputError>& outputs, double OutputError::* measure) {
  double largest = 0;
  for (const OutputError& output : outputs) largest = std::max(largest, output.*measure);
  return largest;
}

}  // namespace nnplay::converter

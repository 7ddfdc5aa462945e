#include "converter/quantize/output_parts.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "converter/ir/graph/primitives.h"

namespace nnplay::converter {
namespace {

using Slices = std::vector<PartMeter::Slice>;
/// Positions along an axis.
using Part = std::vector<int64_t>;

/// A longer axis is not one of channels.
constexpr int64_t kMostChannels = 4096;
/// A piece is faint if its root mean square is this many times smaller than the whole's.
constexpr double kFaint = 4;
/// Channels are of another scale if their largest values are all this many times smaller.
constexpr double kGap = 16;
/// Fewer values do not tell a channel's scale.
constexpr int64_t kFewestValues = 16;

PartMeter::Slice total_of(const Slices& slices, const Part& part) {
  PartMeter::Slice total;
  for (const int64_t at : part) {
    total.difference += slices[at].difference;
    total.magnitude += slices[at].magnitude;
    total.count += slices[at].count;
  }
  return total;
}

Part positions(int64_t begin, int64_t end) {
  Part part(end - begin);
  std::iota(part.begin(), part.end(), begin);
  return part;
}

std::vector<Part> faint_pieces(const Slices& slices, const std::vector<int64_t>& ends) {
  const auto mean_square = [&](const Part& part) {
    const PartMeter::Slice total = total_of(slices, part);
    return total.magnitude / static_cast<double>(std::max<int64_t>(total.count, 1));
  };
  const double of_whole = mean_square(positions(0, std::ssize(slices)));
  std::vector<Part> parts;
  for (int64_t begin = 0; const int64_t end : ends) {
    Part piece = positions(std::exchange(begin, end), end);
    if (kFaint * kFaint * mean_square(piece) < of_whole) parts.push_back(std::move(piece));
  }
  return parts;
}

/// The channels of each scale.
std::vector<Part> scales_of(const Slices& slices) {
  // What may be probabilities has the scale of 1, however unlikely it was on the samples.
  const auto scale = [&](int64_t at) {
    return slices[at].is_signed ? slices[at].largest : std::max(slices[at].largest, 1.0);
  };
  if (slices.empty() || slices[0].count < kFewestValues) return {};
  Part order = positions(0, std::ssize(slices));
  std::ranges::sort(order, {}, scale);
  std::vector<Part> parts;
  for (size_t i = 0; i < order.size(); ++i) {
    if (i == 0 || scale(order[i]) > kGap * scale(order[i - 1])) parts.emplace_back();
    parts.back().push_back(order[i]);
  }
  return parts.size() > 1 ? parts : std::vector<Part>{};
}

std::string place_of(Part part, size_t axis) {
  constexpr size_t kMostRanges = 4;
  std::ranges::sort(part);
  std::vector<std::string> ranges;
  size_t first = 0;
  for (size_t last = 0; first < part.size() && ranges.size() < kMostRanges; first = ++last) {
    while (last + 1 < part.size() && part[last + 1] == part[last] + 1) ++last;
    ranges.push_back(last == first ? std::to_string(part[first])
                                   : fmt::format("{} to {}", part[first], part[last]));
  }
  return fmt::format("{}{} along axis {}", fmt::join(ranges, ", "),
                     first < part.size() ? " and more" : "", axis);
}

}  // namespace

Pieces Pieces::of(Value output) {
  if (const auto* transpose = output.made_by<Transpose>()) {
    Pieces pieces = of(output.node->input(0));
    const std::vector<int>& order = transpose->permutation;
    if (pieces.axis >= 0) {
      pieces.axis = static_cast<int>(std::ranges::find(order, pieces.axis) - order.begin());
    }
    return pieces;
  }
  const auto* concat = output.made_by<Concat>();
  if (concat == nullptr) return {};
  Pieces pieces{concat->axis};
  int64_t end = 0;
  for (const Value input : output.node->inputs()) {
    if (!input.extent(concat->axis).is_constant()) return {};
    pieces.ends.push_back(end += input.extent(concat->axis).value());
  }
  return pieces;
}

void PartMeter::add(const Tensor& actual, const Tensor& expected) {
  const std::vector<int64_t>& shape = expected.shape();
  if (axes_.empty()) {
    for (const int64_t extent : shape) {
      axes_.emplace_back(extent > 1 && extent <= kMostChannels ? extent : 0);
    }
  }
  const std::vector<double> wanted = expected.reals();
  const std::vector<double> got = actual.reals();
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    Slices& slices = axes_[axis];
    if (std::ssize(slices) != shape[axis]) slices.clear();
    for (int64_t i = 0, at = 0; !slices.empty() && i < expected.count();) {
      Slice& slice = slices[at];
      at = at + 1 < shape[axis] ? at + 1 : 0;
      for (const int64_t end = i + stride; i < end; ++i) {
        const double difference = got[i] - wanted[i];
        if (!std::isfinite(difference)) continue;
        slice.difference += difference * difference;
        slice.magnitude += wanted[i] * wanted[i];
        slice.largest = std::max(slice.largest, std::abs(wanted[i]));
        slice.is_signed = slice.is_signed || wanted[i] < 0;
        ++slice.count;
      }
    }
  }
}

PartError PartMeter::worst() const {
  PartError worst;
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    const Slices& slices = axes_[axis];
    std::vector<Part> parts = scales_of(slices);
    if (std::cmp_equal(axis, pieces_.axis) && !slices.empty()) {
      std::ranges::move(faint_pieces(slices, pieces_.ends), std::back_inserter(parts));
    }
    for (const Part& part : parts) {
      const Slice total = total_of(slices, part);
      const double error = total.magnitude > 0 ? std::sqrt(total.difference / total.magnitude) : 0;
      if (error > worst.error) worst = {error, place_of(part, axis)};
    }
  }
  return worst;
}

}  // namespace nnplay::converter

// The builder's resampling and Fourier transforms, on float32 and float64.
#pragma once

#include "converter/ir/builder/builder.h"

namespace nnplay::converter {

/// What each output along an axis is made of. Both tensors are [taps, outputs...]: with the taps
/// outermost, the arithmetic that makes them has long rows. Their types are free.
struct Taps {
  Value indices;
  Value weights;
};

/// 0, 1, .. count - 1 along the first of `rank` axes.
Value leading_iota(Graph& graph, const Dim& count, int rank, ElementType type);

enum class Filter { Nearest, Linear, Cubic };

struct Interpolation {
  Filter filter = Filter::Linear;
  /// The slope of Keys's cubic at distance 1.
  double cubic_slope = -0.75;
  /// To antialias: a scalar below 1 that distances are multiplied by, and how many taps that makes
  /// on each side.
  Value squeeze;
  Dim reach;

  /// Taps on each side without antialiasing.
  int64_t radius() const { return filter == Filter::Cubic ? 2 : 1; }
};

/// The taps around each position, in its type, which may lie outside the axis. Nearest takes ties
/// to even.
Taps taps_around(Value positions, const Interpolation& interpolation);
/// Whether each position lies from 0 to extent - 1; and the nearest position that does.
Value is_inside(Value positions, const Dim& extent);
Value clamped(Value positions, const Dim& extent);

/// x [b, c, h, w] becomes [b, c, p, q] by `rows` [taps, b or 1, p] and `columns` [taps, b or 1, q].
/// If h is 1, `rows` may be absent. With `maximum` the largest term stands in for the sum.
Value resample(Value x, const Taps& rows, const Taps& columns, bool maximum = false);

/// The same sums in float32, of uint8 pixels that are never widened as a whole.
Value resample_bytes(Value x, const Taps& rows, const Taps& columns);

/// x [b, c, spatial...] becomes [b, c, points] by a Taps [taps, b, points] for each spatial axis.
/// With `zero_outside`, a tap that lies outside reads zero; without, none may.
Value sample_points(Value x, const std::vector<Taps>& axes, bool zero_outside);

struct Fourier {
  /// The signal is cut, or padded with zeros, to this length.
  Dim length;
  /// How many results to keep, and whether with their imaginary parts.
  Dim results;
  bool complex = true;
  /// Turns the other way. Nothing is divided by the length.
  bool inverse = false;
};

/// [bins, 1]: whether each bin is the first or the middle one, which for a real signal are real.
Value is_own_mirror(Graph& graph, const Dim& bins, const Dim& length);

/// The discrete Fourier transform of x [..., samples, 1 or 2], in time n log n for any length.
Value fourier(Value x, const Fourier& transform);

}  // namespace nnplay::converter

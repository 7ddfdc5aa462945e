// What a constant's numbers say about the float32 arithmetic that is done with them.
#pragma once

#include <cmath>

#include "converter/ir/builder/builder.h"

namespace nnplay::converter {

/// No rewrite moves a larger factor: it could overflow in its new place, or lift a denormal that
/// was flushed there to a size that matters.
inline constexpr double kLargestFactor = 0x1p32;

struct Magnitudes {
  double least = HUGE_VAL;
  double least_nonzero = HUGE_VAL;
  /// Infinite if there is a NaN.
  double largest = 0;

  static Magnitudes of(const Tensor& tensor);
};

/// For a view, they are those of the whole constant behind it, which takes no copy.
Magnitudes magnitudes_of(Value constant);

/// Whether each element is zero or has at most so many significant bits. With one, they are powers
/// of two, by which a product is exact.
bool has_at_most_bits(Value constant, int bits);

/// Whether a constant's elements are such as people choose (3, 0.75, 255), and not measured.
inline bool has_round_numbers(Value constant) { return has_at_most_bits(constant, 8); }

/// Whether the constant weights of a Conv or MatMul may give exact sums, which trained ones never
/// do: they select, or they are small multiples of one step, as in a box blur or a Sobel filter.
/// One such filter among others is enough.
///
/// The multiples must be exact, since only then can a sum be. Winograd's guard, `as_trained`, runs
/// after scales have been folded into the weights, and so allows for their rounding.
bool is_hand_written(const Node& layer);

}  // namespace nnplay::converter

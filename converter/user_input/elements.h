// The elements of tensors, whatever their type.
#pragma once

#include <span>
#include <vector>

#include "nnplay/converter.hpp"
#include "nnplay/nnplay.hpp"

namespace nnplay {

/// The bytes of a dense tensor. Throws if they are too many to count.
size_t dense_bytes(nnp_type type, std::span<const int64_t> shape);

/// A dense tensor's values.
std::vector<double> to_doubles(const TensorView& tensor);

/// Whether a user who gives `from` can only have meant the same numbers as `to`: both are integers,
/// both are floating-point, or `from` is what NumPy makes by default, int64 or float64. Bytes are
/// not taken for floats, since they are likely to be pixels that still need normalising.
bool is_convertible(nnp_type from, nnp_type to);

/// Converts between such types. A float is rounded to a shorter type; throws if a value is out of
/// range, or would change in any other way.
Array convert_elements(const Array& array, nnp_type type);

}  // namespace nnplay

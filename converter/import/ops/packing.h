// Fields of bits in unsigned integers. These join their results with `concat`, and never broadcast,
// so that weights of any size fold.
#pragma once

#include "converter/import/expansion/call.h"

namespace nnplay::converter {

/// So many bits of each element, from bit `first` on.
Value bit_field(Value x, int64_t first, int64_t bits);

/// Reads the last axis of x as a string of bits, `from` in each element and the lowest first, and
/// cuts it into `count` fields of `to` bits, as uint8, uint32 or uint64. Past its end are zeros.
Value regroup_bits(Value x, int64_t from, int64_t to, const Dim& count);

/// In gguf_blocks.cpp.
Results dequantize_packed(const Call& call);

}  // namespace nnplay::converter

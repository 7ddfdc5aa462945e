// The short ways of a `map` step over bytes. They change no bit of the result.
//
// `code` has been checked, and its last result is y's slot. The tensors are arranged.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "src/steps/elementwise/map_call.h"

namespace nnplay::player {

/// Joins a read's Cast from bytes with its Dequantize, and a last Quantize with its Cast to bytes.
/// That makes one pass of three, since the tensor need not be staged.
void join_byte_casts(std::vector<MapInstruction>& code, std::span<const Tensor> reads,
                     const Tensor& y);

/// The parameters, if joined code only adds two reads of bytes and makes bytes of the sum.
std::optional<nnp_byte_sum> as_byte_sum(std::span<const MapInstruction> code);

/// Whether all is bytes, which the set's kernels can compute on where they lie.
bool suits_byte_lanes(const nnp_kernels& kernels, std::span<const MapInstruction> code,
                      std::span<const Tensor> reads, const Tensor& y);

using ByteTable = std::array<uint8_t, 256>;

/// Whether y's bytes depend only on those of one read, and a table would give them sooner.
bool suits_a_table(std::span<const MapInstruction> code, std::span<const Tensor> reads,
                   const Tensor& y);

/// Runs the code on every byte.
ByteTable tabulate(const nnp_kernels& kernels, std::span<const MapInstruction> code, ElementType x,
                   ElementType y);

}  // namespace nnplay::player

// An instruction of a `map` step as one call of a kernel.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/integer.h"
#include "kernels/map.h"
#include "schema/map_op.h"
#include "src/steps/step.h"

namespace nnplay::player {

using schema::MapInstruction;

/// The slots of the operands, with x in place of those that the instruction lacks.
inline std::array<uint8_t, 3> operands_of(const MapInstruction& instruction) {
  const int count = operand_count(instruction.op());
  return {instruction.x(), count > 1 ? instruction.y() : instruction.x(),
          count > 2 ? instruction.z() : instruction.x()};
}

/// Two instructions that only map_bytes.h makes. They reach a tensor's bytes where they lie.
inline bool reads_bytes(const MapInstruction& instruction) {
  return instruction.op() == MapOp::Dequantize && instruction.type() == ElementType::U8 &&
         instruction.result_type() == ElementType::F32;
}
inline bool writes_bytes(const MapInstruction& instruction) {
  return instruction.op() == MapOp::Quantize && instruction.type() == ElementType::F32 &&
         instruction.result_type() == ElementType::U8;
}

inline nnp_quant_params quant_params_of(const MapInstruction& instruction) {
  return {instruction.alpha(), static_cast<int32_t>(instruction.beta())};
}

/// Where each slot's part of the tile starts, and after them y's.
using MapPointers = std::array<std::byte*, kMaxMapSlots + 1>;

/// Threads run copies of it.
struct MapCall {
  /// The strides and the size are left to the caller. With `in_bytes`, its type is its lane.
  MapCall(const nnp_kernels& kernels, const MapInstruction& instruction, bool in_bytes = false)
      : integer(kernels.integer),
        block{.function = static_cast<nnp_function>(instruction.op()),
              .lane = static_cast<nnp_element>(in_bytes ? instruction.type()
                                                        : lane_of(instruction.type())),
              .result_type = static_cast<nnp_element>(instruction.result_type()),
              .alpha = instruction.alpha(),
              .beta = instruction.beta()},
        result(instruction.result()),
        operands(operands_of(instruction)) {
    if (reads_bytes(instruction) || writes_bytes(instruction)) return;
    kernel = kernels.map->find(block.function, block.lane, block.result_type);
    require(kernel != nullptr, "a map's function must exist for its type");
  }

  void set_size(int64_t rows, int64_t columns, bool whole_rows) {
    const bool one_row = flat && whole_rows;
    block.rows = one_row ? 1 : rows;
    block.columns = one_row ? rows * columns : columns;
  }

  /// False, with nothing done, if it `checks_divisor` and finds a zero.
  bool run(const MapPointers& pointers) {
    block.result.data = pointers[result];
    for (int i = 0; i < 3; ++i) block.operand[i].data = pointers[operands[i]];
    if (checks_divisor && divides_by_zero()) return false;
    kernel != nullptr ? kernel(&block) : convert_bytes();
    return true;
  }

  bool divides_by_zero() const {
    return block.lane == NNP_ElementI32 ? has_zero<uint32_t>(block.operand[1])
                                        : has_zero<uint64_t>(block.operand[1]);
  }

  template <class Lane>
  bool has_zero(const nnp_map_operand& operand) const {
    const int64_t columns = operand.step == 0 ? 1 : block.columns;
    for (int64_t row = 0; row < block.rows; ++row) {
      const Lane* first = static_cast<const Lane*>(operand.data) + row * operand.row_stride;
      // With no early way out, the loop is vectorised.
      Lane least = -1;
      for (int64_t i = 0; i < columns; ++i) least &= first[i] | (0 - first[i]);
      if (least >> (sizeof(Lane) * 8 - 1) == 0) return true;
    }
    return false;
  }

  void convert_bytes() const {
    const nnp_map_operand& x = block.operand[0];
    const nnp_rows rows{block.rows, block.columns, x.row_stride, block.result.row_stride};
    const nnp_quant_params params{block.alpha, static_cast<int32_t>(block.beta)};
    void* y = block.result.data;
    if (block.function == NNP_Quantize) {
      integer->quantize(&rows, params, static_cast<const float*>(x.data), static_cast<uint8_t*>(y));
    } else {
      integer->dequantize(&rows, params, static_cast<const uint8_t*>(x.data),
                          static_cast<float*>(y));
    }
  }

  /// Null for an instruction that reads or writes bytes.
  nnp_map_kernel kernel = nullptr;
  const nnp_integer_kernels* integer;
  nnp_map_block block;
  uint8_t result;
  std::array<uint8_t, 3> operands;
  /// Whether a tile of whole rows can be run as one row.
  bool flat = true;
  bool checks_divisor = false;
};

}  // namespace nnplay::player

// Finds the `map` programs that start or end in bytes, and shortens them.
#include "src/steps/elementwise/map_bytes.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "src/steps/elementwise/map_fusion.h"
#include "src/steps/elementwise/map_slot.h"

namespace nnplay::player {
namespace {

using enum ElementType;

/// Filling a table costs about as much as running the code on this many elements.
constexpr int64_t kFewestLookUps = 1024;

bool is_cast(const MapInstruction& instruction, ElementType from, ElementType to) {
  return instruction.op() == MapOp::Cast && instruction.type() == from &&
         instruction.result_type() == to;
}

/// Whether it is `op` on floats, with quantisation parameters that the integer kernels take.
bool has_quant_params(const MapInstruction& instruction, MapOp op) {
  const float zero = instruction.beta();
  return instruction.op() == op && instruction.type() == F32 &&
         std::isnormal(instruction.alpha()) && instruction.alpha() > 0 && zero >= 0 &&
         zero <= UINT8_MAX && zero == std::floor(zero);
}

void join_dequantize(MapCode& code, size_t read) {
  const auto cast = sole_reader(code, code.begin(), read);
  if (cast == code.end() || !is_cast(*cast, U8, F32)) return;
  const auto user = sole_reader(code, cast + 1, cast->result());
  if (user == code.end() || !has_quant_params(*user, MapOp::Dequantize)) return;
  *user = {MapOp::Dequantize, U8,          F32, user->result(), cast->x(), 0, 0,
           user->alpha(),     user->beta()};
  code.erase(cast);
}

void join_quantize(MapCode& code, std::span<const Tensor> reads) {
  if (code.size() < 2) return;
  const MapInstruction cast = code.back();
  MapInstruction& last = code[code.size() - 2];
  if (!is_cast(cast, F32, U8) || cast.x() != last.result() ||
      !has_quant_params(last, MapOp::Quantize))
    return;
  if (last.x() < reads.size() && column_stride(reads[last.x()]) == 0) return;
  last = {MapOp::Quantize, F32, U8, cast.result(), last.x(), 0, 0, last.alpha(), last.beta()};
  code.pop_back();
}

}  // namespace

void join_byte_casts(MapCode& code, std::span<const Tensor> reads, const Tensor& y) {
  for (size_t i = 0; i < reads.size(); ++i) {
    if (reads[i].type == U8 && column_stride(reads[i]) == 1 && !MapSlot::may_repeat(reads[i]))
      join_dequantize(code, i);
  }
  if (column_stride(y) == 1) join_quantize(code, reads);
}

std::optional<nnp_byte_sum> as_byte_sum(std::span<const MapInstruction> code) {
  constexpr float kLargestScale = 0x1p118F;
  if (code.size() != 4 || code[2].op() != MapOp::Add || !writes_bytes(code[3]) ||
      code[3].x() != code[2].result() || code[2].x() == code[2].y()) {
    return std::nullopt;
  }
  nnp_byte_sum sum{.y_params = quant_params_of(code[3])};
  for (const MapInstruction& term : code.first(2)) {
    if (!reads_bytes(term) || term.x() > 1 || term.alpha() > kLargestScale ||
        std::ranges::count(operands_of(code[2]), term.result()) == 0) {
      return std::nullopt;
    }
    sum.term_params[term.x()] = quant_params_of(term);
  }
  if (code[0].x() == code[1].x() || code[0].result() == code[1].result()) return std::nullopt;
  return sum;
}

bool suits_byte_lanes(const nnp_kernels& kernels, std::span<const MapInstruction> code,
                      std::span<const Tensor> reads, const Tensor& y) {
  const auto has_kernel = [&](const MapInstruction& each) {
    return size_of(each.type()) == 1 && size_of(each.result_type()) == 1 &&
           kernels.map->find(static_cast<nnp_function>(each.op()),
                             static_cast<nnp_element>(each.type()),
                             static_cast<nnp_element>(each.result_type())) != nullptr;
  };
  const auto is_in_place = [](const Tensor& x) {
    return size_of(x.type) == 1 && (column_stride(x) == 0 || column_stride(x) == 1);
  };
  // A short row fills little of a vector of bytes.
  constexpr int64_t kFewestColumns = 32;
  return column_stride(y) == 1 && column_count(y) >= kFewestColumns &&
         std::ranges::all_of(reads, is_in_place) && std::ranges::all_of(code, has_kernel);
}

bool suits_a_table(std::span<const MapInstruction> code, std::span<const Tensor> reads,
                   const Tensor& y) {
  const auto is_bytes = [](const Tensor& x) {
    return size_of(x.type) == 1 && column_stride(x) == 1;
  };
  return reads.size() == 1 && is_bytes(reads[0]) && is_bytes(y) && code.size() > 1 &&
         y.elements() >= kFewestLookUps;
}

ByteTable tabulate(const nnp_kernels& kernels, std::span<const MapInstruction> code, ElementType x,
                   ElementType y) {
  constexpr size_t kBatch = 32;
  std::array<std::array<uint64_t, kBatch>, kMaxMapSlots + 1> lanes;
  MapPointers pointers;
  for (size_t i = 0; i < lanes.size(); ++i)
    pointers[i] = reinterpret_cast<std::byte*>(lanes[i].data());

  ByteTable table;
  std::iota(table.begin(), table.end(), 0);
  for (size_t first = 0; first < table.size(); first += kBatch) {
    kernels.map->to_lanes(static_cast<nnp_element>(x), &table[first], 1, pointers[0], kBatch);
    for (const MapInstruction& instruction : code) {
      MapCall call(kernels, instruction);
      call.block.result.step = 1;
      for (nnp_map_operand& operand : call.block.operand) operand.step = 1;
      call.set_size(1, kBatch, true);
      call.run(pointers);
    }
    kernels.map->from_lanes(static_cast<nnp_element>(y), pointers[code.back().result()],
                            &table[first], 1, kBatch);
  }
  return table;
}

}  // namespace nnplay::player

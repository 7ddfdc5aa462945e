#include "kernels/simd/typed/map_loop.h"

namespace nnplay::NNP_ISA {
namespace {

/// The element over and over, if it is of a lane.
Pack<uint64_t> copies_of(const std::byte* element, int size) {
  const uint64_t word = size == 8   ? load_pack<uint64_t>(element)
                        : size == 4 ? load_pack<uint32_t>(element) * 0x100000001U
                                    : load_pack<uint8_t>(element) * 0x101010101010101U;
  return Pack<uint64_t>{} + word;
}

}  // namespace

void run_block(const nnp_map_block& block, PackLoop loop) {
  const int64_t rest = block.columns & (loop.count - 1);
  const int64_t whole = block.columns - rest;
  const auto row_of = [&](const nnp_map_operand& operand, int64_t row, int size) {
    return static_cast<std::byte*>(operand.data) + row * operand.row_stride * size;
  };
  Pack<uint64_t> held[4] = {};
  const auto held_bytes = [&](int i) { return reinterpret_cast<std::byte*>(&held[i]); };
  for (int64_t row = 0; row < block.rows && block.columns > 0; ++row) {
    std::byte* const to = row_of(block.result, row, loop.sizes[3]);
    PackRun run{.to = to, .packs = whole >> std::countr_zero(loop.count)};
#pragma GCC unroll 1
    for (int i = 0; i < loop.operands; ++i) {
      run.from[i] = row_of(block.operand[i], row, loop.sizes[i]);
      run.advance[i] = block.operand[i].step * loop.count * loop.sizes[i];
      if (run.advance[i] != 0) continue;
      held[i] = copies_of(run.from[i], loop.sizes[i]);
      run.from[i] = held_bytes(i);
    }
    loop.run(block, run);
    if (rest == 0) continue;
#pragma GCC unroll 1
    for (int i = 0; i < loop.operands; ++i) {
      if (run.advance[i] == 0) continue;
      const std::byte* const tail = run.from[i] + whole * loop.sizes[i];
      // Zeros in the idle lanes would send a division or a logarithm down its slow path.
      held[i] = copies_of(tail, loop.sizes[i]);
      std::memcpy(&held[i], tail, rest * loop.sizes[i]);
      run.from[i] = held_bytes(i);
    }
    run.to = held_bytes(3);
    run.packs = 1;
    loop.run(block, run);
    std::memcpy(to + whole * loop.sizes[3], &held[3], rest * loop.sizes[3]);
  }
}

void mend_lanes(const nnp_map_block& block, const void* x, const void* y, const int32_t* valid,
                int count, int size, void* results) {
  Pack<uint64_t> exact;
  nnp_map_block one = block;
  one.rows = 1;
  one.columns = count;
  one.result = {&exact, 0, 1};
  one.operand[0] = {const_cast<void*>(x), 0, 1};
  one.operand[1] = {const_cast<void*>(y), 0, 1};
  nnp_portable_map.find(block.function, block.lane, block.result_type)(&one);
#pragma GCC unroll 1
  for (int64_t lane = 0; lane < count; ++lane) {
    if (valid[lane] != 0) continue;
    std::memcpy(static_cast<std::byte*>(results) + lane * size,
                reinterpret_cast<std::byte*>(&exact) + lane * size, size);
  }
}

}  // namespace nnplay::NNP_ISA

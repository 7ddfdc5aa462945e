// The memories that operands lie in, and the allocation of those that the player owns.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "src/load/model.h"
#include "src/platform/budget.h"
#include "src/steps/tensor.h"

namespace nnplay::player {

/// A table of numbered *blocks*. Steps hold block numbers and offsets, so a block may move as it
/// grows. One that the player owns never shrinks, except on request and when growing it fails.
class Memories {
 public:
  static constexpr uint32_t kWeights = Address::kWeightsBlock;
  static constexpr uint32_t kScratch = 2;
  /// For the inputs that cannot be used where they are.
  static constexpr uint32_t kStaging = 3;
  static constexpr uint32_t kArena = 4;

  enum class Contents { Keep, Discard };

  Memories(const Model& model, const nnp_player_options& options);
  Memories(const Memories&) = delete;
  ~Memories();

  static uint32_t variable_block(uint32_t variable) { return kArena + 1 + variable; }
  uint32_t input_block(uint32_t input) const { return first_input_ + input; }
  /// The arena under another name, for the operands that lie in this output.
  uint32_t output_block(uint32_t output) const { return first_output_ + output; }
  uint32_t block_of(const schema::Operand& operand) const;

  /// Where each block is. The table itself never moves.
  std::byte* const* table() const { return data_.data(); }
  std::byte* data(uint32_t block) const { return data_[block]; }
  /// The bytes that may be used: for an owned block, the most that have been reserved.
  int64_t size(uint32_t block) const { return blocks_[block].size; }

  void set_input(uint32_t input, const void* data, int64_t size) {
    data_[input_block(input)] =
        size > 0 ? static_cast<std::byte*>(const_cast<void*>(data)) : nowhere();
    blocks_[input_block(input)].size = size;
  }

  /// Has the output, which starts `offset` bytes into the arena, lie at `data` instead. Returns
  /// false, and does not, if an input or another output is there.
  bool place_output(uint32_t output, int64_t offset, void* data, int64_t size);
  /// Puts all outputs back into the arena.
  void unplace_outputs() {
    std::fill(data_.begin() + first_output_, data_.end(), data_[kArena]);
    std::ranges::fill(rooms_, Room{});
  }

  /// Grows an owned block to at least `size` bytes, or throws NNP_OUT_OF_MEMORY.
  void reserve(uint32_t block, int64_t size, Contents contents);

  /// Whether a step could overwrite any of these bytes.
  bool overlaps_writable(const void* data, int64_t size) const {
    const auto begin = reinterpret_cast<uintptr_t>(data);
    for (uint32_t block = kArena; block < first_input_; ++block) {
      const auto start = reinterpret_cast<uintptr_t>(data_[block]);
      if (begin < start + blocks_[block].capacity && start < begin + size) return true;
    }
    return false;
  }

  Budget& budget() { return budget_; }
  /// Including the caller's arena.
  uint64_t held_bytes() const;
  void touch_pages();
  /// Releases all but the states.
  void trim();
  /// Keeps the first `size` bytes of an owned block and gives back the rest, if there is the memory
  /// to move them.
  void shrink(uint32_t block, int64_t size);

 private:
  struct Block {
    int64_t size = 0;
    int64_t capacity = 0;
  };

  /// The address of an empty block: not null, which would mean an absent operand.
  static std::byte* nowhere() {
    alignas(64) static std::byte place;
    return &place;
  }

  bool is_callers(uint32_t block) const { return block == kArena && options_.arena != nullptr; }
  void grow(uint32_t block, int64_t size, Contents contents);
  std::byte* allocate(int64_t size) const;
  /// Puts `memory` in the place of the block, with the data that it has room for.
  void replace(uint32_t block, std::byte* memory, Block sizes);
  void release(uint32_t block);

  const Model& model_;
  nnp_player_options options_;
  Budget budget_;
  uint32_t first_input_;
  uint32_t first_output_;
  std::vector<std::byte*> data_;
  std::vector<Block> blocks_;
  std::vector<bool> holds_state_;
  /// The caller's memory that each output has been placed in, if any.
  struct Room {
    uintptr_t start;
    int64_t size;
  };
  std::vector<Room> rooms_;
};

}  // namespace nnplay::player

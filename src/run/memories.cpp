#include "src/run/memories.h"

#include <algorithm>

#include "schema/fields.h"
#include "schema/file_header.h"
#include "src/base/message.h"
#include "src/platform/pages.h"

namespace nnplay::player {
namespace {

bool aligned(const void* memory) { return reinterpret_cast<uintptr_t>(memory) % kAlignment == 0; }

void check_options(const nnp_player_options& options) {
  if ((options.allocate == nullptr) != (options.deallocate == nullptr)) {
    fail(NNP_INVALID_ARGUMENT, "give both allocate and deallocate, or neither");
  }
  if (options.arena == nullptr && options.arena_size > 0) {
    fail(NNP_INVALID_ARGUMENT, "arena_size is set, but the arena is null");
  }
  if (!aligned(options.arena)) fail(NNP_INVALID_ARGUMENT, "the arena must be aligned to 64 bytes");
}

[[noreturn]] void out_of_memory(std::string_view pattern, uint64_t needed, uint64_t had = 0) {
  throw Error(NNP_OUT_OF_MEMORY, formatted(pattern, {needed, had}), needed);
}

}  // namespace

[[gnu::cold]] Memories::Memories(const Model& model, const nnp_player_options& options)
    : model_(model),
      options_(options),
      budget_(options),
      first_input_(variable_block(model.program().variables())),
      first_output_(first_input_ + model.inputs().size()),
      data_(first_output_ + model.outputs().size(), nowhere()),
      blocks_(data_.size()),
      holds_state_(data_.size()),
      rooms_(model.outputs().size()) {
  check_options(options);
  for (const schema::State* state : items(model.program().states())) {
    holds_state_[variable_block(state->variable())] = true;
  }
  data_[0] = nullptr;
  data_[kWeights] = const_cast<std::byte*>(model.weights().data());
  blocks_[kWeights].size = std::ssize(model.weights());
  if (is_callers(kArena)) {
    data_[kArena] = static_cast<std::byte*>(options.arena);
    blocks_[kArena].capacity = std::min<uint64_t>(options.arena_size, INT64_MAX);
  }
  unplace_outputs();
}

Memories::~Memories() {
  for (uint32_t block = kScratch; block < first_input_; ++block) release(block);
}

uint32_t Memories::block_of(const schema::Operand& operand) const {
  switch (operand.memory()) {
    case schema::Memory::Weights: return kWeights;
    case schema::Memory::Input: return input_block(operand.block());
    case schema::Memory::Arena:
      return operand.block() > 0 ? output_block(operand.block() - 1) : kArena;
    case schema::Memory::Variable: return variable_block(operand.block());
    default: return 0;
  }
}

bool Memories::place_output(uint32_t output, int64_t offset, void* data, int64_t size) {
  const auto begin = reinterpret_cast<uintptr_t>(data);
  for (uint32_t block = first_input_; block < data_.size(); ++block) {
    const uintptr_t start = block < first_output_ ? reinterpret_cast<uintptr_t>(data_[block])
                                                  : rooms_[block - first_output_].start;
    const int64_t taken =
        block < first_output_ ? blocks_[block].size : rooms_[block - first_output_].size;
    if (taken > 0 && begin < start + taken && start < begin + size) return false;
  }
  rooms_[output] = {begin, size};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it lies before the caller's memory
  data_[output_block(output)] = reinterpret_cast<std::byte*>(begin - offset);
  return true;
}

void Memories::reserve(uint32_t block, int64_t size, Contents contents) {
  if (size > blocks_[block].capacity) grow(block, size, contents);
  blocks_[block].size = std::max(blocks_[block].size, size);
}

void Memories::grow(uint32_t block, int64_t size, Contents contents) {
  const Block old = blocks_[block];
  if (is_callers(block)) {
    out_of_memory("the model needs an arena of {} bytes, but was given {}", size, old.capacity);
  }
  // Data that is kept needs the old block and the new one at once.
  budget_.check(size, contents == Contents::Discard ? old.capacity : 0);
  if (contents == Contents::Discard) release(block);

  // Growing by half keeps a size that creeps up from allocating each time. Under a limit, the
  // spare room could be what another block lacks.
  int64_t capacity = std::max(size, old.capacity + old.capacity / 2);
  if (budget_.is_tight() || !budget_.allows(capacity)) capacity = size;
  std::byte* memory = allocate(capacity);
  if (memory == nullptr && capacity > size) {
    capacity = size;
    memory = allocate(capacity);
  }
  if (memory == nullptr) {
    out_of_memory(
        "cannot allocate the {} bytes that the model needs; give smaller inputs, or allow the "
        "process more memory",
        size);
  }
  replace(block, memory, {size, capacity});
}

void Memories::shrink(uint32_t block, int64_t size) {
  if (size == 0) return release(block);
  if (size >= blocks_[block].capacity || !budget_.allows(size)) return;
  if (std::byte* memory = allocate(size)) replace(block, memory, {size, size});
}

void Memories::replace(uint32_t block, std::byte* memory, Block sizes) {
  std::copy_n(data_[block], std::min(blocks_[block].size, sizes.size), memory);
  release(block);
  data_[block] = memory;
  blocks_[block] = sizes;
  budget_.take(sizes.capacity);
  if (block == kArena) unplace_outputs();
}

std::byte* Memories::allocate(int64_t size) const {
  if (options_.allocate == nullptr) return allocate_aligned(size, model_.pages_for(size));
  void* memory = options_.allocate(options_.allocator_context, size, kAlignment);
  if (!aligned(memory)) {
    options_.deallocate(options_.allocator_context, memory, size);
    fail(NNP_INVALID_ARGUMENT, "the allocator must return memory that is aligned to 64 bytes");
  }
  return static_cast<std::byte*>(memory);
}

void Memories::release(uint32_t block) {
  blocks_[block].size = 0;
  const int64_t capacity = blocks_[block].capacity;
  if (capacity == 0 || is_callers(block)) return;
  if (options_.deallocate != nullptr) {
    options_.deallocate(options_.allocator_context, data_[block], capacity);
  } else {
    free_aligned(data_[block], capacity);
  }
  budget_.give_back(capacity);
  data_[block] = nowhere();
  blocks_[block].capacity = 0;
  if (block == kArena) unplace_outputs();
}

uint64_t Memories::held_bytes() const {
  return budget_.held() + (is_callers(kArena) ? blocks_[kArena].capacity : 0);
}

void Memories::touch_pages() {
  touch_for_reading({data_[kWeights], static_cast<size_t>(size(kWeights))});
  for (uint32_t block = kScratch; block < first_input_; ++block) {
    touch_for_writing({data_[block], static_cast<size_t>(size(block))});
  }
}

void Memories::trim() {
  for (uint32_t block = kScratch; block < first_input_; ++block) {
    if (!holds_state_[block]) release(block);
  }
  budget_.settle();
}

}  // namespace nnplay::player

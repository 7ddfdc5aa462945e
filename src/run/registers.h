// A player's registers: the integers that every size and address is computed in.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "schema/nnplay_generated.h"

namespace nnplay::player {

/// The program's registers as they start, and after them one for each input's size in bytes, which
/// no file can write to.
std::vector<int64_t> initial_registers(const schema::Program& program);

inline uint32_t input_size_register(const schema::Program& program, uint32_t input) {
  return program.registers()->size() + input;
}

/// Runs a segment's code, and then its checks, which throw NNP_INVALID_INPUT. False if the code
/// overflowed though every check passed.
[[nodiscard]] bool evaluate(const schema::Segment& segment, std::span<int64_t> registers);

/// Some registers, and the values that they once had.
class Snapshot {
 public:
  Snapshot() = default;
  explicit Snapshot(std::vector<uint32_t> indices);

  void take(std::span<const int64_t> registers) {
    for (Entry& entry : entries_) entry.value = registers[entry.index];
  }

  void restore(std::span<int64_t> registers) const {
    for (const Entry& entry : entries_) registers[entry.index] = entry.value;
  }

  bool matches(std::span<const int64_t> registers) const {
    for (const Entry& entry : entries_) {
      if (registers[entry.index] != entry.value) return false;
    }
    return true;
  }

 private:
  struct Entry {
    uint32_t index;
    int64_t value;
  };
  std::vector<Entry> entries_;
};

}  // namespace nnplay::player

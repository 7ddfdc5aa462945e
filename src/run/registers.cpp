#include "src/run/registers.h"

#include <algorithm>

#include "src/base/fields.h"
#include "src/base/message.h"

namespace nnplay::player {
namespace {

/// A result that does not fit saturates, so that a check on it still sees which way it went.
int64_t apply(schema::RegisterOp op, int64_t x, int64_t y, bool& overflowed) {
  const auto saturate = [&](bool negative) {
    overflowed = true;
    return negative ? INT64_MIN : INT64_MAX;
  };
  int64_t result = 0;
  switch (op) {
    using enum schema::RegisterOp;
    case Add: return __builtin_add_overflow(x, y, &result) ? saturate(x < 0) : result;
    case Mul: return __builtin_mul_overflow(x, y, &result) ? saturate((x < 0) != (y < 0)) : result;
    case Div:
      if (y == 0) return 0;
      if (x == INT64_MIN && y == -1) return saturate(false);
      return x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
    case Min: return std::min(x, y);
    case Max: return std::max(x, y);
    case Less: return x < y ? 1 : 0;
    case Equal: return x == y ? 1 : 0;
  }
  return result;
}

[[noreturn]] void report(const schema::Check& check, std::span<const int64_t> registers) {
  std::vector<Detail> values;
  for (const uint32_t index : items(check.arguments())) values.emplace_back(registers[index]);
  throw Error(NNP_INVALID_INPUT, formatted(check.message()->c_str(), values));
}

}  // namespace

std::vector<int64_t> initial_registers(const schema::Program& program) {
  const auto& initial = *program.registers();
  std::vector<int64_t> registers(input_size_register(program, program.inputs()->size()));
  // As bytes, since the verifier does not see to their alignment.
  std::copy_n(initial.Data(), initial.size() * sizeof(int64_t),
              reinterpret_cast<uint8_t*>(registers.data()));
  return registers;
}

int64_t first_value(const schema::Program& program, uint32_t index) {
  int64_t value = 0;
  std::copy_n(program.registers()->Data() + index * sizeof value, sizeof value,
              reinterpret_cast<uint8_t*>(&value));
  return value;
}

bool evaluate(const schema::Segment& segment, std::span<int64_t> registers) {
  bool overflowed = false;
  for (const schema::RegisterInstruction* instruction : items(segment.code())) {
    registers[instruction->result()] = apply(instruction->op(), registers[instruction->x()],
                                             registers[instruction->y()], overflowed);
  }
  for (const schema::Check* check : items(segment.checks())) {
    if (registers[check->condition()] == 0) report(*check, registers);
  }
  return !overflowed;
}

Snapshot::Snapshot(std::vector<uint32_t> indices) {
  std::ranges::sort(indices);
  indices.erase(std::unique(indices.begin(), indices.end()), indices.end());
  entries_.reserve(indices.size());
  for (const uint32_t index : indices) entries_.push_back({index, 0});
}

}  // namespace nnplay::player

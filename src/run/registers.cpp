#include "src/run/registers.h"

#include <algorithm>

#include "schema/fields.h"
#include "schema/register_code.h"
#include "src/base/message.h"

namespace nnplay::player {
namespace {

[[noreturn]] void report(const schema::Check& check, std::span<const int64_t> registers) {
  std::vector<Detail> values;
  for (const uint32_t index : items(check.arguments())) values.emplace_back(registers[index]);
  throw Error(NNP_INVALID_INPUT, formatted(check.message()->c_str(), values));
}

}  // namespace

std::vector<int64_t> initial_registers(const schema::Program& program) {
  std::vector<int64_t> registers(program.registers()->begin(), program.registers()->end());
  registers.resize(input_size_register(program, program.inputs()->size()));
  return registers;
}

bool evaluate(const schema::Segment& segment, std::span<int64_t> registers) {
  bool overflowed = false;
  for (const schema::RegisterInstruction* instruction : items(segment.code())) {
    registers[instruction->result()] = result_of(instruction->op(), registers[instruction->x()],
                                                 registers[instruction->y()], overflowed);
  }
  for (const schema::Check* check : items(segment.checks())) {
    if (registers[check->condition()] == 0) report(*check, registers);
  }
  return !overflowed;
}

[[gnu::cold]] Snapshot::Snapshot(std::vector<uint32_t> indices) {
  std::ranges::sort(indices);
  indices.erase(std::unique(indices.begin(), indices.end()), indices.end());
  entries_.reserve(indices.size());
  for (const uint32_t index : indices) entries_.push_back({index, 0});
}

}  // namespace nnplay::player

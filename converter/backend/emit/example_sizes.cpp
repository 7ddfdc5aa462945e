#include "converter/backend/emit/example_sizes.h"

#include <algorithm>

#include "converter/backend/emit/registers.h"
#include "schema/register_code.h"

namespace nnplay::converter {
namespace {

/// Batches, then the sides of pictures, then lengths of sound.
constexpr int64_t kCommonSizes[] = {1, 128, 224, 256, 320, 512, 640, 3, 2, 64, 32, 4096, 16000};
/// The search runs the checks' code for each size of each symbol; past this it is not worth it.
constexpr size_t kMostInstructionsTimesSymbols = 200'000;

}  // namespace

std::map<int, int64_t> example_sizes(const Program& program) {
  Registers registers;
  std::vector<std::pair<Dim, uint32_t>> symbols;
  for (const View& input : program.inputs) {
    for (const Dim& extent : input.shape) {
      if (!extent.is_constant()) symbols.emplace_back(extent, registers.of_symbol(extent));
    }
  }
  std::vector<uint32_t> conditions;
  for (const Segment& segment : program.segments) {
    for (const Check& check : segment.checks) {
      if (!check.condition.from_data()) conditions.push_back(registers.of(check.condition));
    }
  }

  std::vector<int64_t> values = registers.initial_values();
  for (const auto& [symbol, place] : symbols) values[place] = symbol.typical();
  const auto failures = [&] {
    // Only the checks are counted. A size that overflows fails those that it is too large for.
    bool overflowed = false;
    for (const schema::RegisterInstruction& step : registers.code()) {
      values[step.result()] = result_of(step.op(), values[step.x()], values[step.y()], overflowed);
    }
    return std::count_if(conditions.begin(), conditions.end(),
                         [&](uint32_t condition) { return values[condition] == 0; });
  };

  // Small sizes are tried first and for all symbols, so that a mismatch shrinks the larger axis.
  const bool affordable = registers.code().size() * symbols.size() <= kMostInstructionsTimesSymbols;
  int64_t fewest = affordable ? failures() : 0;
  for (const int64_t size : kCommonSizes) {
    for (const auto& [symbol, place] : symbols) {
      if (fewest == 0 || size < symbol.min() || size > symbol.max()) continue;
      const int64_t before = std::exchange(values[place], size);
      const int64_t failing = failures();
      if (failing >= fewest) values[place] = before;
      fewest = std::min(fewest, failing);
    }
  }
  std::map<int, int64_t> sizes;
  for (const auto& [symbol, place] : symbols) sizes[symbol.symbols()[0]->id] = values[place];
  return sizes;
}

}  // namespace nnplay::converter

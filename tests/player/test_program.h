// Builds small programs by hand, so that the player is tested apart from the converter.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>
#include <vector>

#include "nnplay/nnplay.hpp"
#include "schema/element_type.h"
#include "schema/nnplay_generated.h"

namespace nnplay::test {

using Register = uint32_t;
using Bytes = std::vector<std::byte>;
using schema::Memory;
using schema::RegisterOp;

/// Code, steps and checks go to the newest segment. The fields are public, for tests to damage.
class TestProgram {
 public:
  TestProgram() { add_segment(); }

  /// A new register. Any can serve as a symbol.
  Register number(int64_t value);
  Register compute(RegisterOp op, Register x, Register y);
  Register times(Register x, int64_t y) { return compute(RegisterOp::Mul, x, number(y)); }

  /// The one before goes on to it, and it ends the run.
  schema::SegmentT& add_segment(std::vector<Register> symbols = {});
  schema::SegmentT& segment() { return *program.segments.back(); }

  /// An axis is fixed if its range has one size. Returns each axis's register.
  std::vector<Register> add_input(const std::string& name, ElementType type,
                                  const std::vector<std::pair<int64_t, int64_t>>& ranges);
  /// An extent of -1 is dynamic.
  void add_output(const std::string& name, const schema::Operand& value,
                  const std::vector<int64_t>& shape);
  void add_check(Register condition, const std::string& message, std::vector<Register> arguments);

  /// A dense operand.
  schema::Operand operand(Memory memory, ElementType type, const std::vector<Register>& extents,
                          Register offset, uint32_t block = 0);

  template <class Operation>
  schema::StepT& add_step(Operation operation, std::vector<schema::Operand> reads,
                          std::vector<schema::Operand> writes) {
    schema::StepT& step = add_empty_step();
    step.operation.Set(std::move(operation));
    step.reads = std::move(reads);
    step.writes = std::move(writes);
    return step;
  }

  Bytes file() const;
  Model load() const { return Model(file()); }

  schema::ProgramT program;
  Bytes weights;

 private:
  schema::StepT& add_empty_step();
};

/// float32 x [rows, 3] to y [rows, 3], reversed in both axes. Rows may be from 0 to 2^40.
TestProgram reversal();

/// float32 x [n] to y [n] through one element-wise instruction.
TestProgram mapping(schema::MapOp op, float alpha = 0, float beta = 0);

/// Takes int64 `trips` [1], which must be positive, and counts: y [trips] is 0, 1, 2 ... in a
/// variable that grows on each trip of a loop.
TestProgram counting();

/// 0, 1, 2 ...
std::vector<float> ramp(size_t count);

/// The file around a finished program.
Bytes file_of(const flatbuffers::FlatBufferBuilder& builder, const Bytes& weights);

/// Makes a changed file's checksums right again.
void reseal(Bytes& file);

template <class T>
std::vector<T> output_of(const Player& player, size_t index = 0) {
  const std::span<const T> values = player.output(index).values<T>();
  return {values.begin(), values.end()};
}

/// Whether the action throws an error with this code, whose message contains `text`.
testing::AssertionResult fails(nnp_code code, const std::string& text,
                               const std::function<void()>& action);

}  // namespace nnplay::test

// The `map` and `copy` steps on random shapes, strides and programs, and on programs that break
// the rules.
#include <gmock/gmock.h>

#include <numeric>

#include "schema/map_op.h"
#include "tests/kernels/map_reference.h"
#include "tests/player/lone_step.h"

namespace nnplay::test {
namespace {

using enum ElementType;
using player::Tensor;
using Instruction = schema::MapInstruction;
using Code = std::vector<Instruction>;
using Sizes = std::vector<int64_t>;

const Format& format(ElementType type) { return format_of(static_cast<nnp_element>(type)); }

Instruction instruction(MapOp op, ElementType type, ElementType result_type, int result, int x,
                        int y = 0, int z = 0) {
  return Instruction(op, type, result_type, result, x, y, z, -2, 4);
}

void run_copy(LoneStep& step) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(schema::CreateCopy(builder));
  step.run(*player::contract<schema::Copy>().make(
      *flatbuffers::GetRoot<schema::Copy>(builder.GetBufferPointer())));
}

void run_map(LoneStep& step, const Code& code, int slots) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(schema::CreateMapDirect(builder, &code, slots));
  step.run(*player::contract<schema::Map>().make(
      *flatbuffers::GetRoot<schema::Map>(builder.GetBufferPointer())));
}

class TiledSteps : public KernelTest {
 protected:
  int below(int64_t limit) { return static_cast<int>(random_() % limit); }
  ElementType random_type() {
    return static_cast<ElementType>(kFormats[below(std::size(kFormats))].type);
  }

  Sizes random_shape(int64_t most_elements) {
    constexpr int64_t kExtents[] = {1, 2, 3, 3, 4, 5, 8, 16, 24, 37, 70, 401, 1100, 20001};
    Sizes shape;
    for (int attempts = below(7); attempts > 0; --attempts) {
      const int64_t extent = kExtents[below(std::size(kExtents))];
      if (extent > most_elements) continue;
      shape.push_back(extent);
      most_elements /= extent;
    }
    std::ranges::shuffle(shape, random_);
    order_.resize(shape.size());
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::shuffle(order_, random_);
    return shape;
  }

  /// Mostly in the order that the shape's tensors share, and at times permuted or sliced. A read
  /// is at times broadcast or reversed too.
  Sizes random_strides(const Sizes& shape, bool is_read) {
    std::vector<int> order = order_;
    if (below(4) == 0) std::ranges::shuffle(order, random_);
    const bool broadcast = is_read && below(3) == 0;
    Sizes strides(shape.size());
    int64_t stride = 1;
    for (const int axis : order) {
      if (broadcast && below(2) == 0) continue;
      if (below(8) == 0) stride += 1 + below(2);
      strides[axis] = is_read && below(10) == 0 ? -stride : stride;
      stride *= shape[axis];
    }
    return strides;
  }

  /// Appends an instruction on the values in `types`' slots, of which the first `reads` are reads.
  /// Its function is exact or correctly rounded, so that the results can be compared for equality.
  void add_random_instruction(Code& code, std::vector<ElementType>& types, int reads) {
    using enum MapOp;
    constexpr MapOp kOps[] = {Identity, Cast, Cast, Neg,    Add,   Sub,
                              Mul,      Max,  Less, Select, Clamp, Xor};
    const auto slot_of = [&](ElementType type) {
      const int start = below(types.size());
      for (size_t i = 0; i < types.size(); ++i) {
        if (types[(start + i) % types.size()] == type)
          return static_cast<int>((start + i) % types.size());
      }
      return -1;
    };
    const int x = code.empty() ? 0 : code.back().result();
    const ElementType type = types[x];
    MapOp op = kOps[below(std::size(kOps))];
    if ((op == Select && slot_of(Bool) < 0) || op == (is_float(type) ? Xor : Clamp)) op = Sub;
    if (op == Mul && type == F64) op = Max;  // the reference would round twice
    const ElementType result_type = op == Cast ? random_type() : op == Less ? Bool : type;
    const bool reuses =
        x >= reads && op != Select && lane_of(type) == lane_of(result_type) && below(2) == 0;
    const int result = reuses ? x : static_cast<int>(types.size());
    const int other = slot_of(type);
    code.push_back(op == Select ? instruction(op, type, type, result, slot_of(Bool), x, other)
                                : instruction(op, type, result_type, result, x, other));
    types.resize(std::max<size_t>(types.size(), result + 1));
    types[result] = result_type;
  }

  Tensor random_read(LoneStep& step, ElementType type, const Sizes& shape, const Sizes& strides) {
    const Tensor x = step.allocate(type, shape, strides);
    const std::span<std::byte> memory = step.memory(x);
    for (size_t at = 0; at < memory.size(); at += size_of(type)) {
      const Number value = type == Bool ? below(2) : (below(2001) - 1000) / 4.0;
      encode(format(type), cast(format(type), value, true), &memory[at]);
    }
    return x;
  }

  /// Checks each element of y, and that the bytes between them stay as they were.
  static void check_map(LoneStep& step, const Code& code, int slots) {
    const Tensor y = step.writes[0];
    const std::span<std::byte> memory = step.memory(y);
    std::vector<std::byte> expected(memory.begin(), memory.end());
    for (int64_t index = 0; index < y.elements(); ++index) {
      Number values[kMaxMapSlots] = {};
      Number* value = values;
      for (const Tensor& x : step.reads)
        *value++ = decode(format(x.type), &step.memory(x)[LoneStep::position(x, index)]);
      for (const Instruction& i : code) {
        values[i.result()] = expected_result(static_cast<nnp_function>(i.op()), format(i.type()),
                                             format(i.result_type()), values[i.x()], values[i.y()],
                                             values[i.z()], i.alpha(), i.beta());
      }
      encode(format(y.type), values[code.back().result()], &expected[LoneStep::position(y, index)]);
    }
    run_map(step, code, slots);
    for (size_t at = 0; at < memory.size(); at += size_of(y.type)) {
      if (std::memcmp(&memory[at], &expected[at], size_of(y.type)) == 0) continue;
      ASSERT_PRED2(same, decode(format(y.type), &memory[at]), decode(format(y.type), &expected[at]))
          << "at byte " << at;
    }
  }

 private:
  std::vector<int> order_;
};

TEST_P(TiledSteps, CopyMovesElementsBetweenAnyLayouts) {
  for (int trial = 0; trial < 300; ++trial) {
    LoneStep step(kernels(), 1 + below(4));
    const Sizes shape = random_shape(trial % 10 == 0 ? 150000 : 5000);
    const ElementType type = below(2) == 0 ? F32 : random_type();
    const Tensor x = step.allocate(type, shape, random_strides(shape, true));
    const Tensor y = step.allocate(type, shape, random_strides(shape, false));
    for (std::byte& byte : step.memory(x)) byte = static_cast<std::byte>(random_());
    std::vector<std::byte> expected(step.memory(y).size());
    for (int64_t index = 0, count = y.elements(); index < count; ++index) {
      std::memcpy(&expected[LoneStep::position(y, index)],
                  &step.memory(x)[LoneStep::position(x, index)], size_of(type));
    }
    step.reads = {x};
    step.writes = {y};
    run_copy(step);
    ASSERT_EQ(std::memcmp(step.memory(y).data(), expected.data(), expected.size()), 0)
        << "trial " << trial;
  }
}

TEST_P(TiledSteps, MapRunsAnyProgramOnAnyLayouts) {
  for (int trial = 0; trial < 300 && !HasFailure(); ++trial) {
    SCOPED_TRACE(trial);
    LoneStep step(kernels(), 1 + below(4));
    const Sizes shape = random_shape(trial % 30 == 0 ? 50000 : 4000);
    const ElementType usual = below(2) == 0 ? F32 : random_type();
    std::vector<ElementType> types(1 + below(3), usual);
    if (below(4) == 0) types.push_back(Bool);
    for (const ElementType type : types)
      step.reads.push_back(random_read(step, type, shape, random_strides(shape, true)));
    Code code;
    for (int left = 1 + below(5); left > 0; --left)
      add_random_instruction(code, types, static_cast<int>(step.reads.size()));
    step.writes = {step.allocate(code.back().result_type(), shape, random_strides(shape, false))};
    check_map(step, code, static_cast<int>(types.size()));
  }
}

/// The scales are powers of two, so that the reference rounds as the kernels do.
Instruction with_params(MapOp op, int result, int x, float scale, float zero) {
  return Instruction(op, F32, F32, result, x, 0, 0, scale, zero);
}

TEST_P(TiledSteps, MapTakesBytesToFloatsAndBackOnAnyLayouts) {
  using enum MapOp;
  const auto to_floats = [](int result, int x) { return instruction(Cast, U8, F32, result, x); };
  const auto to_bytes = [](int result, int x) { return instruction(Cast, F32, U8, result, x); };
  const struct {
    std::vector<ElementType> reads;
    Code code;
  } programs[] = {
      {{F32}, {with_params(Quantize, 1, 0, 0.5F, 77), to_bytes(2, 1)}},
      {{U8}, {to_floats(1, 0), with_params(Dequantize, 1, 1, 0.25F, 131)}},
      {{U8},
       {to_floats(1, 0), with_params(Dequantize, 1, 1, 0.25F, 131),
        instruction(Mul, F32, F32, 2, 1, 1), with_params(Quantize, 2, 2, 4, 3), to_bytes(1, 2)}},
      {{I8}, {instruction(Mul, I8, I8, 1, 0, 0), instruction(Less, I8, Bool, 2, 1, 0)}},
      {{U8, U8},
       {to_floats(2, 0), to_floats(3, 1), with_params(Dequantize, 2, 2, 0.5F, 9),
        with_params(Dequantize, 4, 3, 2, 255), instruction(Add, F32, F32, 2, 2, 4),
        with_params(Quantize, 2, 2, 1, 200), to_bytes(2, 2)}},
      // In these a cast or a read has a second use, or a zero is no byte.
      {{U8},
       {to_floats(1, 0), with_params(Dequantize, 2, 1, 0.5F, 9),
        instruction(Add, F32, F32, 2, 2, 1)}},
      {{U8},
       {to_floats(1, 0), with_params(Dequantize, 1, 1, 0.5F, 9), to_floats(2, 0),
        instruction(Add, F32, F32, 2, 2, 1)}},
      {{U8}, {to_floats(1, 0), with_params(Dequantize, 1, 1, 0.5F, 9.5F)}},
  };
  for (size_t trial = 0; trial < 20 * std::size(programs) && !HasFailure(); ++trial) {
    SCOPED_TRACE(trial);
    const auto& [types, code] = programs[trial % std::size(programs)];
    LoneStep step(kernels(), 1 + below(4));
    const Sizes shape = random_shape(trial % 19 == 0 ? 50000 : 4000);
    for (const ElementType type : types)
      step.reads.push_back(random_read(step, type, shape, random_strides(shape, true)));
    step.writes = {step.allocate(code.back().result_type(), shape, random_strides(shape, false))};
    check_map(step, code, 5);
  }
}

TEST_P(TiledSteps, MapTurnsEveryByteIntoAnotherInPlace) {
  LoneStep step(kernels(), 1);
  step.reads = step.writes = {step.allocate(U8, {5, 263}, {270, 1})};
  uint8_t next = 0;
  for (std::byte& byte : step.memory(step.reads[0])) byte = std::byte{next++};
  check_map(step,
            {instruction(MapOp::Mul, U8, U8, 1, 0, 0), instruction(MapOp::Xor, U8, U8, 1, 1, 0)},
            2);
}

TEST_P(TiledSteps, MapScalesChannelsInPlaceWithANewRowForEachImage) {
  for (const ElementType type : {F32, F16}) {
    for (const int64_t channels : {3, 24}) {
      LoneStep step(kernels(), 3);
      const int64_t pixels = 9001 / channels;
      const Sizes shape = {3, channels, pixels};
      step.reads = {random_read(step, type, shape, {channels * pixels, 1, channels}),
                    random_read(step, type, shape, {channels, 1, 0}),
                    random_read(step, type, shape, {pixels, 0, 1})};
      step.writes = {step.reads[0]};
      check_map(step,
                {instruction(MapOp::Mul, type, type, 3, 0, 1),
                 instruction(MapOp::Add, type, type, 3, 3, 2)},
                4);
    }
  }
}

TEST_P(TiledSteps, EmptyTensorsAreLeftAlone) {
  LoneStep step(kernels(), 2);
  step.reads = {random_read(step, F32, {3, 0, 5}, {})};
  step.writes = {step.allocate(F32, {3, 0, 5}, {})};
  check_map(step, {instruction(MapOp::Exp, F32, F32, 1, 0)}, 2);
  run_copy(step);
  EXPECT_EQ(decode(format(F32), step.memory(step.writes[0]).data()), 0);
}

auto breaks(const char* rule) {
  return testing::ThrowsMessage<player::Error>(testing::HasSubstr(rule));
}

TEST_P(TiledSteps, MapRejectsProgramsThatBreakTheRules) {
  using enum MapOp;
  const Instruction negate = instruction(Neg, F32, F32, 1, 0);
  const struct {
    Code code;
    int slots;
    const char* rule;
  } cases[] = {
      {{}, 2, "from 1 to 64"},
      {Code(65, negate), 2, "from 1 to 64"},
      {{negate}, 33, "at most 32 slots"},
      {{negate}, 1, "slots must exist"},
      {{instruction(Add, F32, F32, 1, 0, 200)}, 2, "slots must exist"},
      {{instruction(Add, F32, F32, 1, 0, 1)}, 2, "must hold the instruction's type"},
      {{instruction(Cast, F64, F32, 1, 0)}, 2, "must hold the instruction's type"},
      {{instruction(Select, F32, F32, 1, 0)}, 2, "must hold the instruction's type"},
      {{instruction(Neg, F32, F32, 0, 0)}, 2, "overwrite a read"},
      {{instruction(Less, F32, F32, 1, 0)}, 2, "type that its function gives"},
      {{instruction(Cast, F32, F64, 1, 0)}, 2, "y's type"},
      {{instruction(Cast, F32, static_cast<ElementType>(8), 1, 0)}, 2, "types must be known"},
      {{negate, instruction(Cast, F32, F64, 1, 1)}, 2, "lanes have one size"},
      {{instruction(Xor, F32, F32, 1, 0)}, 2, "exist for its type"},
      {{instruction(static_cast<MapOp>(5), F32, F32, 1, 0)}, 2, "exist for its type"},
      {{instruction(static_cast<MapOp>(200), F32, F32, 1, 0)}, 2, "function must be known"},
  };
  LoneStep step(kernels(), 1);
  step.reads = step.writes = {step.allocate(F32, {4}, {1})};
  for (const auto& bad : cases)
    EXPECT_THAT([&] { run_map(step, bad.code, bad.slots); }, breaks(bad.rule));
  step.reads.resize(3, step.writes[0]);
  EXPECT_THAT([&] { run_map(step, {negate}, 2); }, breaks("a slot for each read"));
}

TEST_P(TiledSteps, OperandsMustFitTogether) {
  LoneStep step(kernels(), 1);
  const auto copy = [&] { run_copy(step); };
  const auto map = [&] { run_map(step, {instruction(MapOp::Neg, F32, F32, 1, 0)}, 2); };
  step.reads = {step.allocate(F32, {4}, {1})};
  for (const Sizes& shape : {Sizes{5}, Sizes{4, 1}}) {
    step.writes = {step.allocate(F32, shape, {1, 1})};
    EXPECT_THAT(copy, breaks("one shape"));
    EXPECT_THAT(map, breaks("one shape"));
  }
  step.writes = {step.allocate(F32, {4}, {0})};
  EXPECT_THAT(copy, breaks("stride of zero"));
  step.writes = {step.allocate(F16, {4}, {1})};
  EXPECT_THAT(copy, breaks("one size"));
}

NNP_TEST_EVERY_SET(TiledSteps);

}  // namespace
}  // namespace nnplay::test

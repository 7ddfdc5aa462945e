#include "tests/player/test_program.h"

#include <numeric>

#include "schema/file_header.h"

namespace nnplay::test {

Register TestProgram::number(int64_t value) {
  program.registers.push_back(value);
  return program.registers.size() - 1;
}

Register TestProgram::compute(RegisterOp op, Register x, Register y) {
  const Register result = number(0);
  segment().code.emplace_back(op, result, x, y);
  return result;
}

schema::SegmentT& TestProgram::add_segment(std::vector<Register> symbols) {
  program.segments.push_back(std::make_unique<schema::SegmentT>());
  segment().symbols = std::move(symbols);
  segment().arena_size = number(0);
  segment().condition = number(1);
  segment().next = segment().otherwise = program.segments.size();
  return segment();
}

std::vector<Register> TestProgram::add_input(
    const std::string& name, ElementType type,
    const std::vector<std::pair<int64_t, int64_t>>& ranges) {
  auto& port = *program.inputs.emplace_back(std::make_unique<schema::PortT>());
  port.name = name;
  port.type = type;
  std::vector<Register> extents;
  for (const auto& [min, max] : ranges) {
    auto& axis = *port.shape.emplace_back(std::make_unique<schema::DimensionT>());
    axis.min = axis.typical = min;
    axis.max = max;
    axis.symbol = extents.emplace_back(number(min));
    if (min != max) segment().symbols.push_back(axis.symbol);
  }
  return extents;
}

void TestProgram::add_output(const std::string& name, const schema::Operand& value,
                             const std::vector<int64_t>& shape) {
  auto& port = *program.outputs.emplace_back(std::make_unique<schema::PortT>());
  port.name = name;
  port.type = value.type();
  port.value = std::make_unique<schema::Operand>(value);
  for (const int64_t extent : shape) {
    auto& axis = *port.shape.emplace_back(std::make_unique<schema::DimensionT>());
    axis.min = std::max<int64_t>(extent, 0);
    axis.max = extent < 0 ? INT64_MAX : extent;
  }
}

void TestProgram::add_check(Register condition, const std::string& message,
                            std::vector<Register> arguments) {
  auto& check = *segment().checks.emplace_back(std::make_unique<schema::CheckT>());
  check.condition = condition;
  check.message = message;
  check.arguments = std::move(arguments);
}

schema::Operand TestProgram::operand(Memory memory, ElementType type,
                                     const std::vector<Register>& extents, Register offset,
                                     uint32_t block) {
  const size_t first = program.axes.size();
  program.axes.resize(first + extents.size());
  Register stride = number(1);
  for (size_t i = extents.size(); i-- > 0;) {
    program.axes[first + i] = {extents[i], stride};
    if (i > 0) stride = compute(RegisterOp::Mul, stride, extents[i]);
  }
  return schema::Operand(memory, type, extents.size(), block, offset, first);
}

schema::StepT& TestProgram::add_empty_step() {
  auto& step = *segment().steps.emplace_back(std::make_unique<schema::StepT>());
  step.nodes = {static_cast<uint32_t>(program.node_names.size())};
  program.node_names.push_back("node" + std::to_string(step.nodes[0]));
  return step;
}

Bytes TestProgram::file() const {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(schema::CreateProgram(builder, &program));
  return file_of(builder, weights);
}

Bytes file_of(const flatbuffers::FlatBufferBuilder& builder, const Bytes& weights) {
  Bytes file(sizeof(FileHeader));
  const auto append = [&](const void* data, size_t size) {
    const size_t offset = file.size();
    file.resize(offset + (size + kAlignment - 1) / kAlignment * kAlignment);
    std::copy_n(static_cast<const std::byte*>(data), size, file.data() + offset);
    return Section{offset, file.size() - offset};
  };
  const FileHeader header = {.magic = kFileMagic,
                             .format_version = kFormatVersion,
                             .program = append(builder.GetBufferPointer(), builder.GetSize()),
                             .weights = append(weights.data(), weights.size())};
  std::memcpy(file.data(), &header, sizeof header);
  reseal(file);
  return file;
}

void reseal(Bytes& file) {
  FileHeader header;
  std::memcpy(&header, file.data(), sizeof header);
  for (Section* section : {&header.program, &header.weights}) {
    if (section->offset > file.size() || section->size > file.size() - section->offset) continue;
    section->checksum = Checksum::of(std::span(file).subspan(section->offset, section->size));
  }
  header.header_checksum = checksum_of(header);
  std::memcpy(file.data(), &header, sizeof header);
}

TestProgram reversal() {
  TestProgram p;
  const auto shape = p.add_input("x", ElementType::F32, {{0, int64_t{1} << 40}, {3, 3}});
  p.program.inputs[0]->shape[0]->name = "rows";
  p.segment().arena_size = p.times(shape[0], 12);
  const Register last = p.compute(RegisterOp::Add, p.segment().arena_size, p.number(-4));
  p.program.axes = {{shape[0], p.number(-3)}, {shape[1], p.number(-1)}};
  const schema::Operand backwards(Memory::Input, ElementType::F32, 2, 0, last, 0);
  const auto y = p.operand(Memory::Arena, ElementType::F32, shape, p.number(0));
  p.add_step(schema::CopyT(), {backwards}, {y});
  p.add_output("y", y, {-1, 3});
  return p;
}

TestProgram mapping(schema::MapOp op, float alpha, float beta) {
  using enum ElementType;
  TestProgram p;
  const auto shape = p.add_input("x", F32, {{0, INT64_MAX}});
  p.segment().arena_size = p.times(shape[0], 4);
  schema::MapT map;
  map.code = {{op, F32, F32, 1, 0, 0, 0, alpha, beta}};
  map.slots = 2;
  const auto y = p.operand(Memory::Arena, F32, shape, p.number(0));
  p.add_step(std::move(map), {p.operand(Memory::Input, F32, shape, p.number(0))}, {y});
  p.add_output("y", y, {-1});
  return p;
}

TestProgram counting() {
  using enum ElementType;
  TestProgram p;
  p.program.variables = 1;
  const auto one = p.add_input("trips", I64, {{1, 1}});
  const Register trips = p.number(0);
  schema::LoadRegistersT load;
  load.registers = {trips};
  p.add_step(std::move(load), {p.operand(Memory::Input, I64, one, p.number(0))}, {});

  const Register trip = p.number(0);
  schema::SegmentT& body = p.add_segment({trips, trip});
  p.add_check(p.compute(RegisterOp::Less, p.number(0), trips), "{{trips}} is {}", {trips});
  const Register done = p.compute(RegisterOp::Add, trip, one[0]);
  body.reservations = {{0, p.times(done, 8)}};
  const auto element = p.operand(Memory::Variable, I64, one, p.times(trip, 8));
  p.add_step(schema::StoreRegistersT(), {}, {element}).arguments = {trip};
  body.moves = {{trip, done}};
  body.condition = p.compute(RegisterOp::Less, done, trips);
  body.next = 1;
  p.add_output("y", p.operand(Memory::Variable, I64, {done}, p.number(0)), {-1});
  return p;
}

std::vector<float> ramp(size_t count) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), 0.0F);
  return values;
}

testing::AssertionResult fails(nnp_code code, const std::string& text,
                               const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.code() == code && std::string(error.what()).find(text) != std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "expected code " << code << " and \"" << text
                                       << "\", got " << error.code() << ": " << error.what();
  }
  return testing::AssertionFailure() << "it succeeded, where \"" << text << "\" was expected";
}

}  // namespace nnplay::test

// The steps that work an element at a time: Copy, Map, Random and StoreRegisters.
#include <algorithm>
#include <cmath>
#include <optional>

#include "converter/codegen/step_writer.h"
#include "schema/division.h"
#include "schema/map_op.h"

namespace nnplay::converter::codegen {
namespace {

using enum ElementType;

/// What a variable of a map may take of the stack: a spilled vector of AVX-512.
constexpr int64_t kSpillBytes = 64;

/// From an element as it is stored to its lane.
std::string to_lane(ElementType type, const std::string& element) {
  if (type == F16) return "nnp_from_f16(" + element + ")";
  if (type == BF16) return "nnp_from_bf16(" + element + ")";
  return type == Bool ? element + " != 0" : element;
}

std::string from_lane(ElementType type, const std::string& variable) {
  if (type == F16) return "nnp_to_f16(" + variable + ")";
  if (type == BF16) return "nnp_to_bf16(" + variable + ")";
  return lane_of(type) == type ? variable : fmt::format("({}){}", c_type(type), variable);
}

/// Wraps or rounds a number to `type`.
std::string fitted(ElementType type, const std::string& value) {
  if (type == F16 || type == BF16) return to_lane(type, from_lane(type, value));
  return fmt::format("({})({})", c_type(type), value);
}

std::string cast(ElementType from, ElementType to, const std::string& x) {
  if (to == Bool) return x + " != 0";
  if (to == F16 || to == BF16) {
    return fitted(to, lane_of(from) == F32 ? x : "nnp_round_to_odd((double)" + x + ")");
  }
  if (!is_float(from) || is_float(to)) return fmt::format("({}){}", c_type(to), x);
  const ElementType lane = lane_of(to);
  if (lane_of(from) == F32 && lane == I32) return fitted(to, "nnp_float_to_i32(" + x + ")");
  return fitted(to, fmt::format("nnp_to_{}({})",
                                lane == I32   ? "i32"
                                : lane == I64 ? "i64"
                                              : "u64",
                                x));
}

std::string comparison(MapOp op, ElementType type, const std::string& x, const std::string& y) {
  // Compilers warn of an integer that is compared with itself.
  if (x == y && !is_float(type)) {
    return fmt::format("((void){}, {:d})", x, op == MapOp::Equal || op == MapOp::LessEqual);
  }
  const char* sign = op == MapOp::Equal      ? "=="
                     : op == MapOp::NotEqual ? "!="
                     : op == MapOp::Less     ? "<"
                                             : "<=";
  return fmt::format("{} {} {}", x, sign, y);
}

std::string integer_formula(MapOp op, ElementType type, const std::string& x,
                            const std::string& y) {
  constexpr std::pair<MapOp, char> kOperators[] = {{MapOp::Add, '+'}, {MapOp::Sub, '-'},
                                                   {MapOp::Mul, '*'}, {MapOp::And, '&'},
                                                   {MapOp::Or, '|'},  {MapOp::Xor, '^'}};
  for (const auto& [function, sign] : kOperators) {
    if (function != op) continue;
    // Unsigned arithmetic wraps where signed arithmetic would be undefined.
    return fmt::format("({0}){1} {2} ({0}){3}", size_of(type) == 8 ? "uint64_t" : "uint32_t", x,
                       sign, y);
  }
  return fmt::format("nnp_integer_formula(NNP_{}, {:d}, (uint64_t){}, (uint64_t){})",
                     schema::EnumNameMapOp(op), type != U64, x, operand_count(op) > 1 ? y : "0");
}

/// `slots` names the variable that each slot holds.
std::string formula(Library& library, const schema::MapInstruction& instruction,
                    const std::vector<std::string>& slots) {
  const MapOp op = instruction.op();
  const ElementType type = instruction.type();
  const std::string& x = slots[instruction.x()];
  const std::string& y = slots[instruction.y()];
  if (op == MapOp::Identity) return x;
  if (op == MapOp::Cast) return cast(type, instruction.result_type(), x);
  if (op == MapOp::Select) return fmt::format("{} ? {} : {}", x, y, slots[instruction.z()]);
  if (is_comparison(op)) return comparison(op, type, x, y);
  if (!is_float(type)) return fitted(type, integer_formula(op, type, x, y));
  const std::string value =
      float_formula(library, op, lane_of(type), instruction.alpha(), instruction.beta(), x, y);
  return lane_of(type) == type ? value : fitted(type, value);
}

/// The number, if the view is one finite constant throughout.
std::optional<std::string> as_literal(const Program& program, const View& view) {
  const Buffer& buffer = program.buffers[view.buffer];
  if (buffer.memory != Memory::Weights || buffer.fill || !view.offset.is_constant() ||
      buffer.tensor.type() != view.type || element_count(without_broadcast(view).shape) != 1) {
    return {};
  }
  const int64_t index = view.offset.value();
  if ((view.type == F32 || view.type == F64) && !std::isfinite(buffer.tensor.real(index)))
    return {};
  return literal(view.type, &buffer.tensor.bytes()[index * size_of(view.type)]);
}

}  // namespace

template <>
void write_step(StepWriter& writer, const schema::CopyT& /*operation*/) {
  Pointer x = writer.read(operands::kX, "x");
  Pointer y = writer.write(operands::kY, "y");
  arrange_axes({&y.view, &x.view});
  Shape outer = y.view.shape;
  Dim run = 1;
  if (!outer.empty() && x.view.strides.back() == 1 && y.view.strides.back() == 1) {
    run = outer.back();
    outer.pop_back();
  }
  const Indices at = writer.loops(outer);
  if (run == 1 && x.view.type == y.view.type) {
    writer.line("{} = {};", writer.at(y, at), writer.at(x, at));
  } else {
    const std::string to = writer.address(y, at);
    const std::string from = writer.address(x, at);
    writer.line("{}({}, {}, {}{} * sizeof *y);",
                x.view.buffer == y.view.buffer ? "memmove" : "memcpy", to, from,
                run.is_constant() ? "" : "(size_t)", writer.size(run));
  }
  writer.close_loops(at);
}

template <>
void write_step(StepWriter& writer, const schema::MapT& operation) {
  const std::vector<View>& reads = writer.step().reads;
  std::vector<Pointer> x;
  x.reserve(reads.size());
  for (int i = 0; i < std::ssize(reads); ++i)
    x.push_back(writer.read(operands::Read{i}, fmt::format("x{}", i)));
  Pointer y = writer.write(operands::kY, "y");
  std::vector<View*> views = {&y.view};
  for (Pointer& each : x) views.push_back(&each.view);
  arrange_axes(views);

  const Indices at = writer.loops(y.view.shape);
  std::vector<std::string> slots(operation.slots);
  int variables = 0;
  const auto define = [&](int slot, ElementType type, const std::string& value) {
    slots[slot] = fmt::format("v{}", variables++);
    writer.line("const {} {} = {};", c_type(lane_of(type)), slots[slot], value);
  };
  for (const schema::MapInstruction& instruction : operation.code) {
    const int operands[] = {instruction.x(), instruction.y(), instruction.z()};
    for (const int slot : std::span(operands, operand_count(instruction.op()))) {
      if (!slots[slot].empty()) continue;
      // Through one pointer, the compiler sees that it may vectorise a map that works in place.
      const Pointer& from = x[slot].view == y.view ? y : x[slot];
      const std::string element =
          as_literal(writer.program(), reads[slot]).value_or(writer.at(from, at));
      define(slot, from.view.type, to_lane(from.view.type, element));
    }
    if (operation.checks_divisors && divides_integers(instruction)) {
      writer.line("if ({} == 0) {}", slots[instruction.y()], writer.fail(Failure::Division));
    }
    define(instruction.result(), instruction.result_type(),
           formula(writer.library(), instruction, slots));
  }
  writer.line("{} = {};", writer.at(y, at),
              from_lane(y.view.type, slots[operation.code.back().result()]));
  writer.close_loops(at);
  writer.use_stack(kSpillBytes * variables);
}

template <>
void write_step(StepWriter& writer, const schema::RandomT& operation) {
  const Pointer y = writer.write(operands::kY, "y");
  writer.generator(operation, "generator");
  writer.line("{} = nnp_next_uniform(generator);",
              writer.at(y, {writer.loop("i", y.view.shape[0])}));
  writer.close();
}

template <>
void write_step(StepWriter& writer, const schema::StoreRegistersT& /*operation*/) {
  const Pointer y = writer.write(operands::kY, "y");
  const std::vector<Dim>& values = writer.step().arguments;
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string element = writer.at(y, {std::to_string(i)});
    writer.line("{} = {};", element, writer.size(values[i]));
  }
}

}  // namespace nnplay::converter::codegen

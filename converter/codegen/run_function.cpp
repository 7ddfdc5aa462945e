// The bodies of `init` and `run`. Each segment is a block, and jumps between them are gotos.
#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "converter/codegen/step_writer.h"
#include "converter/codegen/unit.h"

namespace nnplay::converter::codegen {
namespace {

/// The context's copy of an extent that is not fixed.
std::string extent_of(const NamedTensor& tensor, int axis) {
  return fmt::format("context->shape_of_{}[{}]", tensor.identifier, axis);
}

void add_shape_member(Unit& unit, const NamedTensor& tensor, const char* comment) {
  if (is_static(tensor.view.shape)) return;
  unit.storage.add_member(
      {ElementType::I64, "shape_of_" + tensor.identifier, tensor.view.rank(), comment});
}

void store_shape(Unit& unit, const NamedTensor& tensor) {
  if (is_static(tensor.view.shape)) return;
  for (int axis = 0; axis < tensor.view.rank(); ++axis) {
    unit.run.line("{} = {};", extent_of(tensor, axis), unit.sizes.of(tensor.view.shape[axis]));
  }
}

/// Sets a symbol from memory. The room for everything rests on its bounds.
void load_symbol(Unit& unit, const Dim& symbol, const std::string& value, Failure failure) {
  if (symbol.is_constant()) return;
  const std::string name = unit.sizes.of(symbol);
  unit.run.line("{} = {};", name, value);
  if (const int64_t least = unit.bounds.min(symbol); least != -kUnbounded) {
    unit.run.line("if ({} < {}) {}", name, literal(least), unit.fail(failure));
  }
  if (const int64_t most = unit.bounds.max(symbol); most != kUnbounded) {
    unit.run.line("if ({} > {}) {}", name, literal(most), unit.fail(failure));
  }
}

/// The caller sets the size of a fitted picture or a block in the context. It starts as the
/// largest.
void write_input_shape(Unit& unit, const NamedTensor& input) {
  const Shape& shape = input.view.shape;
  if (is_static(shape)) return;
  add_shape_member(unit, input, "yours to set before a run");
  for (int axis = 0; axis < input.view.rank(); ++axis) {
    const std::string extent = extent_of(input, axis);
    unit.init.line("{} = {};", extent, shape[axis].max());
    if (shape[axis].is_constant()) {
      unit.run.line("if ({} != {}) {}", extent, shape[axis].value(), unit.fail(Failure::Check));
    }
    load_symbol(unit, shape[axis], extent, Failure::Check);
  }
}

void write_state(Unit& unit, const NamedTensor& state, const View& first) {
  const View& view = state.view;
  const std::string member = unit.storage.add_member(
      {view.type, state.identifier, unit.capacity(view.buffer) / size_of(view.type),
       comment_text(state.name + " " + to_string(view.shape))});
  if (first && state.count > 0) {
    unit.init.line("memcpy({}, {}, {});", member, unit.address(first),
                   state.count * size_of(view.type));
  } else {
    unit.init.line("memset({0}, 0, sizeof {0});", member);
  }
  if (is_static(view.shape)) return;
  add_shape_member(unit, state, "between runs");
  for (int axis = 0; axis < view.rank(); ++axis) {
    unit.init.line("{} = {};", extent_of(state, axis),
                   std::max<int64_t>(view.shape[axis].min(), 0));
    load_symbol(unit, view.shape[axis], extent_of(state, axis), Failure::Size);
  }
}

void write_checks(Unit& unit, const Segment& segment) {
  for (const Check& check : segment.checks) {
    if (unit.bounds.min(check.condition) > 0) continue;
    const std::string condition = unit.sizes.of(check.condition);
    if (unit.node_names) unit.run.line("/* Fails with: {} */", comment_text(check.message));
    unit.run.line("if (!{}) {}", condition, unit.fail(Failure::Check));
  }
  const std::vector<Buffer>& buffers = unit.program.buffers;
  for (const Segment::Reservation& reservation : segment.reservations) {
    const auto buffer = std::ranges::find_if(buffers, [&](const Buffer& each) {
      return each.memory == Memory::Variable && each.block == reservation.variable;
    });
    unit.subject = "the result of a branch or a loop";
    const int64_t capacity = unit.capacity(static_cast<int>(buffer - buffers.begin()));
    if (unit.bounds.max(reservation.bytes) <= capacity) continue;
    unit.run.line("if ({} > {}) {}", unit.sizes.of(reservation.bytes), capacity,
                  unit.fail(Failure::Size));
  }
}

void write_call(Unit& unit, const Step& step) {
  const auto is_empty = [](const View& view) { return !view || element_count(view.shape) == 0; };
  const bool loads = step.operation.AsLoadRegisters() != nullptr;
  if (!loads && std::ranges::all_of(step.writes, is_empty)) return;
  unit.subject = step.origins.empty() ? "a step" : fmt::format("node \"{}\"", step.origins[0]);
  unit.run.line("/* {} */", unit.title(step));
  if (loads) {
    for (int i = 0; i < std::ssize(step.defines); ++i) {
      const std::string element = unit.address(sliced(step.reads[operands::kX], 0, i, 1));
      load_symbol(unit, step.defines[i], fmt::format("*({})", element), Failure::Check);
    }
    return;
  }
  StepWriter writer(unit, step);
  write_any_step(writer);
  unit.run.lines(writer.finish());
}

/// They are copied last, so the caller may pass an input's memory, and a failure leaves them alone.
void write_outputs(Unit& unit) {
  for (size_t i = 0; i < unit.outputs.size(); ++i) {
    const NamedTensor& output = unit.outputs[i];
    unit.subject = fmt::format("output \"{}\"", output.name);
    add_shape_member(unit, output, "after a run");
    store_shape(unit, output);
    if (output.rank) {
      const std::string member =
          unit.storage.add_member({ElementType::I64, "rank_of_" + output.identifier, 1,
                                   "after a run: it has so many of its last axes"});
      unit.run.line("{}[0] = {};", member, unit.sizes.of(*output.rank));
    }
    if (output.count == 0) continue;
    const std::string from = unit.address(output.view);
    const std::string count = unit.sizes.of(element_count(output.view.shape));
    unit.run.line("memcpy(output{0}, {1}, {2}{3} * sizeof *output{0});", i, from,
                  is_static(output.view.shape) ? "" : "(size_t)", count);
  }
}

/// Makes the moves all at once, and returns the condition as it was before them.
std::string write_moves(Unit& unit, const Segment& segment) {
  std::string condition = unit.sizes.of(segment.condition);
  if (std::ranges::count(segment.moves, segment.condition, &Segment::Move::symbol) > 0) {
    unit.run.line("const int64_t condition = {};", std::exchange(condition, "condition"));
  }
  std::vector<std::string> values;
  for (const Segment::Move& move : segment.moves) {
    values.push_back(unit.sizes.of(move.value));
    // Any other value is a constant of the segment already.
    if (std::ranges::count(segment.moves, move.value, &Segment::Move::symbol) == 0) continue;
    const std::string before = fmt::format("before{}", values.size());
    unit.run.line("const int64_t {} = {};", before, std::exchange(values.back(), before));
  }
  for (size_t i = 0; i < values.size(); ++i) {
    unit.run.line("{} = {};", unit.sizes.of(segment.moves[i].symbol), values[i]);
  }
  return condition;
}

/// Where a segment may go, other than to the one that follows it.
struct Jumps {
  std::optional<int> if_true;
  std::optional<int> if_false;
};

Jumps jumps_of(const Segment& segment, int index) {
  Jumps jumps;
  if (segment.next == Segment::kEnd) return jumps;
  if (segment.condition != 0 && segment.next != index + 1) jumps.if_true = segment.next;
  if (!(segment.condition.is_constant() && segment.condition != 0) &&
      segment.otherwise != index + 1) {
    jumps.if_false = segment.otherwise;
  }
  return jumps;
}

void write_segment(Unit& unit, const Segment& segment, int index) {
  unit.sizes.begin_segment();
  write_checks(unit, segment);
  for (const Step& step : segment.steps) {
    write_call(unit, step);
    ++unit.step;
  }
  if (segment.next == Segment::kEnd) write_outputs(unit);
  const std::string condition = write_moves(unit, segment);
  const auto jump = [&](const std::optional<int>& to, const char* negation) {
    if (!to) return;
    const bool always = segment.condition.is_constant();
    unit.run.line("{}goto segment{};", always ? "" : fmt::format("if ({}{}) ", negation, condition),
                  *to);
  };
  const Jumps jumps = jumps_of(segment, index);
  jump(jumps.if_true, "");
  jump(jumps.if_false, "!");
  if (segment.next != Segment::kEnd) return;
  for (const NamedTensor& state : unit.states) store_shape(unit, state);
}

}  // namespace

void write_program(Unit& unit) {
  const Program& program = unit.program;
  for (const NamedTensor& input : unit.inputs) write_input_shape(unit, input);
  for (size_t i = 0; i < unit.states.size(); ++i) {
    write_state(unit, unit.states[i], program.states[i].first);
  }
  const int count = static_cast<int>(program.segments.size());
  std::set<std::optional<int>> targets;
  for (int index = 0; index < count; ++index) {
    const Jumps jumps = jumps_of(program.segments[index], index);
    targets.insert({jumps.if_true, jumps.if_false});
  }
  for (int index = 0; index < count; ++index) {
    if (count > 1) {
      unit.run.open("{}", targets.contains(index) ? fmt::format("segment{}:", index) : "");
    }
    write_segment(unit, program.segments[index], index);
    if (count > 1) unit.run.close();
  }
  unit.storage.plan();
}

}  // namespace nnplay::converter::codegen

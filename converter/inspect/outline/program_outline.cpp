// Goes through each segment of a file once, whether a run would or not, and notes its operands.
#include <algorithm>
#include <cstring>

#include "converter/base/error.h"
#include "converter/inspect/outline/data_flow.h"
#include "nnplay/outline.hpp"
#include "schema/element_type.h"
#include "schema/fields.h"
#include "schema/file_header.h"
#include "schema/register_code.h"

namespace nnplay::converter {
namespace {

/// Stands for a size that is read from data. The next gets one more, so that a slice whose start
/// and end are both read is not empty.
constexpr int64_t kExampleSize = 2;

class ProgramOutliner {
 public:
  ProgramOutliner(const schema::Program& program, const OutlineOptions& options)
      : program_(program), segments_(program.segments()->size()) {
    for (const int64_t value : *program.registers()) registers_.push_back({value});
    std::vector<const schema::Port*> states;
    for (const schema::State* state : items(program.states())) {
      state_numbers_[state->variable()] = states.size();
      states.push_back(state->port());
    }
    set_shapes({program.inputs()->begin(), program.inputs()->end()}, options.input_shapes,
               &schema::Dimension::typical);
    set_shapes(states, options.state_shapes, &schema::Dimension::min);
  }

  ProgramOutline run() {
    size_t steps = 0;
    for (size_t i = 0; i < segments_.size(); ++i) {
      segments_[i].first_step = steps;
      segments_[i].end_step = steps += items(segment(i).steps()).size();
    }
    outline_.steps.resize(steps);
    for (size_t i = 0; i < segments_.size(); ++i) {
      note_jumps(i);
      note_operands(i);
    }
    outline_.buffers = trace_data_flow(segments_);
    return std::move(outline_);
  }

 private:
  struct Register {
    int64_t value = 0;
    /// Whether only a run can tell. The value is then an example.
    bool varies = false;
  };

  const schema::Segment& segment(size_t index) const { return *program_.segments()->Get(index); }

  size_t first_step(size_t index) const {
    return index < segments_.size() ? segments_[index].first_step : outline_.steps.size();
  }

  void set_shapes(const std::vector<const schema::Port*>& ports,
                  const std::vector<std::vector<int64_t>>& shapes,
                  int64_t (schema::Dimension::*fallback)() const) {
    if (!shapes.empty() && shapes.size() != ports.size()) {
      refuse("{} shapes were given for {} tensors; give one each", shapes.size(), ports.size());
    }
    for (size_t i = 0; i < ports.size(); ++i) {
      const auto& axes = *ports[i]->shape();
      if (!shapes.empty() && shapes[i].size() != axes.size()) {
        refuse("\"{}\" has {} axes, not {}", ports[i]->name()->str(), axes.size(),
               shapes[i].size());
      }
      for (uint32_t axis = 0; axis < axes.size(); ++axis) {
        const schema::Dimension& bounds = *axes.Get(axis);
        const int64_t size = shapes.empty() ? (bounds.*fallback)() : shapes[i][axis];
        if (size < bounds.min() || size > bounds.max()) {
          refuse("axis {} of \"{}\" must be from {} to {}, not {}", axis, ports[i]->name()->str(),
                 bounds.min(), bounds.max(), size);
        }
        if (bounds.min() != bounds.max()) registers_.at(bounds.symbol()) = {size};
      }
    }
  }

  /// Marks the steps of the segments from `begin` up to `end`, which `fork` decides on.
  void note_scope(const char* name, size_t fork, size_t begin, size_t end) {
    const size_t first = first_step(begin);
    for (size_t i = first; i < first_step(end); ++i) {
      outline_.steps[i].scope.emplace_back(name);
      if (i == first && segments_[fork].end_step > 0) {
        outline_.steps[i].follows = segments_[fork].end_step - 1;
      }
    }
  }

  /// A fork skips what follows it. That is a loop if it ends by jumping back to its own start, and
  /// otherwise a first branch, which ends by jumping over the second.
  void note_jumps(size_t index) {
    const size_t next = segment(index).next();
    const size_t otherwise = segment(index).otherwise();
    for (const size_t target : {next, otherwise}) {
      if (target < segments_.size()) segments_[target].predecessors.push_back(index);
    }
    if (next <= index || otherwise <= next || otherwise >= segments_.size()) return;
    const size_t join = segment(otherwise - 1).next();
    note_scope(join == next ? "loop" : "then", index, next, otherwise);
    note_scope("else", index, otherwise, join);
  }

  void note_operands(size_t index) {
    for (const schema::RegisterInstruction* code : items(segment(index).code())) {
      const Register x = registers_.at(code->x());
      const Register y = registers_.at(code->y());
      // An outline is drawn even of sizes that a player would refuse.
      bool overflowed = false;
      registers_.at(code->result()) = {result_of(code->op(), x.value, y.value, overflowed),
                                       x.varies || y.varies};
    }
    std::vector<Access>& accesses = segments_[index].accesses;
    size_t number = segments_[index].first_step;
    for (const schema::Step* step : items(segment(index).steps())) {
      add(items(step->reads()), {.step = number}, outline_.steps[number].reads, accesses);
      add(items(step->writes()), {.step = number, .writes = true}, outline_.steps[number].writes,
          accesses);
      ++number;
      if (const schema::LoadRegisters* load = step->operation_as_LoadRegisters()) {
        int64_t size = kExampleSize;
        for (const uint32_t symbol : *load->registers()) registers_.at(symbol) = {size++, true};
        if (number < outline_.steps.size()) outline_.steps[number].follows = number - 1;
      }
    }
    if (index + 1 == segments_.size()) {
      std::vector<const schema::Operand*> values;
      for (const schema::Port* port : *program_.outputs()) values.push_back(port->value());
      add(values, {.step = number}, outline_.outputs, accesses);
    }
    std::vector<std::pair<uint32_t, int64_t>> moved;
    for (const schema::Move* move : items(segment(index).moves())) {
      moved.emplace_back(move->to(), registers_.at(move->from()).value);
    }
    for (const auto& [symbol, value] : moved) registers_.at(symbol) = {value, true};
  }

  /// Fills `operands`, and adds an access like `kind` for each.
  template <class Operands>
  void add(const Operands& stored, const Access& kind,
           std::vector<ProgramOutline::Operand>& operands, std::vector<Access>& accesses) const {
    operands.reserve(stored.size());  // so that the accesses' pointers hold
    for (const schema::Operand* each : stored) {
      if (each->memory() == schema::Memory::None) continue;
      Access& access = accesses.emplace_back(kind);
      access.operand = &operands.emplace_back(located(*each));
      measure(*each, access);
    }
  }

  ProgramOutline::Operand located(const schema::Operand& stored) const {
    using enum ProgramOutline::Memory;
    const auto type = static_cast<nnp_type>(stored.type());
    switch (stored.memory()) {
      case schema::Memory::Weights: return {Weights, 0, type};
      case schema::Memory::Input: return {Input, stored.block(), type};
      case schema::Memory::Arena: return {Arena, 0, type};
      default: break;
    }
    const auto state = state_numbers_.find(stored.block());
    if (state == state_numbers_.end()) return {Variable, stored.block(), type};
    return {State, state->second, type};
  }

  void measure(const schema::Operand& stored, Access& access) const {
    const Register offset = registers_.at(stored.offset());
    access.varies = offset.varies;
    std::vector<Footprint::Axis> axes;
    for (uint32_t i = 0; i < stored.rank(); ++i) {
      const schema::Axis& axis = *program_.axes()->Get(stored.first_axis() + i);
      const Register extent = registers_.at(axis.extent());
      const Register stride = registers_.at(axis.stride());
      access.operand->shape.push_back(extent.varies || extent.value < 0 ? -1 : extent.value);
      access.varies = access.varies || extent.varies || stride.varies;
      axes.push_back(
          {extent.varies ? std::max<int64_t>(extent.value, 1) : extent.value, stride.value});
    }
    if (stored.memory() != schema::Memory::Arena) return;
    access.footprint = Footprint(offset.value, size_of(stored.type()), std::move(axes));
  }

  const schema::Program& program_;
  std::vector<Register> registers_;
  /// By variable.
  std::map<uint32_t, size_t> state_numbers_;
  std::vector<FlowSegment> segments_;
  ProgramOutline outline_;
};

}  // namespace
}  // namespace nnplay::converter

namespace nnplay {

ProgramOutline outline_program(const Model& model, const OutlineOptions& options) {
  // Loading has verified the header and the program, and has aligned them.
  uint64_t size = 0;
  const auto* file = static_cast<const std::byte*>(nnp_model_file(model.get(), &size));
  FileHeader header;
  std::memcpy(&header, file, sizeof header);
  const schema::Program& program = *schema::GetProgram(file + header.program.offset);
  return converter::ProgramOutliner(program, options).run();
}

}  // namespace nnplay

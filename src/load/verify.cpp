#include "src/load/verify.h"

#include <algorithm>
#include <vector>

#include "nnplay/layer.h"
#include "schema/element_type.h"
#include "schema/fields.h"
#include "src/base/count_limits.h"
#include "src/base/message.h"
#include "src/load/needs.h"
#include "src/load/sections.h"
#include "src/steps/index/trees.h"
#include "src/steps/kinds.h"

namespace nnplay::player {
namespace {

using schema::Memory;

class IndexChecker {
 public:
  IndexChecker(const schema::Program& program, size_t bytes)
      : program_(program),
        vocabulary_(text(program.producer())),
        items_left_(static_cast<int64_t>(bytes)) {}

  void check_program() {
    spend(program_.variables());
    aligned(program_.registers());
    for (const schema::Axis* axis : list(program_.axes())) {
      check_registers({axis->extent(), axis->stride()});
    }
    for (const schema::Port* input : list(program_.inputs())) check_input(*input);
    holds_state_.resize(program_.variables());
    for (const schema::State* state : list(program_.states())) check_state(*state);
    for (const schema::Port* output : list(program_.outputs())) check_output(*output);
    for (const schema::Segment* segment : list(program_.segments())) check_segment(*segment);
  }

 private:
  /// Tables can share a vector, so a small file could describe a vast program. An honest one has
  /// fewer items than bytes.
  void spend(int64_t count) {
    items_left_ -= count;
    require(items_left_ >= 0, "a program cannot have more items than bytes");
  }

  template <class T>
  const flatbuffers::Vector<T>& list(const flatbuffers::Vector<T>* vector) {
    spend(items(vector).size());
    return items(vector);
  }

  /// FlatBuffers' verifier checks only that a list's length is aligned.
  template <class T>
  static const flatbuffers::Vector<T>& aligned(const flatbuffers::Vector<T>* vector) {
    const auto& values = items(vector);
    require(values.size() == 0 || reinterpret_cast<uintptr_t>(values.Data()) % sizeof(T) == 0,
            "a list must be aligned for its items");
    return values;
  }

  void check_registers(std::initializer_list<uint32_t> indices) const {
    for (const uint32_t index : indices) {
      require(index < program_.registers()->size(), "a register must exist");
    }
  }

  void check_register_list(const flatbuffers::Vector<uint32_t>* indices) {
    for (const uint32_t index : list(indices)) check_registers({index});
  }

  void check_variable(uint32_t index) const {
    require(index < program_.variables(), "a variable must exist");
  }

  void check_operand(const schema::Operand& operand) const {
    if (operand.memory() == Memory::None) return;
    vocabulary_.check(operand.memory(), "memory");
    vocabulary_.check(operand.type());
    require(operand.rank() <= kMaxRank, "an operand has at most 12 axes");
    require(uint64_t{operand.first_axis()} + operand.rank() <= program_.axes()->size(),
            "an operand's axes must exist");
    check_registers({operand.offset()});
    require(operand.memory() != Memory::Arena || operand.block() <= program_.outputs()->size(),
            "an output must exist");
    if (operand.memory() == Memory::Variable) check_variable(operand.block());
    if (operand.memory() == Memory::Input) {
      require(operand.block() < program_.inputs()->size(), "an input must exist");
      // An input is aligned for its own type only.
      require(size_of(operand.type()) <= size_of(program_.inputs()->Get(operand.block())->type()),
              "an input cannot be read as a wider type");
    }
  }

  static bool writable(Memory memory) {
    return memory == Memory::Arena || memory == Memory::Variable;
  }

  void check_port(const schema::Port& port) {
    vocabulary_.check(port.type());
    vocabulary_.check(port.pixels(), "pixel format");
    vocabulary_.check(port.fit(), "fit");
    vocabulary_.check(port.yuv_matrix(), "colour matrix");
    vocabulary_.check(port.yuv_range(), "colour range");
    require(port.shape()->size() <= kMaxRank, "a port has at most 12 axes");
    for (const schema::Dimension* axis : list(port.shape())) {
      require(0 <= axis->min() && axis->min() <= axis->max(), "an axis needs 0 <= min <= max");
    }
  }

  void check_input(const schema::Port& port) {
    check_port(port);
    require(!port.rank_varies(), "only an output's rank may vary");
    for (const schema::Dimension* axis : *port.shape()) {
      if (axis->min() != axis->max()) check_registers({axis->symbol()});
    }
  }

  void check_output(const schema::Port& port) {
    check_port(port);
    const schema::Operand* value = port.value();
    require(value != nullptr && writable(value->memory()),
            "an output must be in the arena or a variable");
    check_operand(*value);
    if (port.rank_varies()) check_registers({port.rank()});
    require(value->memory() != Memory::Variable || !holds_state_[value->block()],
            "an output cannot lie in a state");
    require(value->type() == port.type() && value->rank() == port.shape()->size(),
            "an output must have its port's type and rank");
  }

  void check_state(const schema::State& state) {
    check_input(*state.port());
    check_variable(state.variable());
    require(!holds_state_[state.variable()], "states cannot share a variable");
    holds_state_[state.variable()] = true;
    require(state.outer_axis() < std::max(state.port()->shape()->size(), 1U),
            "a state's outer axis must exist");
    if (const schema::Operand* first = state.first()) {
      require(first->memory() == Memory::Weights, "a state must start from the weights");
      check_operand(*first);
    }
  }

  void check_attribute_tensor(const schema::LayerTensor& tensor) const {
    vocabulary_.check(tensor.type());
    int64_t bytes = size_of(tensor.type());
    require(aligned(tensor.shape()).size() <= kMaxRank, "an attribute has at most 12 axes");
    for (const int64_t extent : items(tensor.shape())) {
      require(extent >= 0, "an attribute's extent cannot be negative");
      bytes = checked_mul(bytes, extent);
    }
    require(bytes <= int64_t{aligned(tensor.words()).size()} * 8,
            "an attribute must hold its data");
  }

  void check_external(const schema::Step& step, const schema::External& operation) {
    const uint32_t outputs = items(step.writes()).size();
    require(outputs >= 1 && outputs <= NNP_LAYER_MAX_OPERANDS, "a layer has from 1 to 256 outputs");
    for (const schema::LayerAttribute* attribute : list(operation.attributes())) {
      aligned(attribute->integers());
      list(attribute->texts());
      if (attribute->tensor() != nullptr) check_attribute_tensor(*attribute->tensor());
    }
  }

#if defined(NNP_BUILT_PARTS)
  void check_built(const schema::Step& step) {
    // `parts_needed` walks the links, which many steps could share.
    if (const schema::Chain* chain = step.operation_as_Chain()) list(chain->links());
    if (is_built(step.operation_type()) && (parts_needed(step) & ~NNP_BUILT_PARTS) == 0) return;
    const auto& nodes = items(step.nodes());
    const auto& names = items(program_.node_names());
    const bool named = nodes.size() > 0 && nodes[0] < names.size();
    fail(NNP_UNSUPPORTED,
         "this player was built for other files, and cannot run the step \"{}\"{}; add this file "
         "to NNPLAY_ONLY_FOR",
         {kind_of(step).name,
          named ? formatted(" of node \"{}\"", {names[nodes[0]]->c_str()}) : ""});
  }
#endif

  void check_step(const schema::Step& step, bool last) {
    require(step.operation() != nullptr && step.operation_type() != schema::Operation::NONE,
            "a step must have an operation");
    vocabulary_.check(step.operation_type(), "step kind");
    vocabulary_.check(step.backend(), "back end");
#if defined(NNP_BUILT_PARTS)
    check_built(step);
#endif
    kind_of(step).check_enums(step.operation(), vocabulary_);
    for (const schema::Operand* read : list(step.reads())) check_operand(*read);
    for (const schema::Operand* write : list(step.writes())) {
      check_operand(*write);
      require(write->memory() == Memory::None || writable(write->memory()),
              "a step may write only to the arena and to variables");
    }
    check_register_list(step.arguments());
    for (const uint32_t node : list(step.nodes())) {
      require(program_.node_names() == nullptr || node < program_.node_names()->size(),
              "a node's name must exist");
    }
    if (const schema::External* layer = step.operation_as_External()) check_external(step, *layer);
    if constexpr (is_built(schema::Operation::Trees)) {
      if (const schema::Trees* trees = step.operation_as_Trees()) spend(check_trees(*trees));
    }
    if (const schema::LoadRegisters* load = step.operation_as_LoadRegisters()) {
      check_register_list(load->registers());
      require(last, "load_registers must be the last step of its segment");
    }
  }

  void check_segment(const schema::Segment& segment) {
    check_registers({segment.arena_size(), segment.condition()});
    check_register_list(segment.symbols());
    for (const schema::RegisterInstruction* instruction : list(segment.code())) {
      vocabulary_.check(instruction->op(), "register operation");
      check_registers({instruction->result(), instruction->x(), instruction->y()});
    }
    for (const schema::Check* check : list(segment.checks())) {
      check_registers({check->condition()});
      check_register_list(check->arguments());
    }
    for (const schema::Reservation* reservation : list(segment.reservations())) {
      check_variable(reservation->variable());
      check_registers({reservation->size()});
    }
    const auto& steps = list(segment.steps());
    for (uint32_t i = 0; i < steps.size(); ++i) check_step(*steps[i], i + 1 == steps.size());
    for (const schema::Move* move : list(segment.moves())) {
      check_registers({move->to(), move->from()});
    }
  }

  const schema::Program& program_;
  Vocabulary vocabulary_;
  int64_t items_left_;
  std::vector<bool> holds_state_;
};

/// A player spends hundreds of bytes on a step, a segment or a port, which can cost the file four.
void check_counts(const schema::Program& program, const nnp_load_options& options) {
  uint64_t steps = 0;
  for (const schema::Segment* segment : *program.segments()) {
    steps += std::max(items(segment->steps()).size(), 1U);
  }
  const uint64_t ports = uint64_t{program.inputs()->size()} + program.outputs()->size() +
                         items(program.states()).size();
  kStepLimit.check(steps, options.max_steps);
  kPortLimit.check(ports, options.max_steps);
  kRegisterLimit.check(program.registers()->size(), options.max_registers);
}

}  // namespace

const schema::Program& verify_program(std::span<const std::byte> bytes,
                                      const nnp_load_options& options) {
  const schema::Program& program = well_formed_program(bytes);
  check_counts(program, options);
  IndexChecker(program, bytes.size()).check_program();
  return program;
}

}  // namespace nnplay::player

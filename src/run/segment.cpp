#include "src/run/segment.h"

#include <algorithm>
#include <utility>

#include "kernels/parts.h"
#include "schema/fields.h"
#include "src/onednn/placed_step.h"
#include "src/platform/pages.h"
#include "src/run/denormals.h"
#include "src/run/external.h"
#include "src/steps/kinds.h"

namespace nnplay::player {
namespace {

using Operands = flatbuffers::Vector<const schema::Operand*>;

class StepBinder final : public Binder {
 public:
  StepBinder(const schema::Step& step, const Machine& machine, const OperandScope& scope,
             Needs& needs)
      : step_(step), machine_(machine), scope_(scope), needs_(needs) {}

  int read_count() const override { return static_cast<int>(items(step_.reads()).size()); }
  int argument_count() const override { return static_cast<int>(items(step_.arguments()).size()); }
  Tensor optional_read(operands::Read index) const override {
    return at(items(step_.reads()), index);
  }
  Tensor optional_write(operands::Write index) const override {
    taken_writes_ |= bit_of(index);
    return at(items(step_.writes()), index);
  }

  int64_t argument(operands::Argument index) const override {
    const auto& arguments = items(step_.arguments());
    require(static_cast<uint32_t>(index) < arguments.size(), "a step lacks an argument");
    return scope_.registers[arguments[index]];
  }

  const nnp_kernels& kernels() const override { return machine_.kernels; }
  int threads() const override { return machine_.threads; }
  bool keeps_denormals() const override { return step_.keeps_denormals(); }

  void need_scratch(int64_t bytes) override {
    needs_.thread_scratch = std::max(needs_.thread_scratch, bytes);
  }
  void need_shared_scratch(int64_t bytes) override {
    needs_.shared_scratch = std::max(needs_.shared_scratch, bytes);
  }

  bool has_states() const override { return items(scope_.program.states()).size() > 0; }

  /// Scatter is exempt, since its target stands still along the axes that the indices choose.
  void require_a_place_for_each_result() const {
    if (step_.operation_type() == schema::Operation::Scatter) return;
    for (const schema::Operand* write : items(step_.writes())) {
      const Tensor y = resolve(*write, scope_);
      require(!y || !repeats_elements(y), "a step must write each element to a place of its own");
    }
  }

  /// A step stops binding if its results are empty. A write that it does not know of would have it
  /// run all the same.
  void require_all_writes_taken() const {
    const auto& writes = items(step_.writes());
    for (uint32_t i = 0; i < writes.size(); ++i) {
      require((taken_writes_ & bit_of(i)) != 0 || writes[i]->memory() == schema::Memory::None,
              "a step may have only the writes of its kind");
    }
  }

  /// A step without writes has some other effect.
  bool has_effect() const {
    const auto count = static_cast<int>(items(step_.writes()).size());
    for (int i = 0; i < count; ++i) {
      const Tensor tensor = optional_write(operands::Write{i});
      if (tensor && tensor.elements() > 0) return true;
    }
    return count == 0;
  }

 private:
  /// Only a user's layer has more writes than there are bits, and it takes them all.
  static uint64_t bit_of(uint32_t index) { return uint64_t{1} << std::min(index, 63U); }

  Tensor at(const Operands& operands, int index) const {
    if (static_cast<uint32_t>(index) >= operands.size()) return {};
    return resolve(*operands[index], scope_);
  }

  const schema::Step& step_;
  const Machine& machine_;
  const OperandScope& scope_;
  Needs& needs_;
  mutable uint64_t taken_writes_ = 0;
};

std::unique_ptr<Step> make_placed_step(const Model& model, const schema::Step& table,
                                       Budget& budget) {
  if (is_built(schema::Operation::External) && table.operation_as_External() != nullptr) {
    return make_external_step(table, model.layers());
  }
  std::unique_ptr<Step> native = kind_of(table).make(table.operation());
  if (!NNP_HAS_PART(ONEDNN) || table.backend() == schema::Backend::Native) return native;
  return onednn::place(std::move(native), table, model.weights().data(), budget);
}

/// Brings in the mapped weights that a step is sure to read.
void populate_weights(const schema::Step& step, const OperandScope& scope) {
  // Below this, one page fault brings in as much.
  constexpr int64_t kSmallestRange = 64 << 10;
  // Most rows of an embedding table are never looked up.
  if (step.operation_type() == schema::Operation::Gather) return;
  for (const schema::Operand* read : items(step.reads())) {
    if (read->memory() != schema::Memory::Weights) continue;
    const auto [begin, end] = reach_of(resolve(*read, scope));
    const std::byte* weights = scope.memories.data(Memories::kWeights);
    if (end - begin > kSmallestRange) populate({weights + begin, weights + end});
  }
}

/// The symbols, and the size of each input that is read: a file that leaves out a symbol must not
/// keep a binding that reaches past a smaller input.
std::vector<uint32_t> dependencies(const schema::Program& program, const schema::Segment& segment) {
  std::vector<uint32_t> registers(items(segment.symbols()).begin(), items(segment.symbols()).end());
  for (const schema::Step* step : items(segment.steps())) {
    for (const schema::Operand* read : items(step->reads())) {
      if (read->memory() != schema::Memory::Input) continue;
      registers.push_back(input_size_register(program, read->block()));
    }
  }
  return registers;
}

/// The same for one step: the registers that it reads.
std::vector<uint32_t> dependencies(const schema::Program& program, const schema::Step& step) {
  std::vector<uint32_t> registers(items(step.arguments()).begin(), items(step.arguments()).end());
  for (const Operands* operands : {&items(step.reads()), &items(step.writes())}) {
    for (const schema::Operand* operand : *operands) {
      if (operand->memory() == schema::Memory::None) continue;
      if (operand->memory() == schema::Memory::Input)
        registers.push_back(input_size_register(program, operand->block()));
      registers.push_back(operand->offset());
      for (uint32_t i = 0; i < operand->rank(); ++i) {
        const schema::Axis& axis = *program.axes()->Get(operand->first_axis() + i);
        registers.push_back(axis.extent());
        registers.push_back(axis.stride());
      }
    }
  }
  return registers;
}

std::vector<uint32_t> results(const schema::Segment& segment) {
  std::vector<uint32_t> registers;
  for (const auto* instruction : items(segment.code())) registers.push_back(instruction->result());
  return registers;
}

/// As in "1x56x56x64, 4096".
std::string shapes_text(const Operands& operands, const schema::Program& program,
                        std::span<const int64_t> registers) {
  std::string shapes;
  for (const schema::Operand* operand : operands) {
    if (operand->memory() == schema::Memory::None) continue;
    std::string shape = operand->rank() == 0 ? "scalar" : "";
    for (uint32_t i = 0; i < operand->rank(); ++i) {
      const schema::Axis& axis = *program.axes()->Get(operand->first_axis() + i);
      shape += formatted(i == 0 ? "{}" : "x{}", {registers[axis.extent()]});
    }
    append_item(shapes, shape);
  }
  return shapes;
}

/// Returns whether an operand is marked as lying in an output.
bool widen_reaches(const schema::Step& step, const OperandScope& scope,
                   std::span<ByteRange> reaches) {
  bool is_marked = false;
  for (const Operands* operands : {&items(step.reads()), &items(step.writes())}) {
    for (const schema::Operand* operand : *operands) {
      if (operand->memory() != schema::Memory::Arena || operand->block() == 0) continue;
      widen_reach(resolve(*operand, scope), scope.memories, reaches);
      is_marked = true;
    }
  }
  return is_marked;
}

}  // namespace

Segment::Segment(const Model& model, const schema::Segment& table, uint32_t first_step,
                 Budget& budget)
    : model_(model),
      table_(table),
      first_step_(first_step),
      condition_(table.condition()),
      next_(table.next()),
      otherwise_(table.otherwise()),
      times_(items(table.steps()).size()),
      symbols_(dependencies(model.program(), table)),
      results_(results(table)) {
  for (const auto* move : items(table.moves())) moves_.push_back({move->to(), move->from()});
  if (ends_run()) reaches_.resize(model.outputs().size());
  steps_.reserve(times_.size());
  calls_.reserve(times_.size());
  const bool has_states = items(model.program().states()).size() > 0;
  try {
    for (const schema::Step* step : items(table.steps())) {
      steps_.push_back(make_placed_step(model, *step, budget));
      if (has_states) bindings_.push_back({Snapshot(dependencies(model.program(), *step))});
      loads_registers_ |= step->operation_type() == schema::Operation::LoadRegisters;
    }
  } catch (const Error& error) {
    blame(steps_.size(), error);
  }
}

void Segment::bind(const Machine& machine, std::span<int64_t> registers, Memories& memories) {
  const bool was_bound = std::exchange(bound_, false);
  const bool dynamic = items(table_.symbols()).size() > 0;
  symbols_.take(registers);
  if (!evaluate(table_, registers)) reject_size(dynamic, "a size overflows 64 bits");
  results_.take(registers);

  // A negative size reserves nothing, and the operand that has it is refused below.
  for (const schema::Reservation* reservation : items(table_.reservations())) {
    memories.reserve(Memories::variable_block(reservation->variable()),
                     registers[reservation->size()], Memories::Contents::Keep);
  }
  // The steps that stay as they are keep their scratch, and their places in the arena.
  const int64_t arena = registers[table_.arena_size()];
  const bool keeps_steps = was_bound && !bindings_.empty() && arena >= needs_.arena;
  if (!keeps_steps) needs_ = {};
  needs_.arena = arena;
  bind_steps(machine, {model_.program(), registers, memories, needs_.arena, dynamic},
             memories.budget(), keeps_steps);
  bound_ = true;
}

void Segment::find_point_of_no_return() {
  std::vector<bool> overwritten(model_.program().variables());
  for (const schema::State* state : items(model_.program().states())) {
    overwritten[state->variable()] = !state->appended();
  }
  const auto overwrites = [&](const schema::Operand* write) {
    return write->memory() == schema::Memory::Variable && overwritten[write->block()];
  };
  for (uint32_t index = steps_.size(); index-- > 0;) {
    const auto& writes = items(table_.steps()->Get(index)->writes());
    if (std::any_of(writes.begin(), writes.end(), overwrites)) point_of_no_return_ = index;
  }
}

void Segment::trim() {
  for (const std::unique_ptr<Step>& step : steps_) step->trim();
}

void Segment::bind_steps(const Machine& machine, const OperandScope& scope, Budget& budget,
                         bool was_bound) {
  calls_.clear();
  std::ranges::fill(reaches_, ByteRange{INT64_MAX, 0});
  FloatMode mode;
  uint32_t index = 0;
  try {
    for (; index < steps_.size(); ++index) {
      const schema::Step& step = *table_.steps()->Get(index);
      const std::optional<Denormals> denormals = denormals_of(step);
      Binding* const last = bindings_.empty() ? nullptr : &bindings_[index];
      if (was_bound && !last->lies_in_output && last->registers.matches(scope.registers)) {
        if (last->has_effect) calls_.push_back({steps_[index].get(), index, denormals});
        continue;
      }
      StepBinder binder(step, machine, scope, needs_);
      kind_of(step).check_broadcasts(binder, budget);
      binder.require_a_place_for_each_result();
      // A step may compute a table as it binds.
      if (denormals) mode.set(*denormals);
      steps_[index]->bind(binder);
      binder.require_all_writes_taken();
      const bool lies_in_output = ends_run() && widen_reaches(step, scope, reaches_);
      const bool has_effect = binder.has_effect();
      if (has_effect) calls_.push_back({steps_[index].get(), index, denormals});
      if (last != nullptr) {
        last->registers.take(scope.registers);
        last->has_effect = has_effect;
        last->lies_in_output = lies_in_output;
      }
      if (model_.mapped() && !weights_populated_) populate_weights(step, scope);
    }
  } catch (const Error& error) {
    blame(index, error);
  }
  weights_populated_ = true;
}

void Segment::run(Frame& frame, RunMonitor& monitor, FloatMode& mode) {
  if (monitor.active()) return run_monitored(frame, monitor, mode);
  begun_ = steps_.size();
  auto call = calls_.cbegin();
  try {
    for (const auto end = calls_.cend(); call != end; ++call) {
      if (call->denormals) mode.set(*call->denormals);
      call->step->run(frame);
    }
  } catch (const Error& error) {
    begun_ = call->index + 1;
    blame(call->index, error);
  }
}

bool Segment::has_written(uint32_t variable) const {
  for (uint32_t index = 0; index < begun_; ++index) {
    for (const schema::Operand* write : items(table_.steps()->Get(index)->writes())) {
      if (write->memory() == schema::Memory::Variable && write->block() == variable) return true;
    }
  }
  return false;
}

void Segment::run_monitored(Frame& frame, RunMonitor& monitor, FloatMode& mode) {
  begun_ = 0;
  if (calls_.empty() && monitor.stops(0)) monitor.fail_as_stopped();  // a loop may have no steps
  for (const auto& [step, index, denormals] : calls_) {
    if (index <= point_of_no_return_ && monitor.stops(0)) monitor.fail_as_stopped();
    frame.interrupter = index < point_of_no_return_ && monitor.can_stop() ? &monitor : nullptr;
    if (denormals) mode.set(*denormals);
    begun_ = index + 1;
    const uint64_t start = monitor.profiling() ? RunMonitor::now_ns() : 0;
    try {
      step->run(frame);
    } catch (const Error& error) {
      blame(index, error);
    }
    if (monitor.stopped()) monitor.fail_as_stopped();
    if (monitor.profiling()) times_[index].add(RunMonitor::now_ns() - start);
  }
}

void Segment::blame(uint32_t index, const Error& error) const {
  const nnp_step& step = model_.steps()[first_step_ + index];
  std::string nodes;
  for (uint32_t i = 0; i < step.node_count; ++i) {
    append_item(nodes, formatted("\"{}\"", {step.nodes[i]}));
  }
  const std::string place = nodes.empty()
                                ? formatted("step {}", {first_step_ + index})
                                : formatted(step.node_count == 1 ? "node {}" : "nodes {}", {nodes});
  throw Error(error.code, formatted("{} ({}): {}", {place, step.kind, error.what()}),
              error.bytes_needed);
}

nnp_step_profile Segment::profile(uint32_t step, std::string& description) const {
  const uint32_t index = step - first_step_;
  description.clear();
  if (bound_) {
    // Other segments may have changed the player's registers since the binding.
    const schema::Program& program = model_.program();
    std::vector<int64_t> registers = initial_registers(program);
    symbols_.restore(registers);
    results_.restore(registers);
    const schema::Step& table = *table_.steps()->Get(index);
    const std::string algorithm = steps_[index]->describe();
    const std::string reads = shapes_text(items(table.reads()), program, registers);
    const std::string writes = shapes_text(items(table.writes()), program, registers);
    if (!algorithm.empty()) description = algorithm + ": ";
    description += reads.empty() || writes.empty() ? reads + writes : reads + " -> " + writes;
  }
  return {.struct_size = sizeof(nnp_step_profile),
          .description = description.c_str(),
          .flops = bound_ ? static_cast<uint64_t>(steps_[index]->flops()) : 0,
          .calls = times_[index].calls,
          .total_ns = times_[index].total_ns,
          .min_ns = times_[index].min_ns,
          .backend = bound_ ? name_of_backend(steps_[index]->backend()) : ""};
}

}  // namespace nnplay::player

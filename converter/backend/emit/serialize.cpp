#include "converter/backend/emit/serialize.h"

#include <map>
#include <unordered_map>

#include "converter/backend/emit/example_sizes.h"
#include "converter/backend/emit/registers.h"
#include "converter/base/progress.h"
#include "schema/file_header.h"

namespace nnplay::converter {
namespace {

template <class Table>
using Offsets = std::vector<flatbuffers::Offset<Table>>;

/// An empty list is left out of the file.
template <class T>
const std::vector<T>* unless_empty(const std::vector<T>& list) {
  return list.empty() ? nullptr : &list;
}

class Serializer {
 public:
  Serializer(const Program& program, const Interface& interface)
      : program_(program), interface_(interface), example_sizes_(example_sizes(program)) {}

  Serialized run() {
    Offsets<schema::Port> inputs;
    Offsets<schema::Port> outputs;
    Offsets<schema::Segment> segments;
    for (size_t i = 0; i < program_.inputs.size(); ++i) {
      inputs.push_back(port(interface_.inputs[i], program_.inputs[i], Role::Input));
    }
    for (const Segment& each : program_.segments) {
      registers_.begin_segment();
      const Offsets<schema::Step> steps = steps_of(each);
      // The outputs' registers belong to the segment that ends the run.
      for (size_t i = 0; &each == &program_.segments.back() && i < program_.outputs.size(); ++i) {
        outputs.push_back(port(interface_.outputs[i], program_.outputs[i], Role::Output));
      }
      segments.push_back(segment(each, steps));
    }
    Offsets<schema::State> states;
    states.reserve(program_.states.size());
    for (const State& each : program_.states) states.push_back(state(each));
    Offsets<schema::Metadata> metadata;
    for (const auto& [key, value] : interface_.metadata) {
      const auto key_string = builder_.CreateString(key);
      metadata.push_back(
          schema::CreateMetadata(builder_, key_string, builder_.CreateString(value)));
    }
    const std::string producer = std::string("nnplay ") + nnp_version();
    builder_.Finish(schema::CreateProgramDirect(
        builder_, producer.c_str(), &inputs, &outputs, unless_empty(metadata),
        &registers_.initial_values(), &axes_, program_.variables, &segments,
        unless_empty(node_names_), unless_empty(states)));

    const auto* bytes = reinterpret_cast<const std::byte*>(builder_.GetBufferPointer());
    result_.program.assign(bytes, bytes + builder_.GetSize());
    result_.program.resize(aligned_size(builder_.GetSize()));
    return std::move(result_);
  }

 private:
  enum class Role { Input, Output, State };

  Dim start_of(int index) {
    const Buffer& buffer = program_.buffers[index];
    if (buffer.memory != Memory::Weights) return buffer.offset;
    const auto [entry, added] = weight_offsets_.try_emplace(index, weight_bytes_);
    if (added) {
      result_.weights.push_back(&buffer);
      weight_bytes_ += aligned_size(buffer.bytes.value());
    }
    return entry->second;
  }

  /// The player reads an output's sizes after the last segment's moves, which give the states'
  /// symbols their values for the next run.
  uint32_t register_of(const Dim& dim, bool is_output) {
    const auto& moves = program_.segments.back().moves;
    const bool changes = is_output && std::ranges::count(moves, dim, &Segment::Move::symbol) > 0;
    return changes ? registers_.copy_of(dim) : registers_.of(dim);
  }

  schema::Operand operand(const View& view, bool is_output = false) {
    if (!view) return {};
    std::vector<uint32_t> key;
    for (int axis = 0; axis < view.rank(); ++axis) {
      key.push_back(register_of(view.shape[axis], is_output));
      key.push_back(register_of(view.strides[axis], is_output));
    }
    const auto [axes, added] = first_axes_.try_emplace(key, axes_.size());
    for (size_t i = 0; added && i < key.size(); i += 2) axes_.emplace_back(key[i], key[i + 1]);

    const Buffer& buffer = program_.buffers[view.buffer];
    const Dim offset = start_of(view.buffer) + view.offset * size_of(view.type);
    return {buffer.memory,
            view.type,
            static_cast<uint8_t>(view.rank()),
            static_cast<uint32_t>(buffer.block),
            register_of(offset, is_output),
            axes->second};
  }

  std::vector<schema::Operand> operands(const std::vector<View>& views) {
    std::vector<schema::Operand> list;
    list.reserve(views.size());
    for (const View& view : views) list.push_back(operand(view));
    while (!list.empty() && list.back().memory() == Memory::None) list.pop_back();
    return list;
  }

  std::vector<uint32_t> node_numbers(const std::vector<std::string>& origins) {
    std::vector<uint32_t> numbers;
    for (size_t i = 0; interface_.node_names && i < origins.size(); ++i) {
      const auto [entry, added] = node_numbers_.try_emplace(origins[i], node_names_.size());
      if (added) node_names_.push_back(builder_.CreateString(origins[i]));
      numbers.push_back(entry->second);
    }
    return numbers;
  }

  flatbuffers::Offset<void> operation(const Step& step) {
    ProgressInForce::heartbeat();
    if (step.operation.AsLoadRegisters() == nullptr) return step.operation.Pack(builder_);
    std::vector<uint32_t> symbols;
    symbols.reserve(step.defines.size());
    for (const Dim& symbol : step.defines) symbols.push_back(registers_.of_symbol(symbol));
    const bool only_shortens = step.operation.AsLoadRegisters()->only_shortens;
    return schema::CreateLoadRegistersDirect(builder_, &symbols, only_shortens).Union();
  }

  Offsets<schema::Step> steps_of(const Segment& segment) {
    Offsets<schema::Step> steps;
    for (const Step& step : segment.steps) {
      const std::vector<schema::Operand> reads = operands(step.reads);
      const std::vector<schema::Operand> writes = operands(step.writes);
      const std::vector<uint32_t> arguments = registers_.of(step.arguments);
      const std::vector<uint32_t> nodes = node_numbers(step.origins);
      steps.push_back(schema::CreateStepDirect(
          builder_, step.operation.type, operation(step), unless_empty(reads), unless_empty(writes),
          unless_empty(arguments), step.backend, unless_empty(nodes), step.keeps_denormals));
    }
    return steps;
  }

  flatbuffers::Offset<schema::Segment> segment(const Segment& segment,
                                               const Offsets<schema::Step>& steps) {
    Offsets<schema::Check> checks;
    for (const Check& check : segment.checks) {
      const uint32_t condition = registers_.of(check.condition);
      const std::vector<uint32_t> arguments = registers_.of(check.arguments);
      checks.push_back(schema::CreateCheckDirect(builder_, condition, check.message.c_str(),
                                                 unless_empty(arguments)));
    }
    std::vector<schema::Reservation> reservations;
    reservations.reserve(segment.reservations.size());
    for (const auto& [variable, bytes] : segment.reservations) {
      reservations.emplace_back(variable, registers_.of(bytes));
    }
    std::vector<schema::Move> moves;
    for (const auto& [symbol, value] : segment.moves) {
      const uint32_t from = registers_.of(value);
      moves.emplace_back(registers_.of_symbol(symbol), from);
    }
    const uint32_t arena_size = registers_.of(segment.arena_bytes);
    const uint32_t condition = registers_.of(segment.condition);
    const std::vector<uint32_t> symbols = registers_.symbols();
    return schema::CreateSegmentDirect(
        builder_, unless_empty(symbols), unless_empty(registers_.code()), unless_empty(checks),
        arena_size, unless_empty(reservations), unless_empty(steps), unless_empty(moves), condition,
        segment.next, segment.otherwise);
  }

  flatbuffers::Offset<schema::Port> port(const Port& port, const View& view, Role role) {
    const bool is_output = role == Role::Output;
    Offsets<schema::Dimension> shape;
    for (int axis = 0; axis < view.rank(); ++axis) {
      const Dim& extent = view.shape[axis];
      const bool dynamic = !extent.is_constant();
      const bool named = dynamic && axis < std::ssize(port.axis_names);
      const int64_t least = std::max<int64_t>(extent.min(), 0);
      const int64_t typical = role == Role::Input && dynamic
                                  ? example_sizes_.at(extent.symbols()[0]->id)
                                  : extent.typical();
      shape.push_back(schema::CreateDimensionDirect(
          builder_, !is_output && dynamic ? registers_.of_symbol(extent) : 0,
          named ? port.axis_names[axis].c_str() : nullptr, least, std::max(extent.max(), least),
          std::max(typical, least)));
    }
    const schema::Operand value = is_output ? operand(view, true) : schema::Operand();
    const uint32_t rank = port.rank ? registers_.of(*port.rank) : 0;
    return schema::CreatePortDirect(
        builder_, port.name.c_str(), view.type, &shape, static_cast<schema::Pixels>(port.pixels),
        is_output ? &value : nullptr, static_cast<schema::Fit>(port.fit), port.fitted_height,
        port.fitted_width, port.rank.has_value(), rank,
        static_cast<schema::YuvMatrix>(port.yuv_matrix),
        static_cast<schema::YuvRange>(port.yuv_range));
  }

  flatbuffers::Offset<schema::State> state(const State& state) {
    const auto description = port({state.name, state.axis_names}, state.value, Role::State);
    const schema::Operand first = operand(state.first);
    return schema::CreateState(builder_, description, program_.buffers[state.value.buffer].block,
                               state.appended_axis.value_or(0), state.appended_axis.has_value(),
                               state.first ? &first : nullptr);
  }

  const Program& program_;
  const Interface& interface_;
  const std::map<int, int64_t> example_sizes_;
  flatbuffers::FlatBufferBuilder builder_;
  Registers registers_;
  std::vector<schema::Axis> axes_;
  /// Operands with the same extents and strides share their axes.
  std::map<std::vector<uint32_t>, uint32_t> first_axes_;
  Offsets<flatbuffers::String> node_names_;
  std::unordered_map<std::string, uint32_t> node_numbers_;
  std::unordered_map<int, int64_t> weight_offsets_;
  int64_t weight_bytes_ = 0;
  Serialized result_;
};

}  // namespace

int64_t aligned_size(int64_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

Serialized serialize(const Program& program, const Interface& interface) {
  return Serializer(program, interface).run();
}

}  // namespace nnplay::converter

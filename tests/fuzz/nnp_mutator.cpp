// Mutates a .nnp file as a program, and seals it again, so that mutants get past the checksums and
// FlatBuffers' verifier to the steps.
#include <algorithm>
#include <optional>
#include <type_traits>

#include "schema/file_header.h"
#include "tests/fuzz/dice.h"
#include "tests/player/test_program.h"

namespace nnplay::fuzz {
namespace {

using namespace schema;
using test::Register;
using test::TestProgram;

std::optional<TestProgram> unpack(std::span<const std::byte> file) {
  FileHeader header;
  if (file.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, file.data(), sizeof header);
  const auto copy_of = [&](const Section& section) {
    const auto rest = file.subspan(std::min<uint64_t>(section.offset, file.size()));
    return test::Bytes(rest.data(), rest.data() + std::min<uint64_t>(section.size, rest.size()));
  };
  // Only what loads, since the object API trusts more than FlatBuffers' verifier checks.
  try {
    const Model model(file, NNP_LOAD_WITHOUT_LAYERS);
  } catch (const Error&) {
    return std::nullopt;
  }
  TestProgram result;
  result.program = {};
  GetProgram(copy_of(header.program).data())->UnPackTo(&result.program);
  result.weights = copy_of(header.weights);
  if (result.program.segments.empty()) return std::nullopt;
  return result;
}

/// Every index that it writes is valid, so that one mutation can follow another. Invalid ones come
/// from the mutation of bytes.
class ProgramMutator {
 public:
  ProgramMutator(TestProgram& file, Dice& dice)
      : file_(file), program_(file.program), segment_(*dice.pick(program_.segments)), dice_(dice) {}

  void mutate() {
    if (segment_.steps.empty() || dice_.one_in(4)) return mutate_program();
    StepT& step = pick_step();
    std::vector<Operand*> operands;
    for (auto* list : {&step.reads, &step.writes}) {
      for (Operand& operand : *list) {
        if (operand.memory() != Memory::None) operands.push_back(&operand);
      }
    }
    if (operands.empty()) return;
    switch (dice_.below(13)) {
      case 0:
      case 1: return vary_operation(step.operation);
      case 2: return vary_operand(*dice_.pick(operands));
      case 3: return vary_list(dice_.one_in(3) ? step.writes : step.reads);
      case 4:
        if (step.arguments.empty()) return vary_one_of(step.backend, step.keeps_denormals);
        return vary_register(dice_.pick(step.arguments));
      case 5: return retype(operands);
      case 6: return broadcast(operands);
      case 7: return vary_stride(*dice_.pick(operands));
      case 8:
      case 9: return resize(operands);
      default: return disagree(operands);
    }
  }

 private:
  /// Copies and maps are most of a program, and would take most of the time.
  StepT& pick_step() {
    for (int tries = 0;; ++tries) {
      StepT& step = *dice_.pick(segment_.steps);
      const Operation kind = step.operation.type;
      if (tries == 3 || (kind != Operation::Copy && kind != Operation::Map)) return step;
    }
  }

  // ---- Fields ----

  template <class T>
  void vary(T& field) {
    if constexpr (std::is_same_v<T, bool>) {
      field = !field;
    } else if constexpr (std::is_enum_v<T>) {
      field = static_cast<T>(dice_.below(static_cast<size_t>(T::MAX) + 2));
    } else if constexpr (std::is_integral_v<T>) {
      field = static_cast<T>(dice_.integer(static_cast<int64_t>(field)));
    } else {
      dice_.poke(&field, sizeof field);  // a float, or one of the schema's structs
    }
  }

  template <class T>
  void vary(std::unique_ptr<T>& field) {
    if (field == nullptr) field = std::make_unique<T>();
    dice_.one_in(10) ? field.reset() : vary(*field);
  }

  template <class T>
  void vary(std::vector<T>& list) {
    list.empty() || dice_.one_in(6) ? vary_list(list) : vary(dice_.pick(list));
  }

  void vary_one_of(auto&... fields) {
    size_t chosen = dice_.below(sizeof...(fields));
    ((chosen-- == 0 ? vary(fields) : void()), ...);
  }

  /// Drops, swaps, repeats or blanks an item.
  template <class T>
  void vary_list(std::vector<T>& list) {
    if (list.empty()) return;
    const auto item = list.begin() + dice_.below(list.size());
    if (dice_.one_in(3)) return void(list.erase(item));
    if constexpr (std::is_copy_constructible_v<T>) {
      if (dice_.one_in(3)) return list.push_back(T(*item));
      if (dice_.one_in(2)) return void(*item = T());
    }
    std::swap(*item, dice_.pick(list));
  }

  void vary(std::unique_ptr<PackingT>& packing) {
    if (!packing) packing = std::make_unique<PackingT>();
    if (dice_.one_in(4)) return packing.reset();
    vary_one_of(packing->format, packing->block, packing->has_zeros, packing->unit);
  }

  void vary(LinkT& link) {
    if (link.conv && dice_.one_in(2)) return vary(*link.conv);
    if (link.pool && dice_.one_in(2)) return vary_one_of(link.pool->op, link.pool->window);
    vary_one_of(link.reads, link.arguments);
  }

  void vary(ConvT& conv) {
    vary_one_of(conv.window, conv.window, conv.groups, conv.algorithm, conv.layout, conv.activation,
                conv.tile_height, conv.tile_width, conv.allows_winograd, conv.piece_height,
                conv.piece_width, conv.weight_level, conv.packing);
  }

  void vary(MapInstruction& i) {
    if (dice_.one_in(2)) return dice_.poke(&i, sizeof i);
    MapOp op = dice_.pick(EnumValuesMapOp());
    i = {op, i.type(), i.result_type(), i.result(), i.x(), i.y(), i.z(), i.alpha(), i.beta()};
  }

  void vary_operation(OperationUnion& u) {
    if (auto* o = u.AsMap()) vary_one_of(o->code, o->code, o->slots, o->checks_divisors);
    if (auto* o = u.AsReduce()) vary_one_of(o->op, o->axes, o->of_bytes);
    if (auto* o = u.AsPrefix()) vary_one_of(o->op, o->exclusive);
    if (auto* o = u.AsScatter()) vary(o->op);
    if (auto* o = u.AsSoftmax()) vary(o->logarithm);
    if (auto* o = u.AsNorm()) vary_one_of(o->epsilon, o->rms);
    if (auto* o = u.AsRandom()) vary(o->mixes_player_seed);
    if (auto* o = u.AsLoadRegisters()) {
      dice_.one_in(2) ? vary(o->only_shortens)
                      : o->registers.assign(dice_.below(3), any_register());
    }
    if (auto* o = u.AsPackMatrix()) vary(o->layout);
    if (auto* o = u.AsMatMul()) vary_one_of(o->layout, o->activation, o->packing);
    if (auto* o = u.AsConv()) vary(*o);
    if (auto* o = u.AsPool()) vary_one_of(o->op, o->window, o->window, o->x, o->y);
    if (auto* o = u.AsSort()) vary(o->descending);
    if (auto* o = u.AsNms()) vary(o->centred);
    if (auto* o = u.AsTrees()) {
      vary_one_of(o->nodes, o->nodes, o->columns, o->first_targets, o->features, o->leaves,
                  o->width, o->targets, o->maximum);
    }
    if (auto* o = u.AsResample()) vary(o->maximum);
    if (auto* o = u.AsRecurrent())
      vary_one_of(o->cell, o->directions, o->clip, o->packing, o->reset_packing);
    if (auto* o = u.AsAttention())
      vary_one_of(o->scale, o->fill, o->causal, o->guard, o->rounds, o->halves);
    if (auto* o = u.AsConvBlock()) dice_.one_in(4) ? vary(o->activation) : vary(*o->depthwise);
    if (auto* o = u.AsGather()) vary(o->packing);
    if (auto* o = u.AsChain(); o != nullptr && !o->links.empty()) vary(*dice_.pick(o->links));
    if (auto* o = u.AsIntegerLayer()) {
      dice_.one_in(2) ? vary(*o->conv) : vary_one_of(o->headroom, o->residual, o->y);
    }
    if (auto* o = u.AsExternal(); o != nullptr && !o->attributes.empty()) {
      LayerAttributeT& attribute = *dice_.pick(o->attributes);
      vary_one_of(attribute.integers, attribute.reals);
      if (LayerTensorT* t = attribute.tensor.get()) vary_one_of(t->type, t->shape, t->words);
    }
  }

  // ---- Registers ----

  Register any_register() { return dice_.below(program_.registers.size()); }

  Register compute(RegisterOp op, Register x, Register y) {
    segment_.code.emplace_back(op, file_.number(0), x, y);
    return segment_.code.back().result();
  }

  void vary_register(Register& index) {
    index =
        dice_.one_in(4) ? any_register() : file_.number(dice_.integer(program_.registers[index]));
  }

  // ---- Operands ----

  std::vector<Axis> axes_of(const Operand& operand) const {
    const auto first = program_.axes.begin() + operand.first_axis();
    return {first, first + operand.rank()};
  }

  /// Gives it these axes, in a variable of its own and of just its size, where ASan sees the first
  /// byte that a step oversteps.
  void isolate(Operand& operand, const std::vector<Axis>& axes, ElementType type) {
    using enum RegisterOp;
    const Register zero = file_.number(0);
    const Register minus_one = file_.number(-1);
    Register before = zero;
    Register after = file_.number(1);
    for (const Axis& axis : axes) {
      const Register span = compute(Mul, compute(Add, axis.extent(), minus_one), axis.stride());
      before = compute(Add, before, compute(Mul, compute(Min, span, zero), minus_one));
      after = compute(Add, after, compute(Max, span, zero));
    }
    const Register size = file_.number(size_of(type));
    const Register bytes = compute(Mul, compute(Add, before, after), size);
    segment_.reservations.emplace_back(program_.variables, bytes);
    operand = Operand(Memory::Variable, type, axes.size(), program_.variables++,
                      compute(Mul, before, size), program_.axes.size());
    program_.axes.insert(program_.axes.end(), axes.begin(), axes.end());
  }

  void make_dense(std::vector<Axis>& axes) {
    Register stride = file_.number(1);
    for (size_t i = axes.size(); i-- > 0;) {
      axes[i] = {axes[i].extent(), stride};
      stride = compute(RegisterOp::Mul, stride, axes[i].extent());
    }
  }

  /// Changes an extent in the operands that share it, so that they still agree.
  template <class Change>
  void for_each_sharer(const std::vector<Operand*>& operands, const Change& change) {
    const std::vector<Axis> chosen = axes_of(*dice_.pick(operands));
    if (chosen.empty()) return;
    const Register old = dice_.pick(chosen).extent();
    const Register extent = file_.number(dice_.integer(program_.registers[old]));
    for (Operand* operand : operands) {
      std::vector<Axis> axes = axes_of(*operand);
      bool shares = false;
      for (Axis& axis : axes) {
        // Equal numbers share a register, whether or not they must be equal.
        if (axis.extent() != old || dice_.one_in(program_.registers[old] == 1 ? 2 : 10)) continue;
        axis = {extent, file_.number(0)};
        shares = true;
      }
      if (!shares) continue;
      change(axes);
      isolate(*operand, axes, operand->type());
    }
  }

  void resize(const std::vector<Operand*>& operands) {
    for_each_sharer(operands, [&](std::vector<Axis>& axes) { make_dense(axes); });
  }

  /// With a stride of 0, an extent can be vast and still fit in memory.
  void broadcast(const std::vector<Operand*>& operands) {
    for_each_sharer(operands, [](std::vector<Axis>&) {});
  }

  /// Changes an extent of one operand alone. If the step does not notice, it oversteps one of them.
  void disagree(const std::vector<Operand*>& operands) {
    const Operand* odd = dice_.pick(operands);
    for (Operand* operand : operands) {
      std::vector<Axis> axes = axes_of(*operand);
      if (operand == odd && !axes.empty()) {
        Axis& axis = dice_.pick(axes);
        const Register change = file_.number(dice_.one_in(2) ? -1 : dice_.integer(1));
        axis = {compute(RegisterOp::Add, axis.extent(), change), axis.stride()};
        if (dice_.one_in(2)) make_dense(axes);
      }
      isolate(*operand, axes, operand->type());
    }
  }

  void retype(const std::vector<Operand*>& operands) {
    const ElementType old = dice_.pick(operands)->type();
    const ElementType type = dice_.pick(EnumValuesElementType());
    for (Operand* operand : operands) {
      if (operand->type() == old && !dice_.one_in(4)) isolate(*operand, axes_of(*operand), type);
    }
  }

  void vary_stride(Operand& operand) {
    std::vector<Axis> axes = axes_of(operand);
    if (!axes.empty()) {
      Axis& axis = dice_.pick(axes);
      Register stride = axis.stride();
      vary_register(stride);
      axis = {axis.extent(), stride};
    }
    isolate(operand, axes, operand.type());
  }

  /// Moves it, perhaps onto another operand, or changes its rank.
  void vary_operand(Operand& operand) {
    std::vector<Axis> axes = axes_of(operand);
    if (dice_.one_in(3)) {
      axes.insert(axes.begin() + dice_.below(axes.size() + 1), {file_.number(1), any_register()});
      if (dice_.one_in(2)) vary_list(axes);
      return isolate(operand, axes, operand.type());
    }
    const std::vector<Operand>& writes = dice_.pick(segment_.steps)->writes;
    Operand place = writes.empty() || dice_.one_in(2) ? operand : dice_.pick(writes);
    if (place.memory() == Memory::None) place = operand;
    Register offset = place.offset();
    if (dice_.one_in(2)) vary_register(offset);
    operand = Operand(place.memory(), operand.type(), operand.rank(), place.block(), offset,
                      operand.first_axis());
  }

  // ---- The rest ----

  void vary_port(PortT& port) {
    if (port.value != nullptr && dice_.one_in(2)) {
      return dice_.one_in(2) ? vary_stride(*port.value) : resize({port.value.get()});
    }
    if (dice_.one_in(4)) {
      port.rank_varies = !dice_.one_in(4);
      port.rank = any_register();
      return;
    }
    if (dice_.one_in(4)) {
      return vary_one_of(port.pixels, port.fit, port.fitted_height, port.fitted_width,
                         port.yuv_matrix, port.yuv_range);
    }
    if (port.shape.empty()) return vary(port.type);
    DimensionT& axis = *dice_.pick(port.shape);
    vary_one_of(axis.min, axis.max, axis.typical, port.type);
    if (dice_.one_in(3)) axis.symbol = any_register();
    if (dice_.one_in(3)) axis.max = axis.min;
  }

  void vary_state(StateT& state) {
    if (dice_.one_in(2)) return vary_port(*state.port);
    if (state.first == nullptr || dice_.one_in(2)) {
      return vary_one_of(state.outer_axis, state.appended);
    }
    const Operand& first = *state.first;
    *state.first = Operand(first.memory(), dice_.pick(EnumValuesElementType()),
                           dice_.below(first.rank() + 1), 0, any_register(), first.first_axis());
  }

  void vary_code() {
    const RegisterOp op = dice_.pick(EnumValuesRegisterOp());
    const auto place = segment_.code.begin() + dice_.below(segment_.code.size() + 1);
    segment_.code.insert(place, {op, any_register(), any_register(), any_register()});
  }

  void mutate_program() {
    switch (dice_.below(16)) {
      case 0: return vary_code();
      case 1: return segment_.checks.clear();
      case 2: return vary_list(segment_.symbols);
      case 3: return vary_list(segment_.steps);
      case 4: return vary_register(dice_.one_in(2) ? segment_.arena_size : segment_.condition);
      case 5: return vary_one_of(segment_.next, segment_.otherwise);
      case 6: return void(segment_.moves.emplace_back(any_register(), any_register()));
      case 7: return dice_.one_in(2) ? vary_list(segment_.reservations) : vary_list(segment_.moves);
      case 8: return dice_.poke(file_.weights.data(), file_.weights.size());
      case 9:
      case 10: {
        auto& ports = dice_.one_in(2) ? program_.inputs : program_.outputs;
        return ports.empty() ? void() : vary_port(*dice_.pick(ports));
      }
      case 11:
      case 12:
        if (!program_.states.empty()) return vary_state(*dice_.pick(program_.states));
        [[fallthrough]];
      default: return vary(dice_.pick(program_.registers));
    }
  }

  TestProgram& file_;
  ProgramT& program_;
  SegmentT& segment_;
  Dice& dice_;
};

}  // namespace
}  // namespace nnplay::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  using namespace nnplay;
  fuzz::Dice dice(seed);
  const std::span bytes(reinterpret_cast<std::byte*>(data), max_size);
  test::Bytes file;
  if (auto program = dice.one_in(6) ? std::nullopt : fuzz::unpack(bytes.first(size))) {
    do fuzz::ProgramMutator(*program, dice).mutate();
    while (dice.one_in(2));
    file = program->file();
  } else {
    if (dice.one_in(2)) {
      size = LLVMFuzzerMutate(data, size, max_size);
    } else {
      dice.poke(data, size);
    }
    file.assign(bytes.data(), bytes.data() + size);
    if (size >= sizeof(FileHeader) && !dice.one_in(20)) test::reseal(file);
  }
  if (file.size() > max_size) return size;
  std::ranges::copy(file, bytes.begin());
  return file.size();
}

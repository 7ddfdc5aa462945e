// Arithmetic on denormals takes some CPUs a hundred cycles, so products flush them, and every other
// step keeps them. But a layer is more than its product, and keeps them too where
//  - its bias, residual or activation has a constant that is one, as in log(x w + 1e-38);
//  - its activation makes them, as exp does, and something other than a product sees the result;
//  - it adds a computed tensor, and the sum goes on to the caller, or to a function such as log.
#include "converter/backend/lower/denormals.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "schema/denormals.h"
#include "schema/operands.h"

namespace nnplay::converter {
namespace {

using schema::Operation;

/// The most that the readers of a tensor make of a denormal in it.
enum class Effect : uint8_t { None, Visible, Returned, Magnified };

bool is_denormal(float x) { return std::fpclassify(x) == FP_SUBNORMAL; }

bool is_layer(const Step& step) {
  const Operation kind = step.operation.type;
  return kind == Operation::MatMul || kind == Operation::Conv || kind == Operation::IntegerLayer;
}

bool is_product(const Step& step) {
  return is_layer(step) || step.operation.AsRecurrent() || step.operation.AsAttention();
}

schema::Activation last_activation(const schema::OperationUnion& operation) {
  const schema::ConvT* conv = operation.AsConv();
  if (const auto* layer = operation.AsIntegerLayer()) conv = layer->conv.get();
  const auto& activation = conv != nullptr ? conv->activation : operation.AsMatMul()->activation;
  return activation ? *activation : schema::Activation();
}

/// What `op` makes of a denormal operand, given what is made of its result.
Effect effect_through(MapOp op, Effect after) {
  using enum MapOp;
  for (const MapOp each : {Identity, Abs, Neg, Clamp, LeakyRelu, PRelu, Add, Sub, Min, Max}) {
    if (op == each) return after;
  }
  for (const MapOp each : {Cast, Sign, Floor, Ceil, Sqrt, Reciprocal, Log, Div, Rem, Mod, Pow}) {
    if (op == each) return Effect::Magnified;
  }
  return is_comparison(op) ? Effect::Magnified : std::max(after, Effect::Visible);
}

Effect effect_on_read(const Step& step, size_t read, Effect after) {
  if (is_layer(step) && read == operands::layer::kResidual) {
    return effect_through(last_activation(step.operation).op(), after);
  }
  if (is_product(step)) return Effect::None;
  if (const auto* map = step.operation.AsMap()) {
    for (const auto& instruction : map->code) after = effect_through(instruction.op(), after);
    return after;
  }
  if (step.operation.AsReduce()) return std::max(after, Effect::Visible);
  const bool only_passes_on =
      step.operation.AsCopy() || step.operation.AsGather() || step.operation.AsPool();
  return only_passes_on ? after : Effect::Visible;
}

/// By buffer.
std::vector<Effect> find_effects(const Program& program) {
  std::vector<Effect> effects(program.buffers.size());
  for (const View& output : program.outputs) effects[output.buffer] = Effect::Returned;
  for (const State& state : program.states) effects[state.value.buffer] = Effect::Visible;
  // One backward walk would miss the readers that a loop jumps back to.
  const Effect least = program.segments.size() > 1 ? Effect::Visible : Effect::None;
  for (auto segment = program.segments.rbegin(); segment != program.segments.rend(); ++segment) {
    for (auto step = segment->steps.rbegin(); step != segment->steps.rend(); ++step) {
      Effect after = least;
      for (const View& y : step->writes) {
        if (y) after = effects[y.buffer] = std::max(after, effects[y.buffer]);
      }
      for (size_t read = 0; read < step->reads.size(); ++read) {
        const View& x = step->reads[read];
        if (x) effects[x.buffer] = std::max(effects[x.buffer], effect_on_read(*step, read, after));
      }
    }
  }
  return effects;
}

/// Of weights that are float32.
bool holds_denormal(const Buffer& buffer) {
  if (!buffer.fill) {
    for (int64_t i = 0; buffer.tensor.type() == ElementType::F32 && i < buffer.tensor.count();
         ++i) {
      if (is_denormal(buffer.tensor.at<float>(i))) return true;
    }
    return false;
  }
  bool found = false;
  std::vector<float> part;
  const auto next_part = [&](int64_t bytes) {
    found = found || std::ranges::any_of(part, is_denormal);
    part.assign(bytes / sizeof(float), 0);
    return reinterpret_cast<std::byte*>(part.data());
  };
  buffer.fill(next_part);
  next_part(0);
  return found;
}

bool layer_keeps_denormals(const Program& program, const Step& step, Effect after) {
  const schema::Activation activation = last_activation(step.operation);
  if (has_denormal_tail(activation.op())) return after != Effect::None;
  const Effect on_sum = effect_through(activation.op(), after);
  if (after != Effect::None &&
      (is_denormal(activation.alpha()) || is_denormal(activation.beta()))) {
    return true;
  }
  return std::ranges::any_of(
      std::array{operands::layer::kBias, operands::layer::kResidual}, [&](size_t read) {
        if (read >= step.reads.size() || !step.reads[read] || on_sum == Effect::None) return false;
        const Buffer& addend = program.buffers[step.reads[read].buffer];
        return addend.memory == Memory::Weights ? holds_denormal(addend)
                                                : on_sum >= Effect::Returned;
      });
}

bool can_tell(const Step& step) {
  if (const auto* map = step.operation.AsMap()) {
    return !std::ranges::all_of(map->code,
                                [](const auto& each) { return ignores_float_mode(each); });
  }
  if (const auto* scatter = step.operation.AsScatter()) {
    if (scatter->op == schema::ScatterOp::Replace) return false;
  }
  const ElementType x = step.reads.empty() ? ElementType::None : step.reads[operands::kX].type;
  // Bytes stand for multiples of a normal number.
  if (step.operation.AsPool() && x == ElementType::U8) return false;
  return !ignores_float_mode(step.operation.type, x);
}

}  // namespace

void mark_denormal_steps(Program& program) {
  const std::vector<Effect> effects = find_effects(program);
  for (Segment& segment : program.segments) {
    for (Step& step : segment.steps) {
      if (!can_tell(step)) continue;
      step.keeps_denormals =
          is_layer(step)
              ? layer_keeps_denormals(program, step, effects[step.writes[operands::kY].buffer])
              : !is_product(step);
    }
  }
}

}  // namespace nnplay::converter

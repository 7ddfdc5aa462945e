// The steps that move, map and reduce tensors, and the choice among all steps.
#include "converter/inspect/formula/steps.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "converter/base/error.h"
#include "converter/inspect/formula/functions.h"
#include "schema/map_op.h"

namespace nnplay::converter::formula {
namespace {

using schema::ReduceOp;

Place place_at(const Machine& machine, const flatbuffers::Vector<const schema::Operand*>* operands,
               uint32_t index) {
  return index < items(operands).size() ? machine.place_of(*operands->Get(index)) : Place{};
}

void copy(const Stage& stage) {
  // Read as the type that is written, so that a copy which reinterprets bits is declined.
  Place source = stage.source(operands::kX);
  source.type = stage.target().type;
  stage.write(stage.machine.load(source).elements);
}

void store_registers(const Stage& stage) {
  stage.generate([&](const Extents& at) {
    return stage.algebra.number(
        static_cast<double>(stage.argument(operands::Argument{} + at.at(0))));
  });
}

void play(const Stage& stage, const schema::Map& operation) {
  std::map<uint32_t, Expressions> slots;
  for (int i = 0; stage.source(operands::Read{i}); ++i) {
    slots[i] = stage.read(operands::Read{i}).elements;
  }
  Expressions results;
  for (const schema::MapInstruction* instruction : *operation.code()) {
    stage.algebra.begin_layer();
    std::vector<uint32_t> sources = {instruction->x(), instruction->y(), instruction->z()};
    sources.resize(operand_count(instruction->op()));
    results.resize(slots[instruction->x()].size());
    stage.algebra.spend(static_cast<double>(results.size()));
    for (size_t i = 0; i < results.size(); ++i) {
      Expressions operands(sources.size());
      std::ranges::transform(sources, operands.begin(),
                             [&](uint32_t slot) { return slots[slot].at(i); });
      results[i] = compute(stage.algebra, *instruction, operands);
    }
    slots[instruction->result()] = results;
  }
  stage.write(results);
}

Expression reduce(const Stage& stage, ReduceOp op, const Expressions& x) {
  Algebra& algebra = stage.algebra;
  if (const ElementType type = stage.source(operands::kX).type;
      !is_float(type) && (op <= ReduceOp::Product || x.empty())) {
    refuse("a reduction of {} has no formula in real numbers", name_of(type));
  }
  switch (op) {
    using enum ReduceOp;
    case Sum: return algebra.sum(x);
    case Mean: return algebra.divide(algebra.sum(x), algebra.number(static_cast<double>(x.size())));
    case Product: return algebra.product(x);
    case Max: return extreme(algebra, "max", x);
    case Min: return extreme(algebra, "min", x);
    case ArgMax: return algebra.call("argmax", x);
    case ArgMin: return algebra.call("argmin", x);
    case ArgMaxLast: return algebra.call("argmax_last", x);
    case ArgMinLast: break;
  }
  return algebra.call("argmin_last", x);
}

void play(const Stage& stage, const schema::Reduce& operation) {
  const Values x = stage.read_layer(operands::kX);
  std::map<Extents, Expressions> parts;
  for (int64_t i = 0; i < std::ssize(x.elements); ++i) {
    Extents at = indices_of(i, x.shape);
    for (size_t axis = 0; axis < at.size(); ++axis) {
      if ((operation.axes() >> axis & 1) != 0) at[axis] = 0;
    }
    parts[at].push_back(x.elements[i]);
  }
  stage.generate([&](const Extents& at) { return reduce(stage, operation.op(), parts[at]); });
}

void play(const Stage& stage, const schema::Prefix& operation) {
  stage.map_rows([&](const Expressions& x) {
    Expressions y;
    for (auto last = x.begin(); last != x.end(); ++last) {
      y.push_back(
          reduce(stage, operation.op(), {x.begin(), last + (operation.exclusive() ? 0 : 1)}));
    }
    return y;
  });
}

void gather(const Stage& stage) {
  const Place data = stage.source(operands::gather::kData);
  const Values indices = stage.read(operands::gather::kIndices);
  for (const Expression index : indices.elements) stage.integer(index);
  if (data.type != stage.target().type) {
    refuse("a table of narrow weights has no formula; convert the model without --weights");
  }
  int64_t row = 0;
  stage.generate([&](Extents at) {
    for (const Expression element : indices.row(row++)) {
      const int64_t extent = data.shape.at(at.size());
      const int64_t index = stage.integer(element);
      if (index < -extent || index >= extent) {
        refuse("index {} is out of range for an axis of extent {}", index, extent);
      }
      at.push_back(index < 0 ? index + extent : index);
    }
    return stage.machine.load({data.memory, data.block, data.type, data.offset_of(at)}).at({});
  });
}

void play(const Stage& stage, const schema::Resample& operation) {
  Algebra& algebra = stage.algebra;
  const Values x = stage.read_layer(operands::kX);
  const Values columns = stage.read(operands::resample::kColumnIndices);
  const Values column_weights = stage.read(operands::resample::kColumnWeights);
  const Values rows = stage.read(operands::resample::kRowIndices);
  const Values row_weights = stage.read(operands::resample::kRowWeights);
  // One axis of the result: the taps of `weights`, over `element(index)`.
  const auto blend = [&](const Values& indices, const Values& weights, int64_t image,
                         int64_t output, auto element) {
    Expressions terms(indices.shape.at(0));
    for (int64_t tap = 0; tap < std::ssize(terms); ++tap) {
      const Expression tapped = element(stage.integer(indices.at({tap, image, output})));
      terms[tap] = algebra.multiply(weights.at({tap, image, output}), tapped);
    }
    return operation.maximum() ? extreme(algebra, "max", terms) : algebra.sum(terms);
  };
  stage.generate([&](const Extents& at) {
    return blend(columns, column_weights, at[0], at[3], [&](int64_t column) {
      const auto pixel = [&](int64_t row) { return x.at({at[0], at[1], row, column, at[4]}); };
      return rows.shape.empty() ? pixel(0) : blend(rows, row_weights, at[0], at[2], pixel);
    });
  });
}

bool writes_nothing(const Stage& stage) {
  const auto& writes = items(stage.step.writes());
  return writes.size() > 0 &&
         std::none_of(writes.begin(), writes.end(), [&](const schema::Operand* operand) {
           const Place place = stage.machine.place_of(*operand);
           return place && count_of(place.shape) > 0;
         });
}

}  // namespace

Place Stage::source(operands::Read index) const { return place_at(machine, step.reads(), index); }
Place Stage::target(operands::Write index) const { return place_at(machine, step.writes(), index); }

int64_t Stage::argument(operands::Argument index) const {
  if (index >= items(step.arguments()).size()) refuse("a step lacks an argument");
  return machine.size(step.arguments()->Get(index));
}

Values Stage::read_layer(operands::Read index) const {
  Values values = read(index);
  for (const Expression element : values.elements) algebra.name_terms(element);
  return values;
}

int64_t Stage::integer(Expression x) const {
  const std::optional<double> value = algebra.value_of(x);
  if (!value) {
    refuse("an index or a length that depends on the inputs has no formula; fix it with --const");
  }
  return static_cast<int64_t>(std::fmin(std::fmax(*value, -0x1p62), 0x1p62));
}

void play(const Stage& stage) {
  const schema::Step& step = stage.step;
  stage.algebra.spend(1 + static_cast<double>(items(step.writes()).size()));
  if (writes_nothing(stage)) return;
  stage.algebra.begin_layer();
  switch (step.operation_type()) {
    using enum schema::Operation;
    case Copy: return copy(stage);
    case Gather: return gather(stage);
    case StoreRegisters: return store_registers(stage);
    case Map: return play(stage, *step.operation_as_Map());
    case Reduce: return play(stage, *step.operation_as_Reduce());
    case Prefix: return play(stage, *step.operation_as_Prefix());
    case Softmax: return play(stage, *step.operation_as_Softmax());
    case Norm: return play(stage, *step.operation_as_Norm());
    case Resample: return play(stage, *step.operation_as_Resample());
    case PackMatrix: return play(stage, *step.operation_as_PackMatrix());
    case MatMul: return play(stage, *step.operation_as_MatMul());
    case Conv: return play(stage, *step.operation_as_Conv());
    case Chain: return play(stage, *step.operation_as_Chain());
    case ConvBlock: return play(stage, *step.operation_as_ConvBlock());
    case Pool: return play(stage, *step.operation_as_Pool());
    case Recurrent: return play(stage, *step.operation_as_Recurrent());
    case Attention: return play(stage, *step.operation_as_Attention());
    case LoadRegisters:
      refuse("a branch or a size that depends on data has no formula; fix its input with --const");
    case IntegerLayer:
      refuse("a layer that computes in integers has no formula; inspect the float model");
    case External: refuse("a user's kernel has no formula; supply it with --functions instead");
    default: refuse("this kind of step has no formula");
  }
}

}  // namespace nnplay::converter::formula

// The steps that combine many values into one: Reduce, Prefix, and Scatter with its mirror Gather.
#include <algorithm>
#include <cstdlib>

#include "converter/codegen/step_writer.h"
#include "converter/codegen/steps/packed_product.h"

namespace nnplay::converter::codegen {
namespace {

using enum ElementType;
using schema::ReduceOp;

/// A float that adds up more than this drifts. Doubles are slow on small processors.
constexpr int64_t kLongestFloatSum = 1024;

/// The value that leaves any other as it is.
std::string identity(ReduceOp op, ElementType type) {
  if (op != ReduceOp::Max && op != ReduceOp::Min) return op == ReduceOp::Product ? "1" : "0";
  const bool lowest = op == ReduceOp::Max;
  if (is_float(type)) return lowest ? "-INFINITY" : "INFINITY";
  if (type == U64 || type == U8) return lowest ? "0" : fmt::format("UINT{}_MAX", 8 * size_of(type));
  return fmt::format("INT{}_{}", 8 * size_of(type), lowest ? "MIN" : "MAX");
}

/// The statement that takes the variable `value` into `total`. Integers wrap, and NaN propagates.
std::string combine(ReduceOp op, ElementType type, const std::string& total) {
  if (op == ReduceOp::Max || op == ReduceOp::Min) {
    return fmt::format("{0} = value {1} {0}{2} ? value : {0};", total,
                       op == ReduceOp::Max ? '>' : '<', is_float(type) ? " || isnan(value)" : "");
  }
  const char sign = op == ReduceOp::Product ? '*' : '+';
  if (is_float(type)) return fmt::format("{} {}= value;", total, sign);
  return fmt::format("{0} = ({1})((uint64_t){0} {2} (uint64_t)value);", total, c_type(type), sign);
}

/// What a total of up to `count` values is kept in.
ElementType total_type(ReduceOp op, ElementType type, int64_t count) {
  if (op == ReduceOp::Max || op == ReduceOp::Min) return type;
  if (type == F32) return count > kLongestFloatSum || op == ReduceOp::Product ? F64 : F32;
  return type == I32 ? I64 : type;
}

Indices joined(Indices front, const Indices& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

/// The axes of a view that `axes` has, or lacks, a bit for.
View chosen_axes(const View& view, uint32_t axes, bool wanted) {
  View part{view.buffer, view.type, view.offset};
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (((axes >> axis & 1) != 0) != wanted) continue;
    part.shape.push_back(view.shape[axis]);
    part.strides.push_back(view.strides[axis]);
  }
  return part;
}

/// A reduction with the kept axes of x first. The others are `reduced`.
struct Reduction {
  Pointer x;
  Pointer y;
  Shape reduced;
};

Reduction reduction_of(StepWriter& writer, uint32_t axes) {
  Pointer x = writer.read(operands::kX, "x");
  Pointer y = writer.write(operands::kY, "y");
  View reduced = chosen_axes(x.view, axes, true);
  x.view = chosen_axes(x.view, axes, false);
  y.view = chosen_axes(y.view, axes, false);
  arrange_axes({&x.view, &y.view});
  arrange_axes({&reduced});
  x.view.shape = converter::joined(x.view.shape, reduced.shape);
  x.view.strides = converter::joined(x.view.strides, reduced.strides);
  return {x, y, reduced.shape};
}

void write_extreme(StepWriter& writer, const Reduction& reduction, ReduceOp op) {
  const auto& [x, y, reduced] = reduction;
  const bool highest = op == ReduceOp::ArgMax || op == ReduceOp::ArgMaxLast;
  const bool last = op == ReduceOp::ArgMaxLast || op == ReduceOp::ArgMinLast;
  const Indices at = writer.loops(y.view.shape);
  if (reduced.empty()) {
    writer.line("{} = 0;", writer.at(y, at));
    return writer.close_loops(at);
  }
  const ElementType type = x.view.type;
  writer.line("{} extreme = {};", c_type(type),
              identity(highest ? ReduceOp::Max : ReduceOp::Min, type));
  writer.line("ptrdiff_t position = 0;");
  writer.line("const {} value = {};", c_type(type),
              writer.at(x, joined(at, {writer.loop("r", reduced[0])})));
  const char* nan_wins = last ? " || isnan(value)" : " || (isnan(value) && !isnan(extreme))";
  writer.open("if (value {}{} extreme{})", highest ? '>' : '<', last ? "=" : "",
              is_float(type) ? nan_wins : "");
  writer.line("extreme = value;\nposition = r;");
  writer.close(2);
  writer.line("{} = position;", writer.at(y, at));
  writer.close_loops(at);
}

/// Gives a long, contiguous row of floats to the kernel, which vectorises. Returns whether it did.
bool write_row_reduction(StepWriter& writer, const Reduction& reduction, ReduceOp op) {
  constexpr int64_t kShortestRow = 16;
  const auto& [x, y, reduced] = reduction;
  if (x.view.type != F32 || op == ReduceOp::Product || reduced.size() != 1 ||
      x.view.strides.back() != 1 || !at_most(kShortestRow, reduced[0])) {
    return false;
  }
  const char* name = op == ReduceOp::Max ? "MAX" : op == ReduceOp::Min ? "MIN" : "SUM";
  const std::string length = writer.size(reduced[0]);
  const Indices at = writer.loops(y.view.shape);
  const std::string row = writer.address(x, at);
  writer.line("{} = nnp_reduce_row(NNP_REDUCE_{}, {}, {}){};", writer.at(y, at), name, row, length,
              op == ReduceOp::Mean ? " / (float)" + length : "");
  writer.close_loops(at);
  return true;
}

void write_reduction(StepWriter& writer, const Reduction& reduction, ReduceOp op) {
  if (write_row_reduction(writer, reduction, op)) return;
  const auto& [x, y, reduced] = reduction;
  const Dim count = element_count(reduced);
  const ElementType type = total_type(op, x.view.type, count.max());
  // Where a kept axis is the innermost in memory, its totals advance together.
  const int kept = y.view.rank();
  const auto pace = [&](int axis) { return std::abs(x.view.strides[axis].typical()); };
  const bool across = kept > 0 && !reduced.empty() && pace(kept - 1) < pace(x.view.rank() - 1);
  const Indices outer = writer.loops(part_of(y.view.shape, 0, kept - (across ? 1 : 0)));
  const Indices at = across ? joined(outer, {"j"}) : outer;
  const std::string total =
      across ? writer.scratch(type, y.view.shape.back(), "totals") + "[j]" : "total";
  const auto for_each_total = [&](const std::string& statements) {
    if (across) writer.loop("j", y.view.shape.back());
    writer.lines(statements);
    if (across) writer.close();
  };

  for_each_total(fmt::format("{} = {};", across ? total : fmt::format("{} total", c_type(type)),
                             identity(op, type)));
  const Indices inner = writer.loops(reduced, "r");
  for_each_total(fmt::format("const {} value = {};\n{}", c_type(type),
                             writer.at(x, joined(at, inner)), combine(op, type, total)));
  writer.close_loops(inner);

  std::string result = total;
  if (op == ReduceOp::Mean && (is_float(type) || count != 0)) {
    result = fmt::format("({} / ({}){})", total, c_type(type),
                         writer.size(is_float(type) ? count : max(count, 1)));
  }
  if (type != y.view.type) result = fmt::format("({}){}", c_type(y.view.type), result);
  for_each_total(fmt::format("{} = {};", writer.at(y, at), result));
  writer.close_loops(outer);
}

/// Makes the mean of equal floats that very value, so that subtracting it leaves zeros.
void settle_means(StepWriter& writer, const Reduction& reduction) {
  const auto& [x, y, reduced] = reduction;
  if (x.view.type != F32 || reduced.empty() || element_count(reduced) == 0) return;
  const Dim count = element_count(reduced);
  if (count.min() <= 0) writer.open("if ({} > 0)", writer.size(count));
  const Indices at = writer.loops(y.view.shape);
  writer.line("const float first = {};", writer.at(x, at));
  const std::string mean = writer.at(y, at);
  writer.open("if (nnp_may_have_drifted({}, first))", mean);
  writer.line("int equal = 1;");
  const Indices inner = writer.loops(reduced, "r");
  writer.line("equal &= {} == first;", writer.at(x, joined(at, inner)));
  writer.close_loops(inner);
  writer.line("if (equal) {} = first;", mean);
  writer.close();
  writer.close_loops(at);
  if (count.min() <= 0) writer.close();
}

/// Opens loops over the axes of `plain`, checks the indices as far out as they allow, and writes
/// what `move` makes of an element of `plain` and one of `indexed`.
template <class Move>
void write_indexed(StepWriter& writer, const Pointer& plain, const Pointer& indexed,
                   const Pointer& indices, const Move& move) {
  const int rank = plain.view.rank();
  int varying = rank;
  while (varying > 0 && indices.view.strides[varying - 1] == 0) --varying;
  const Indices outer = writer.loops(part_of(plain.view.shape, 0, varying));
  Indices chosen;
  for (int axis = rank; axis < indexed.view.rank(); ++axis) {
    Indices at = outer;
    at.resize(rank, "0");
    at.push_back(std::to_string(chosen.size()));
    chosen.push_back(fmt::format("index{}", chosen.size()));
    const std::string given = writer.at(indices, at);
    writer.line(
        "if ({1} < -{2} || {1} >= {2}) {3}\n"
        "const ptrdiff_t {0} = (ptrdiff_t){1} + ({1} < 0 ? {2} : 0);",
        chosen.back(), given, writer.size(indexed.view.shape[axis]), writer.fail(Failure::Index));
    if (indexed.view.strides[axis] == 0) writer.line("(void){};", chosen.back());
  }
  const Indices at = joined(outer, writer.loops(part_of(plain.view.shape, varying, rank), "j"));
  const std::string element = writer.at(plain, at);
  writer.lines(move(element, writer.at(indexed, joined(at, chosen))));
  writer.close_loops(at);
}

}  // namespace

template <>
void write_step(StepWriter& writer, const schema::ReduceT& operation) {
  const Reduction reduction = reduction_of(writer, operation.axes);
  (operation.op >= ReduceOp::ArgMax ? write_extreme : write_reduction)(writer, reduction,
                                                                       operation.op);
  if (operation.op == ReduceOp::Mean) settle_means(writer, reduction);
}

template <>
void write_step(StepWriter& writer, const schema::PrefixT& operation) {
  Pointer x = writer.read(operands::kX, "x");
  Pointer y = writer.write(operands::kY, "y");
  arrange_axes({&y.view, &x.view}, y.view.rank() - 1);
  const Dim length = y.view.shape.back();
  const ElementType type = total_type(operation.op, x.view.type, length.max());
  const Indices rows = writer.loops(part_of(y.view.shape, 0, y.view.rank() - 1));
  writer.line("{} total = {};", c_type(type), identity(operation.op, type));
  const Indices at = joined(rows, {writer.loop("j", length)});
  writer.line("const {} value = {};", c_type(type), writer.at(x, at));
  const std::string store = fmt::format("{} = ({})total;", writer.at(y, at), c_type(y.view.type));
  if (operation.exclusive) writer.lines(store);
  writer.lines(combine(operation.op, type, "total"));
  if (!operation.exclusive) writer.lines(store);
  writer.close_loops(at);
}

template <>
void write_step(StepWriter& writer, const schema::GatherT& /*operation*/) {
  if (!writer.step().arguments.empty()) return write_narrow_lookup(writer);
  Pointer data = writer.read(operands::gather::kData, "data");
  Pointer indices = writer.read(operands::gather::kIndices, "indices");
  Pointer y = writer.write(operands::kY, "y");
  arrange_axes({&y.view, &data.view, &indices.view});
  write_indexed(writer, y, data, indices, [](const std::string& to, const std::string& from) {
    return fmt::format("{} = {};", to, from);
  });
}

template <>
void write_step(StepWriter& writer, const schema::ScatterT& operation) {
  using schema::ScatterOp;
  Pointer updates = writer.read(operands::scatter::kUpdates, "updates");
  Pointer indices = writer.read(operands::scatter::kIndices, "indices");
  Pointer y = writer.write(operands::kY, "y");
  merge_axes({&updates.view, &y.view, &indices.view});
  const ReduceOp op = operation.op == ScatterOp::Add   ? ReduceOp::Sum
                      : operation.op == ScatterOp::Mul ? ReduceOp::Product
                      : operation.op == ScatterOp::Max ? ReduceOp::Max
                                                       : ReduceOp::Min;
  write_indexed(writer, updates, y, indices, [&](const std::string& from, const std::string& to) {
    if (operation.op == ScatterOp::Replace) return fmt::format("{} = {};", to, from);
    return fmt::format("const {} value = {};\n{}", c_type(y.view.type), from,
                       combine(op, y.view.type, to));
  });
}

}  // namespace nnplay::converter::codegen

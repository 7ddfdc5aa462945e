// The C of Softmax and Norm: a kernel call for each row.
#include "converter/codegen/steps/kernel_calls.h"

namespace nnplay::converter::codegen {
namespace {

/// Writes `call`, a statement that takes the variable `rows`, for all of x and y.
void for_each_row(StepWriter& writer, const std::string& call) {
  Pointer x = writer.read(operands::kX, "x");
  Pointer y = writer.write(operands::kY, "y");
  merge_axes({&x.view, &y.view}, y.view.rank() - 1);
  const Indices row = writer.loops(part_of(y.view.shape, 0, y.view.rank() - 1));
  const Dim& length = y.view.shape.back();
  declare(writer, "nnp_float_rows", "rows",
          {{"x", writer.address(x, row)},
           {"y", writer.address(y, row)},
           {"count", min(length, 1)},
           {"length", length}});
  writer.lines(call);
  writer.close_loops(row);
}

}  // namespace

template <>
void write_step(StepWriter& writer, const schema::SoftmaxT& operation) {
  for_each_row(writer, spell(writer, "nnp_softmax_rows(&rows, {});", int{operation.logarithm}));
}

template <>
void write_step(StepWriter& writer, const schema::NormT& operation) {
  declare(writer, "nnp_norm", "norm",
          {{"scale", writer.read(operands::norm::kScale, "scale").name},
           {"bias", writer.read(operands::norm::kBias, "bias").name},
           {"epsilon", literal(operation.epsilon)},
           {"rms", operation.rms ? "1" : ""}});
  for_each_row(writer, "nnp_norm_rows(&rows, &norm);");
}

}  // namespace nnplay::converter::codegen

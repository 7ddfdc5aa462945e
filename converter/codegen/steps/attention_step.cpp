// The C of an Attention: one query at a time, so that only one row of scores is ever stored.
#include "converter/codegen/steps/kernel_calls.h"
#include "kernels/sequence.h"

namespace nnplay::converter::codegen {
namespace {

/// The condition under which a row gets weights of zero.
const char* guard_of(schema::RowGuard guard) {
  switch (guard) {
    case schema::RowGuard::Masked: return " || weighing.largest == -INFINITY";
    case schema::RowGuard::All: return " || !isfinite(weighing.largest)";
    default: return "";
  }
}

}  // namespace

template <>
void write_step(StepWriter& writer, const schema::AttentionT& operation) {
  const Pointer q = writer.read(operands::attention::kQueries, "q");
  const Pointer k = writer.read(operands::attention::kKeys, "k");
  const Pointer v = writer.read(operands::attention::kValues, "v");
  const Pointer mask = writer.read(operands::attention::kMask, "mask");
  const Pointer keep = writer.read(operands::attention::kKeep, "keep");
  const Pointer y = writer.write(operands::kY, "y");
  const int last = y.view.rank() - 1;
  const Dim& keys = k.view.shape[last - 1];
  writer.scratch(ElementType::F32, keys, "scores");

  const Indices query = writer.loops(part_of(y.view.shape, 0, last));
  const Indices head(query.begin(), query.end() - 1);
  if (operation.causal) {
    put(writer, "const ptrdiff_t end = {} + {};", query.back(),
        writer.step().arguments[operands::attention::kFirstPosition] + 1);
    put(writer, "const ptrdiff_t seen = end < 0 ? 0 : end < {0} ? end : {0};", keys);
  } else {
    put(writer, "const ptrdiff_t seen = {};", keys);
  }
  declare(writer, "nnp_matrix", "keys",
          {{"values", writer.address(k, head)},
           {"rows", k.view.shape[last]},
           {"columns", "seen"},
           {"row_stride", k.view.strides[last]},
           {"column_stride", k.view.strides[last - 1]}});
  put(writer, "nnp_times_matrix({}, &keys, scores);", writer.address(q, query));
  declare(writer, "nnp_scores", "row",
          {{"values", "scores"},
           {"length", "seen"},
           {"scale", literal(operation.scale)},
           {"mask", address_of(writer, mask, query)},
           {"keep", address_of(writer, keep, query)},
           {"fill", literal(operation.fill)}});
  put(writer, "const nnp_weighing weighing = nnp_weigh(&row);");
  put(writer, "const int is_void = {} == 0{};", keys, guard_of(operation.guard));
  put(writer, "if (is_void) memset(scores, 0, (size_t)seen * sizeof(float));");
  put(writer, "const float factor = is_void ? 0 : 1 / weighing.total;");
  declare(writer, "nnp_matrix", "values",
          {{"values", writer.address(v, head)},
           {"rows", "seen"},
           {"columns", v.view.shape[last]},
           {"row_stride", v.view.strides[last - 1]},
           {"column_stride", v.view.strides[last]}});
  if (writer.bound(keys) > NNP_MATRIX_PART_ROWS) {
    writer.scratch(ElementType::F32, y.view.shape[last], "spare");
    put(writer, "nnp_times_parts(nnp_times_matrix, scores, &values, {}, spare);",
        writer.address(y, query));
  } else {
    put(writer, "nnp_times_matrix(scores, &values, {});", writer.address(y, query));
  }
  writer.loop("j", y.view.shape[last]);
  writer.line("{} *= factor;", writer.at(y, followed(query, {"j"})));
  writer.close();
  writer.close_loops(query);
}

}  // namespace nnplay::converter::codegen

#include "converter/codegen/steps/packed_product.h"

namespace nnplay::converter::codegen {
namespace {

/// NNP_PRODUCT_FEW_ROWS, and the arrays that nnp_multiply_few has on the stack.
constexpr int64_t kFewRows = 4;
constexpr int64_t kFewStackBytes = 1024;
/// What the portable nnp_multiply_widened takes: 48 rows of sums and 64 of weights.
constexpr int64_t kWideningFloats = int64_t{48 + 64} * 16;

void declare_narrow(StepWriter& writer, const PackedProduct& product) {
  const schema::PackingT& packing = *product.packing;
  declare(writer, "nnp_narrow_weights", "narrow",
          {{"format.type",
            fmt::format("(nnp_weight_format){} /* {} */", static_cast<int>(packing.format),
                        schema::EnumNameWeightFormat(packing.format))},
           {"format.block", packing.block > 0 ? Dim(packing.block) : product.terms},
           {"format.has_zeros", Dim(packing.has_zeros ? 1 : 0)},
           {"format.unit", packing.unit != 0 ? literal(packing.unit) : ""},
           {"panels", "(const uint8_t*)(" + product.weights + ")"}});
  if (packing.format != schema::WeightFormat::Int16) return;
  put(writer,
      "narrow.row_scales = (const float*)(const void*)(narrow.panels + "
      "nnp_narrow_panels_bytes(&narrow.format, {}, {}));",
      product.terms, product.columns);
}

}  // namespace

void write_product(StepWriter& writer, const PackedProduct& product) {
  const bool narrow = product.packing != nullptr;
  Fields fields = {{"rows", product.rows},
                   {"columns", product.columns},
                   {"runs", 1},
                   {"run_length", product.terms},
                   {"a", "table"},
                   {"b", narrow ? "" : product.weights}};
  fields.insert(fields.end(), product.epilogue.begin(), product.epilogue.end());
  const bool few = product.most_rows <= kFewRows;
  if (narrow) {
    declare_narrow(writer, product);
    fields.push_back({"narrow", "&narrow"});
  }
  if (narrow && few) writer.use_stack(kFewStackBytes);
  if (narrow && !few) {
    fields.push_back({"scratch", writer.scratch(ElementType::F32, kWideningFloats, "widened")});
  }
  declare(writer, "nnp_product", "product", fields);
  put(writer, "{}(&product);",
      !narrow ? "nnp_multiply"
      : few   ? "nnp_multiply_few"
              : "nnp_multiply_narrow");
}

void write_narrow_lookup(StepWriter& writer) {
  const Pointer table = writer.read(operands::gather::kData, "table");
  const Pointer indices = writer.read(operands::gather::kIndices, "indices");
  const Pointer y = writer.write(operands::kY, "y");
  const Dim& columns = writer.step().arguments[operands::gather::kColumns];
  const Dim& terms = y.view.shape[1];
  writer.loop("i", y.view.shape[0]);
  put(writer, "const int64_t index = {};", writer.at(indices, {"i"}));
  put(writer, "if (index < -{0} || index >= {0}) {1}", columns, writer.fail(Failure::Index));
  put(writer, "const int64_t column = index < 0 ? index + {} : index;", columns);
  declare_narrow(writer, {.weights = table.name,
                          .terms = terms,
                          .columns = columns,
                          .packing = writer.step().operation.AsGather()->packing.get()});
  put(writer,
      "narrow.panels += column / NNP_PANEL_WIDTH * nnp_narrow_panel_bytes(&narrow.format, {});",
      terms);
  writer.loop("k", terms);
  put(writer, "float row[NNP_PANEL_WIDTH];");
  put(writer, "nnp_widen(&narrow, k, 1, row);");
  put(writer, "{} = row[column % NNP_PANEL_WIDTH];", writer.at(y, {"i", "k"}));
  writer.close(2);
}

}  // namespace nnplay::converter::codegen

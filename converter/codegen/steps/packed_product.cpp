#include "converter/codegen/steps/packed_product.h"

namespace nnplay::converter::codegen {
namespace {

/// NNP_PRODUCT_FEW_ROWS, and the arrays that nnp_multiply_few has on the stack.
constexpr int64_t kFewRows = 4;
constexpr int64_t kFewStackBytes = 1024;
/// What the portable nnp_multiply_widened takes: 48 rows of sums and 64 of weights.
constexpr int64_t kWideningFloats = int64_t{48 + 64} * 16;

const char* narrow_type(ElementType type) {
  switch (type) {
    case ElementType::F16: return "NNP_NARROW_F16";
    case ElementType::BF16: return "NNP_NARROW_BF16";
    case ElementType::I8: return "NNP_NARROW_INT8";
    default: return "NNP_NARROW_INT4";
  }
}

void declare_narrow(StepWriter& writer, const PackedProduct& product) {
  const bool codes = is_integer(product.weight_type);
  const std::vector<Dim>& arguments = writer.step().arguments;
  declare(writer, "nnp_narrow_weights", "narrow",
          {{"format.type", narrow_type(product.weight_type)},
           {"format.block", codes ? arguments[product.format_argument] : product.terms},
           {"format.has_zeros", codes ? arguments[product.format_argument + 1] : 0},
           {"panels", "(const uint8_t*)(" + product.weights + ")"}});
}

}  // namespace

void write_product(StepWriter& writer, const PackedProduct& product) {
  const bool narrow = product.weight_type != ElementType::F32;
  Fields fields = {{"rows", product.rows},
                   {"columns", product.columns},
                   {"runs", 1},
                   {"run_length", product.terms},
                   {"a", "table"},
                   {"b", narrow ? "" : product.weights}};
  fields.insert(fields.end(), product.epilogue.begin(), product.epilogue.end());
  declare(writer, "nnp_product", "product", fields);
  if (!narrow) return put(writer, "nnp_multiply(&product);");

  declare_narrow(writer, product);
  if (product.most_rows <= kFewRows) {
    writer.use_stack(kFewStackBytes);
    return put(writer, "nnp_multiply_few(&product, &narrow);");
  }
  put(writer, "nnp_multiply_narrow(&product, &narrow, {});",
      writer.scratch(ElementType::F32, kWideningFloats, "widened"));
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
                          .weight_type = table.view.type,
                          .format_argument = 1});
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

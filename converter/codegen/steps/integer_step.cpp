// The C of an IntegerLayer: a kernel gives a block of int32 sums, and one loop makes y of them.
#include "converter/codegen/steps/layer_blocks.h"
#include "schema/integer_panels.h"

namespace nnplay::converter::codegen {
namespace {

using enum ElementType;

class IntegerStep {
 public:
  IntegerStep(StepWriter& writer, const schema::IntegerLayerT& operation)
      : writer_(writer),
        operation_(operation),
        layer_(Layer::of(writer, operation.conv.get())),
        bias_(writer.read(operands::layer::kBias, "bias")),
        column_sums_(writer.read(operands::integer::kColumnSums, "column_sums")),
        offsets_(writer.read(operands::integer::kOffsets, "offsets")),
        weight_zeros_(writer.read(operands::integer::kWeightZeros, "weight_zeros")),
        scales_(writer.read(operands::integer::kScales, "scales")),
        x_zero_(writer.read(operands::integer::kXZero, "x_zero")),
        x_scale_(writer.read(operands::integer::kXScale, "x_scale")),
        columns_(layer_.columns()),
        depth_(ceil_div(layer_.terms(), NNP_TERM_MULTIPLE) * NNP_TERM_MULTIPLE) {
    if (x_zero_) layer_.outside = "*x_zero";
    // Floats are padded as they become bytes.
    if (!codes_rows()) layer_.term_multiple = NNP_TERM_MULTIPLE;
    layer_.row_bytes = columns_ * size_of(I32) + (codes_rows() ? depth_ : 0);
  }

  void write() {
    if (element_count(layer_.y.view.shape) == 0) return;
    if (!layer_.is_depthwise()) {
      return for_each_block(writer_, layer_, [&](const Block& block) { multiply(block); });
    }
    for_each_line(writer_, layer_, [&](const Block& block, Fields fields) {
      fields.emplace_back("x_zero", layer_.outside);
      declare(writer_, "nnp_integer_depthwise", "job", with_epilogue(block, fields));
      put(writer_, "nnp_convolve_integer_depthwise(&job);");
      finish(block);
    });
  }

 private:
  bool codes_rows() const { return layer_.x.view.type == F32; }

  /// The index of a column of the block in the operands that have a value for each.
  Indices per_column(const Block& block, const std::string& column) {
    const Dim padded = ceil_div(columns_, NNP_HALF_PANEL_WIDTH) * NNP_HALF_PANEL_WIDTH;
    return {sum_of(times(writer_, block.group, padded), column)};
  }

  Fields with_epilogue(const Block& block, Fields fields) {
    fields.emplace_back("epilogue.y", writer_.scratch(I32, columns_ * block.most_rows, "sums"));
    fields.emplace_back("epilogue.y_stride", columns_);
    return fields;
  }

  void multiply(const Block& block) {
    if (codes_rows() || weight_zeros_) writer_.scratch(I32, block.most_rows, "row_terms");
    if (codes_rows()) quantize_rows(block);
    const Fields fields = {{"rows", block.rows},
                           {"columns", columns_},
                           {"runs", 1},
                           {"run_length", depth_},
                           {"a", codes_rows() ? "byte_table" : "table"},
                           {"a_zero", layer_.outside},
                           {"b", block.weights},
                           {"column_sums", writer_.address(column_sums_, per_column(block, "0"))}};
    declare(writer_, "nnp_integer_product", "product", with_epilogue(block, fields));
    put(writer_, "nnp_multiply_integers(&product);");
    if (weight_zeros_) put(writer_, "nnp_sum_rows(&product, row_terms);");
    finish(block);
  }

  /// The rows' zeros become their terms.
  void quantize_rows(const Block& block) {
    writer_.scratch(U8, depth_ * block.most_rows, "bytes");
    writer_.scratch(F32, block.most_rows, "row_scales");
    writer_.use_stack(block.most_rows * size_of(I64));
    writer_.line("const uint8_t* byte_table[{}] = {{0}};", block.most_rows);
    declare(writer_, "nnp_rows", "one", {{"rows", 1}, {"columns", layer_.terms()}});
    writer_.open("for (ptrdiff_t i = 0; i < rows; ++i)");
    put(writer_, "uint8_t* row = bytes + i * {};", depth_);
    put(writer_, "memset(row + {0} - {1}, 0, {1});", depth_, min(depth_, NNP_TERM_MULTIPLE));
    put(writer_, "nnp_quantize_rows(&one, table[i], row, row_scales + i, row_terms + i);");
    put(writer_, "byte_table[i] = row;");
    writer_.close();
  }

  void finish(const Block& block) {
    writer_.open("for (ptrdiff_t i = 0; i < {}; ++i)", block.rows);
    if (codes_rows()) {
      put(writer_, "const uint32_t term = (uint32_t)row_terms[i];");
    } else if (weight_zeros_) {
      put(writer_, "const uint32_t term = (uint32_t)row_terms[i] - (uint32_t){} * {};", depth_,
          layer_.outside);
    }
    if (codes_rows() || x_scale_) {
      put(writer_, "const float factor = {};", x_scale_ ? "*x_scale" : "row_scales[i]");
    }
    writer_.loop("j", columns_);
    const Indices column = per_column(block, "j");
    put(writer_, "uint32_t sum = (uint32_t)sums[i * {} + j];", columns_);
    if (offsets_) writer_.line("sum += (uint32_t){};", writer_.at(offsets_, column));
    if (codes_rows() || weight_zeros_) {
      writer_.line("sum -= term * (uint32_t){};",
                   writer_.at(codes_rows() ? column_sums_ : weight_zeros_, column));
    }
    const std::string result = block.y.view.type == I32 ? "(int32_t)sum" : scaled(block);
    writer_.line("{} = {};", writer_.at(block.y, block.indices("i", "j")), result);
    writer_.close(2);
  }

  /// Each operation is a statement, so that standard C may not fuse it with the next.
  std::string scaled(const Block& block) {
    const Indices column = per_column(block, "j");
    writer_.line("float value = (float)(int32_t)sum * {};", writer_.at(scales_, column));
    if (codes_rows() || x_scale_) writer_.line("value *= factor;");
    if (bias_) writer_.line("value += {};", writer_.at(bias_, column));
    if (block.residual) {
      std::string term = writer_.at(block.residual, block.indices("i", "j"));
      if (block.residual.view.type == U8) {
        term = fmt::format("(float)({} - {}) * {}", term, int{operation_.residual->zero()},
                           literal(operation_.residual->scale()));
      }
      writer_.line("const float added = {};", term);
      writer_.line("value += added;");
    }
    const schema::Activation* activation = operation_.conv->activation.get();
    if (activation != nullptr && activation->op() != schema::MapOp::Identity) {
      writer_.line("value = {};", float_formula(writer_.library(), activation->op(), F32,
                                                activation->alpha(), activation->beta(), "value"));
    }
    if (block.y.view.type == F32) return "value";
    if (operation_.y->scale() != 1) writer_.line("value /= {};", literal(operation_.y->scale()));
    return spell(writer_, "nnp_to_byte(value, {}, 0, 255)", int{operation_.y->zero()});
  }

  StepWriter& writer_;
  const schema::IntegerLayerT& operation_;
  Layer layer_;
  Pointer bias_, column_sums_, offsets_, weight_zeros_, scales_, x_zero_, x_scale_;
  Dim columns_;
  /// The terms of a sum, padded.
  Dim depth_;
};

}  // namespace

template <>
void write_step(StepWriter& writer, const schema::IntegerLayerT& operation) {
  IntegerStep(writer, operation).write();
}

}  // namespace nnplay::converter::codegen

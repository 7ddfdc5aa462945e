// The C of matrix products and convolutions of floats.
#include <stdexcept>

#include "converter/codegen/steps/layer_blocks.h"
#include "converter/codegen/steps/packed_product.h"
#include "schema/panels.h"

namespace nnplay::converter::codegen {
namespace {

using schema::MapOp;

/// The function's name, if the kernels apply it themselves.
const char* fused_name(MapOp op) {
  switch (op) {
    case MapOp::Clamp: return "NNP_Clamp";
    case MapOp::HardSwish: return "NNP_HardSwish";
    case MapOp::LeakyRelu: return "NNP_LeakyRelu";
    default: return nullptr;
  }
}

class FloatLayer {
 public:
  FloatLayer(StepWriter& writer, const schema::ConvT* conv, const schema::Activation* activation)
      : writer_(writer),
        layer_(Layer::of(writer, conv)),
        bias_(writer.read(operands::layer::kBias, "bias")),
        activation_(activation != nullptr ? *activation : schema::Activation{}) {}

  void write() {
    if (element_count(layer_.y.view.shape) == 0) return;
    if (layer_.is_depthwise()) {
      return for_each_line(writer_, layer_, [&](const Block& block, Fields fields) {
        for (const Field& field : epilogue(block)) fields.push_back(field);
        declare(writer_, "nnp_depthwise", "job", fields);
        put(writer_, "nnp_convolve_depthwise(&job);");
        activate(block);
      });
    }
    for_each_block(writer_, layer_, [&](const Block& block) {
      write_product(writer_, {.rows = block.rows,
                              .weights = block.weights,
                              .most_rows = block.most_rows,
                              .terms = layer_.terms(),
                              .columns = layer_.columns(),
                              .packing = layer_.conv != nullptr
                                             ? layer_.conv->packing.get()
                                             : writer_.step().operation.AsMatMul()->packing.get(),
                              .epilogue = epilogue(block)});
      activate(block);
    });
  }

 private:
  Fields epilogue(const Block& block) {
    const Indices corner = block.indices("0", "0");
    const Dim padded = ceil_div(layer_.columns(), NNP_HALF_PANEL_WIDTH) * NNP_HALF_PANEL_WIDTH;
    Fields fields = {
        {"epilogue.bias", address_of(writer_, bias_, {times(writer_, block.group, padded)})},
        {"epilogue.residual", address_of(writer_, block.residual, corner)},
        {"epilogue.residual_stride", block.row_stride(block.residual)},
        {"epilogue.y", writer_.address(block.y, corner)},
        {"epilogue.y_stride", block.row_stride(block.y)}};
    if (const char* name = fused_name(activation_.op())) {
      fields.emplace_back("epilogue.activation.function", name);
      fields.emplace_back("epilogue.activation.alpha", literal(activation_.alpha()));
      fields.emplace_back("epilogue.activation.beta", literal(activation_.beta()));
    }
    return fields;
  }

  /// Applies any other activation, while the block is in the cache.
  void activate(const Block& block) {
    if (activation_.op() == MapOp::Identity || fused_name(activation_.op()) != nullptr) return;
    writer_.open("for (ptrdiff_t i = 0; i < {}; ++i)", block.rows);
    writer_.loop("j", layer_.columns());
    const std::string element = writer_.at(block.y, block.indices("i", "j"));
    writer_.line("const float value = {};", element);
    writer_.line("{} = {};", element,
                 float_formula(writer_.library(), activation_.op(), ElementType::F32,
                               activation_.alpha(), activation_.beta(), "value"));
    writer_.close(2);
  }

  StepWriter& writer_;
  Layer layer_;
  Pointer bias_;
  schema::Activation activation_;
};

void write_plain_product(StepWriter& writer) {
  const Pointer a = writer.read(operands::kX, "a");
  const Pointer b = writer.read(operands::layer::kWeights, "b");
  const Pointer y = writer.write(operands::kY, "y");
  // Integers are multiplied as unsigned, which wraps around to the same bits.
  const std::string type = c_type(y.view.type);
  const std::string sum_type = is_integer(y.view.type) ? "u" + type : type;
  const Indices element = writer.loops(y.view.shape);
  const Indices batch(element.begin(), element.end() - 2);
  writer.line("{} sum = 0;", sum_type);
  writer.loop("k", a.view.shape.back());
  const std::string left = writer.at(a, followed(batch, {element[batch.size()], "k"}));
  const std::string right = writer.at(b, followed(batch, {"k", element.back()}));
  writer.line("sum += ({0}){1} * ({0}){2};", sum_type, left, right);
  writer.close();
  writer.line("{} = ({})sum;", writer.at(y, element), type);
  writer.close_loops(element);
}

}  // namespace

template <>
void write_step(StepWriter& writer, const schema::MatMulT& operation) {
  if (operation.layout == schema::WeightLayout::Plain) return write_plain_product(writer);
  FloatLayer(writer, nullptr, operation.activation.get()).write();
}

template <>
void write_step(StepWriter& writer, const schema::ConvT& operation) {
  if (operation.algorithm == schema::ConvAlgorithm::Winograd) {
    throw std::logic_error("generated C has no Winograd convolution");
  }
  FloatLayer(writer, &operation, operation.activation.get()).write();
}

template <>
void write_step(StepWriter& writer, const schema::PackMatrixT& /*operation*/) {
  const Pointer b = writer.read(operands::kX, "b");
  const Pointer packed = writer.write(operands::kY, "packed");
  const int k = b.view.rank() - 2;
  const Indices batch = writer.loops(part_of(b.view.shape, 0, k));
  put(writer, "nnp_pack({}, {}, {}, {}, {}, {});", writer.address(b, batch), b.view.shape[k],
      b.view.shape[k + 1], b.view.strides[k], b.view.strides[k + 1], writer.address(packed, batch));
  writer.close_loops(batch);
}

}  // namespace nnplay::converter::codegen

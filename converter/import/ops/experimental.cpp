// Operators that ONNX had as experiments, and withdrew after opset 9. Models from Core ML, Caffe
// and Keras of that time have them, and their meanings are ONNX Runtime's.
#include "converter/import/expansion/registry.h"

namespace nnplay::converter {
namespace {

Value images_of(const Call& call) {
  const Value x = call.input(0);
  if (x.rank() != 4) invalid("its input {} is not [n, c, h, w]", to_string(x.shape()));
  return x;
}

Results affine_op(const Call& call) {
  return {call.input(0) * call.real("alpha", 1) + call.real("beta", 0)};
}

Results scale_op(const Call& call) { return {call.input(0) * call.real("scale", 1)}; }

/// alpha * f(beta * x)
template <MapOp kOp>
Results scaled_function(const Call& call) {
  return {apply(kOp, call.input(0) * call.real("beta")) * call.real("alpha")};
}

Results image_scaler(const Call& call) {
  const Value y = images_of(call) * call.real("scale", 1);
  const std::vector<double> bias = call.reals("bias");
  if (bias.empty()) return {y};
  require_equal(call.graph(), y.extent(1), std::ssize(bias), "numbers of channels and of biases");
  return {y + per_channel(constant(call.graph(), Tensor::of_reals(bias, y.element())), y.rank())};
}

/// `border` is left, top, right and bottom. `scale`, a height and a width, overrides the last two.
Results crop_op(const Call& call) {
  Value x = images_of(call);
  const std::vector<int64_t> border = call.integers("border");
  const std::vector<int64_t> size = call.integers("scale");
  if (border.size() != 4 || (!size.empty() && size.size() != 2)) {
    invalid("border must be four numbers, and scale two");
  }
  for (const int i : {0, 1}) {
    const Dim before = border[1 - i];
    const Dim count = size.empty() ? x.extent(2 + i) - before - border[3 - i] : size[i];
    require(call.graph(), less_equal(0, count), "the borders leave an extent of {}", {count});
    x = slice(x, 2 + i, before, count);
  }
  return {x};
}

Results dynamic_slice(const Call& call) { return expand_as("Slice", call); }

constexpr Operator kExperimentalRows[] = {
    {"Affine", affine_op},
    {"Crop", crop_op},
    {"DynamicSlice", dynamic_slice, "`axes` must be constant."},
    {"ImageScaler", image_scaler},
    {"ParametricSoftplus", scaled_function<MapOp::Softplus>},
    {"Scale", scale_op},
    {"ScaledTanh", scaled_function<MapOp::Tanh>},
};

}  // namespace

extern const Family kExperimentalOperators = {"Withdrawn experiments", kExperimentalRows};

}  // namespace nnplay::converter

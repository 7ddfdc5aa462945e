// The normalisation layers.
#include "converter/ops/call.h"

namespace nnplay::converter {
namespace {

/// As a * x + b, which the passes fold into the layer before it where they can.
Results batch_normalization(const Call& call) {
  if (call.flag("training_mode")) {
    refuse("training is not supported; export the model in evaluation mode");
  }
  const Value x = call.input(0);
  // In double, since a variance near zero leaves little of a float.
  const auto parameter = [&](int index) {
    const Value value = cast(call.input(index), ElementType::F64);
    return value.rank() == 1 ? per_channel(value, x.rank()) : value;
  };
  const Value scale = parameter(1) / apply(MapOp::Sqrt, parameter(4) + call.real("epsilon", 1e-5F));
  const Value shift = parameter(2) - parameter(3) * scale;
  return {x * cast(scale, x.element()) + cast(shift, x.element())};
}

constexpr Operator kOperators[] = {
    {"BatchNormalization", batch_normalization},
};

}  // namespace

extern const Family kNormalizationOperators = {"Normalisation", kOperators};

}  // namespace nnplay::converter

// The normalisation layers.
#include "converter/import/ops/normalization.h"

namespace nnplay::converter {
namespace {

float epsilon_of(const Call& call) { return call.real("epsilon", 1e-5F); }

/// The reduced axes stay.
struct Moments {
  Value mean;
  Value variance;
};

Moments moments(Value x, const Axes& axes) {
  const Value mean = reduce(ReduceOp::Mean, x, axes);
  const Value centred = x - mean;
  return {mean, reduce(ReduceOp::Mean, centred * centred, axes)};
}

Value with_channels(const Call& call) {
  const Value x = call.input(0);
  if (x.rank() < 2) invalid("the input {} needs a batch and channels", to_string(x.shape()));
  return x;
}

// ---- Over the batch ----

/// Before opset 14, it was the outputs after the first that asked for training.
bool is_training(const Call& call) {
  if (call.opset() >= 14) return call.flag("training_mode");
  for (int i = 1; i < call.output_count() && !call.flag("is_test"); ++i) {
    if (!call.node().output(i).node->output_name(i).empty()) return true;
  }
  return false;
}

/// As (x - mean) * a + b, which the passes fold into the layer before it where they can.
Results batch_normalization(const Call& call) {
  const Value x = call.input(0);
  // In double, since a variance near zero leaves little of a float.
  const auto parameter = [&](int index) {
    const Value value = cast(call.input(index), ElementType::F64);
    return value.rank() == 1 ? per_channel(value, x.rank()) : value;
  };
  const auto normalised = [&](const Moments& by) {
    const Value scale = parameter(1) / apply(MapOp::Sqrt, by.variance + epsilon_of(call));
    const ElementType type = x.element();
    return (x - cast(by.mean, type)) * cast(scale, type) + cast(parameter(2), type);
  };
  const Moments running = {parameter(3), parameter(4)};
  if (!is_training(call)) {
    call.ignore({"is_test", "momentum", "spatial"});  // the parameters' shapes say what they cover
    return {normalised(running)};
  }

  Axes axes = call.flag("spatial", true) ? axes_from(2, x.rank()) : Axes{};
  axes.push_back(0);
  const Moments batch = moments(cast(x, ElementType::F64), axes);
  const double momentum = call.real("momentum", 0.9F);
  const auto like_input = [&](int index, Value value) {
    return converted(reshape(value, call.input(index).shape()), call.operand(index).declared);
  };
  return {normalised(batch), like_input(3, running.mean * momentum + batch.mean * (1 - momentum)),
          like_input(4, running.variance * momentum + batch.variance * (1 - momentum)),
          like_input(3, batch.mean), like_input(4, batch.variance)};
}

// ---- Over trailing axes ----

/// The input, in double if `stash_type` asks for that. A lower precision is never imposed.
Value stashed(const Call& call) {
  const bool wide = call.element_type("stash_type", ElementType::F32) == ElementType::F64;
  return wide ? cast(call.input(0), ElementType::F64) : call.input(0);
}

/// LayerNormalization gives Y, Mean and InvStdDev, and the root-mean-square kinds leave out Mean.
template <bool kRms>
Results layer_normalization(const Call& call) {
  const LayerNorm layer = {call.integer("axis", -1), epsilon_of(call), kRms};
  const Value x = stashed(call);
  const Value bias = call.nonempty_input(2);
  const Value y =
      layer_norm(layer, x, cast(call.input(1), x.element()), bias ? cast(bias, x.element()) : bias);
  // The result has the scale's type, which only the root-mean-square kinds let differ from x's.
  Results results = {{cast(y, call.input(1).element()), call.operand(1).declared}};
  if (call.wants(1) || call.wants(2)) {
    const ElementType stash = call.element_type("stash_type", ElementType::F32);
    const auto [mean, inverse_deviation] = statistics(layer, x);
    if (!kRms) results.push_back(converted(mean, stash));
    results.push_back(converted(inverse_deviation, stash));
  }
  return results;
}

/// Normalises each sample's `groups` runs of channels, then scales and shifts each channel.
Value group_norm(const Call& call, const Dim& groups, Value scale, Value bias) {
  const Value x = stashed(call);
  const auto channel_wise = [&](Value vector) {
    return per_channel(reshape(vector, {x.extent(1)}), x.rank());
  };
  const Dim channels = groups == x.extent(1) ? Dim(1) : floor_div(x.extent(1), groups);
  const Value y = layer_norm({2, epsilon_of(call)}, split_axis(x, 1, {groups, channels}), {}, {});
  return cast(reshape(y, x.shape()), scale.element()) * channel_wise(scale) + channel_wise(bias);
}

Results instance_normalization(const Call& call) {
  return {group_norm(call, with_channels(call).extent(1), call.input(1), call.input(2))};
}

Results group_normalization(const Call& call) {
  const Dim channels = with_channels(call).extent(1);
  const int64_t groups = call.integer("num_groups");
  if (groups < 1) invalid("there cannot be {} groups", groups);
  require(call.graph(), equal(floor_mod(channels, groups), 0),
          "{} channels do not divide into {} groups", {channels, groups});
  // Opset 18 has a scale and a bias for each group, and 21 for each channel. Exporters wrote the
  // second form under the first number too, and the length tells which it is.
  const auto parameter = [&](int index) {
    const Value value = call.input(index);
    if (call.opset() >= 21 || value.shape() != Shape{groups}) return value;
    return broadcast_to(unsqueeze(value, {1}), {groups, floor_div(channels, groups)});
  };
  return {group_norm(call, groups, parameter(1), parameter(2))};
}

// ---- The others ----

Results lp_normalization(const Call& call) {
  const Value x = call.input(0);
  const Axes axis = {call.integer("axis", -1)};
  const int64_t p = call.integer("p", 2);
  if (p != 1 && p != 2) invalid("p must be 1 or 2, but is {}", p);
  const Value length = p == 1 ? reduce(ReduceOp::Sum, apply(MapOp::Abs, x), axis)
                              : apply(MapOp::Sqrt, reduce(ReduceOp::Sum, x * x, axis));
  // A vector of zeros stays one.
  return {x / select(equal(length, 0.0), highest_like(x), length)};
}

/// Not a `norm`, since its epsilon is outside the root.
Results mean_variance_normalization(const Call& call) {
  const Value x = call.input(0);
  const bool is_experiment = call.opset() < 9;
  Axes axes = call.has("axes") ? call.integers("axes") : Axes{0, 2, 3};
  if (axes.empty() || (is_experiment && call.flag("across_channels")))
    axes = axes_from(0, x.rank());
  const auto [mean, variance] = moments(x, axes);
  if (is_experiment && !call.flag("normalize_variance", true)) return {x - mean};
  constexpr float kEpsilon = 1e-9F;
  const float epsilon = call.opset() < 29 ? kEpsilon : call.real("epsilon", kEpsilon);
  return {(x - mean) / (apply(MapOp::Sqrt, variance) + epsilon)};
}

Results local_response_normalization(const Call& call) {
  const Value x = with_channels(call);
  const int64_t size = call.integer("size");
  if (size < 1 || size > INT32_MAX) invalid("the size cannot be {}", size);
  const Value squares = pad(x * x, 1, (size - 1) / 2, size / 2, scalar_like(x, 0.0));
  const Value sums = reduce(ReduceOp::Sum, windows(squares, 1, x.extent(1), 1, size), {-1}, false);
  const double alpha = call.real("alpha", 1e-4F);
  const Value base = sums * (alpha / static_cast<double>(size)) + call.real("bias", 1);
  return {x / apply(MapOp::Pow, base, scalar_like(x, call.real("beta", 0.75F)))};
}

constexpr Operator kNormalizationRows[] = {
    {"BatchNormalization", batch_normalization},
    {"GroupNormalization", group_normalization},
    {"InstanceNormalization", instance_normalization},
    {"LayerNormalization", layer_normalization<false>},
    {"LpNormalization", lp_normalization},
    {"LRN", local_response_normalization},
    {"MeanVarianceNormalization", mean_variance_normalization},
    {"RMSNormalization", layer_normalization<true>},
    {"SimplifiedLayerNormalization", layer_normalization<true>,
     "ONNX Runtime's name for RMSNormalization."},
};

}  // namespace

Value layer_norm(const LayerNorm& layer, Value x, Value scale, Value bias) {
  const int axis = normalise_axis(layer.axis, x.rank());
  const Shape row = part_of(x.shape(), axis, x.rank());
  // What is the same for every row goes into the step, and the rest comes after it.
  const auto take_row = [&](Value& value) -> Value {
    if (!value || value.rank() > std::ssize(row)) return {};
    return reshape(broadcast_to(std::exchange(value, {}), row), {element_count(row)});
  };
  const Value row_scale = take_row(scale);
  const Value row_bias = scale ? Value{} : take_row(bias);
  const Value rows = merge_axes(x, axis, x.rank());
  Value y = reshape(norm(rows, row_scale, row_bias, layer.epsilon, layer.rms), x.shape());
  if (scale) y = y * broadcast_to(scale, x.shape());
  return bias ? y + broadcast_to(bias, x.shape()) : y;
}

Statistics statistics(const LayerNorm& layer, Value x) {
  const Axes axes = axes_from(normalise_axis(layer.axis, x.rank()), x.rank());
  Moments found;
  if (layer.rms) {
    found.variance = reduce(ReduceOp::Mean, x * x, axes);
    found.mean = broadcast_to(scalar_like(x, 0.0), found.variance.shape());
  } else {
    found = moments(x, axes);
  }
  return {found.mean, 1.0 / apply(MapOp::Sqrt, found.variance + layer.epsilon)};
}

extern const Family kNormalizationOperators = {"Normalisation", kNormalizationRows};

}  // namespace nnplay::converter

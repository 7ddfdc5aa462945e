#include "converter/import/onnx/upgrade_opset.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "converter/base/error.h"
#include "converter/import/onnx/signatures.h"
#include "converter/ir/graph/primitives.h"

namespace nnplay::converter {
namespace {

Attribute integer_attribute(int64_t value) {
  return {.kind = Attribute::kInteger, .integers = {value}};
}

Attribute real_attribute(float value) { return {.kind = Attribute::kReal, .reals = {value}}; }

Attribute text_attribute(std::string text) {
  return {.kind = Attribute::kText, .texts = {std::move(text)}};
}

/// One node on its way to the opset `to`. The nodes that it comes to need go in front of it.
struct Upgrade {
  Node& node;
  int64_t to;
  const ValueMap<TensorType>& types;
  OnnxOp op = *node.as<OnnxOp>();
  std::vector<Value> inputs = node.inputs();

  bool crosses(int64_t opset) const { return op.opset < opset && opset <= to; }

  [[noreturn]] void fail(std::string_view reason) const {
    refuse(
        "node \"{}\" ({}, opset {}) cannot be saved at opset {}, which other nodes have: {}. Give "
        "the new nodes an earlier opset, or replace this one",
        node.origins[0], op.type, op.opset, to, reason);
  }

  /// Removes an attribute, and returns it.
  std::optional<Attribute> take(const std::string& name) {
    auto entry = op.attributes.extract(name);
    if (entry.empty()) return std::nullopt;
    if (!entry.mapped().reference.empty()) fail(name + " comes from the function's caller");
    return entry.mapped();
  }

  int64_t take_integer(const std::string& name, int64_t fallback) {
    const std::optional<Attribute> found = take(name);
    return found && !found->integers.empty() ? found->integers[0] : fallback;
  }

  double take_real(const std::string& name, double fallback) {
    const std::optional<Attribute> found = take(name);
    return found && !found->reals.empty() ? found->reals[0] : fallback;
  }

  std::string take_text(const std::string& name, const char* fallback) {
    const std::optional<Attribute> found = take(name);
    return found && !found->texts.empty() ? found->texts[0] : fallback;
  }

  Value input(size_t index) const {
    if (index >= inputs.size() || !inputs[index]) fail("an input is missing");
    return inputs[index];
  }

  void set_input(size_t index, Value value) {
    inputs.resize(std::max(inputs.size(), index + 1));
    inputs[index] = value;
  }

  const TensorType* type_of(size_t index) const {
    const auto found = types.find(input(index));
    return found == types.end() ? nullptr : &found->second;
  }

  int64_t rank_of(size_t index) const {
    if (type_of(index) == nullptr) fail("the rank of an input is unknown");
    return std::ssize(type_of(index)->shape);
  }

  Value add(const std::string& type, const std::vector<Value>& operands,
            const Attributes& attributes = {}) const {
    const OnnxOp added{.type = type,
                       .opset = to,
                       .attributes = attributes,
                       .input_count = static_cast<int>(operands.size())};
    return node.graph().add_node(added, operands, {{}}).output();
  }

  Value add(const Tensor& tensor) const {
    return node.graph().add_node(Constant{tensor}, {}, {{}}).output();
  }

  Value integers(const std::vector<int64_t>& values) const {
    return add(Tensor::of_integers(values));
  }

  Value real(double value) const { return add(Tensor::of_reals({value}).reshaped({})); }

  Value cast_like_first(Value value) const {
    if (const TensorType* type = type_of(0)) {
      return add("Cast", {value}, {{"to", integer_attribute(static_cast<int64_t>(type->element))}});
    }
    if (find_signature("CastLike", to) == nullptr) fail("the type of its input is unknown");
    return add("CastLike", {value, input(0)});
  }

  Value real_like_first(double value) const {
    const bool is_float32 = type_of(0) != nullptr && type_of(0)->element == ElementType::F32;
    return is_float32 ? real(value) : cast_like_first(real(value));
  }

  void move_to_input(const std::string& name, size_t index) {
    const std::optional<Attribute> found = take(name);
    if (found && !found->integers.empty()) set_input(index, integers(found->integers));
  }
};

// ---- Attributes that became inputs ----

void upgrade_axes(Upgrade& r) { r.move_to_input("axes", 1); }
void upgrade_sizes(Upgrade& r) { r.move_to_input("split", 1); }
void upgrade_top_k(Upgrade& r) { r.move_to_input("k", 1); }

void upgrade_shape(Upgrade& r) {
  r.set_input(1, r.integers(r.take("shape").value_or(Attribute{}).integers));
}

void upgrade_slice(Upgrade& r) {
  r.move_to_input("starts", 1);
  r.move_to_input("ends", 2);
  r.move_to_input("axes", 3);
}

void upgrade_clip(Upgrade& r) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  r.set_input(1, r.real_like_first(r.take_real("min", -kLargest)));
  r.set_input(2, r.real_like_first(r.take_real("max", kLargest)));
}

void upgrade_pad(Upgrade& r) {
  r.move_to_input("pads", 1);
  if (const double value = r.take_real("value", 0); value != 0) {
    r.set_input(2, r.real_like_first(value));
  }
}

void upgrade_dft(Upgrade& r) {
  r.set_input(2, r.add(Tensor::of_integers({r.take_integer("axis", 1)}).reshaped({})));
}

void upgrade_scales(Upgrade& r) {
  const std::optional<Attribute> scales = r.take("scales");
  if (!scales) r.fail("it has no scales");
  r.set_input(1, r.add(Tensor::of_reals(scales->reals)));
}

// ---- Defaults and meanings that changed ----

void upgrade_paddings(Upgrade& r) {
  if (const std::optional<Attribute> pads = r.take("paddings")) r.op.attributes["pads"] = *pads;
}

void upgrade_power(Upgrade& r) {
  const double p = r.take_real("p", 2);
  if (p != std::floor(p) || std::abs(p) > INT32_MAX) r.fail("p has become an integer");
  r.op.attributes["p"] = integer_attribute(static_cast<int64_t>(p));
}

void upgrade_concat(Upgrade& r) { r.op.attributes.emplace("axis", integer_attribute(1)); }

void upgrade_type_name(Upgrade& r) {
  r.op.attributes["to"] = integer_attribute(onnx_type_named(r.take_text("to", "")));
}

void upgrade_selu(Upgrade& r) {
  r.op.attributes.emplace("alpha", real_attribute(1.6732F));
  r.op.attributes.emplace("gamma", real_attribute(1.0507F));
}

void upgrade_open_clip(Upgrade& r) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  r.op.attributes.emplace("min", real_attribute(-kInfinity));
  r.op.attributes.emplace("max", real_attribute(kInfinity));
}

void upgrade_hamming(Upgrade& r) {
  r.op.attributes["alpha"] = real_attribute(25.0F / 46);
  r.op.attributes["beta"] = real_attribute(21.0F / 46);
}

void upgrade_real_sizes(Upgrade& r) {
  if (r.inputs.size() > 1) r.fail("its sizes have become integers");
}

void upgrade_withdrawn(Upgrade& r) { r.fail("this form has been withdrawn"); }

void upgrade_channel_flag(Upgrade& r) {
  if (r.take_integer("normalize_variance", 1) == 0) upgrade_withdrawn(r);
  if (r.take_integer("across_channels", 0) == 0) return;
  r.op.attributes["axes"] = {.kind = Attribute::kIntegers, .integers = {0, 1, 2, 3}};
}

/// Lines the second input up with the first from `axis` on, under NumPy's broadcasting.
void align_second_input(Upgrade& r, int64_t axis) {
  std::vector<int64_t> shape(r.rank_of(1), 0);
  const int64_t trailing = r.rank_of(0) - (axis < 0 ? axis + r.rank_of(0) : axis);
  if (trailing <= std::ssize(shape)) return;
  shape.resize(trailing, 1);
  r.set_input(1, r.add("Reshape", {r.input(1), r.integers(shape)}));
}

void upgrade_broadcast(Upgrade& r) {
  if (r.op.attributes.contains("axis")) align_second_input(r, r.take_integer("axis", 0));
}

void upgrade_slope(Upgrade& r) {
  if (r.rank_of(1) == 1) align_second_input(r, 1);
}

void upgrade_spatial(Upgrade& r) {
  if (r.take_integer("spatial", 1) == 0) r.fail("spatial=0 has been withdrawn");
}

void upgrade_training(Upgrade& r) {
  for (int i = 1; i < r.node.output_count(); ++i) {
    if (!r.node.output_name(i).empty()) r.fail("it has the outputs of training");
  }
}

void upgrade_mask(Upgrade& r) {
  if (r.node.output_count() > 1 && !r.node.output(1).uses().empty()) {
    r.fail("its mask has become boolean");
  }
}

void upgrade_scan(Upgrade& r) { r.fail("its batch axis has been withdrawn"); }

void upgrade_even_split(Upgrade& r) {
  if (r.inputs.size() > 1 && r.inputs[1]) return;
  r.op.attributes["num_outputs"] = integer_attribute(r.node.output_count());
}

/// It used to take all the axes from `axis` on as one.
void upgrade_softmax(Upgrade& r) {
  const int64_t axis = r.take_integer("axis", 1);
  if (axis == -1 || (r.type_of(0) != nullptr && axis == r.rank_of(0) - 1)) return;
  const Value rows = r.add("Flatten", {r.input(0)}, {{"axis", integer_attribute(axis)}});
  r.inputs = {r.add(r.op.type, {rows}), r.add("Shape", {r.input(0)})};
  r.op.type = "Reshape";
  r.op.attributes["allowzero"] = integer_attribute(1);
}

/// A negative index used to select nothing, as `depth` still does.
void upgrade_one_hot(Upgrade& r) {
  const Value is_negative = r.add("Less", {r.input(0), r.real_like_first(0)});
  const Value depth = r.cast_like_first(r.add("Reshape", {r.input(1), r.integers({})}));
  r.set_input(0, r.add("Where", {is_negative, depth, r.input(0)}));
}

void upgrade_scatter(Upgrade& r) { r.op.type = "ScatterElements"; }

void upgrade_roi_align(Upgrade& r) {
  r.op.attributes["coordinate_transformation_mode"] = text_attribute("output_half_pixel");
}

/// "bilinear" and "bicubic" have lost their prefix.
void upgrade_mode(Upgrade& r) {
  if (!r.op.attributes.contains("mode")) return;
  const std::string mode = r.take_text("mode", "");
  r.op.attributes["mode"] = text_attribute(mode.starts_with("bi") ? mode.substr(2) : mode);
}

void upgrade_upsample(Upgrade& r) {
  upgrade_mode(r);
  r.op.type = "Resize";
}

bool only_enlarges(const Upgrade& r) {
  std::optional<Tensor> scales;
  if (const auto* constant = r.input(1).made_by<Constant>()) scales = constant->tensor;
  const auto* op = r.input(1).made_by<OnnxOp>();
  if (op != nullptr && op->type == "Constant" && op->attributes.contains("value")) {
    scales = op->attributes.at("value").tensor;
  }
  return r.node.as<OnnxOp>()->type == "Upsample" ||
         (scales && scales->type() == ElementType::F32 &&
          std::ranges::all_of(scales->reals(), [](double scale) { return scale >= 1; }));
}

/// The first Resize rounded down along the axes that it enlarged, and up along the others.
void upgrade_first_resize(Upgrade& r) {
  const std::string mode = r.take_text("mode", "nearest");
  const Value region = r.to < 13 ? r.add(Tensor::of_reals({})) : Value{};
  Value x = r.input(0);
  Value scales = r.input(1);
  r.op.attributes = {{"mode", text_attribute(mode)},
                     {"coordinate_transformation_mode", text_attribute("asymmetric")},
                     {"nearest_mode", text_attribute("ceil")}};
  if (mode == "nearest" && !only_enlarges(r)) {
    x = r.add("Resize", {x, region, r.add("Min", {scales, r.real(1)})}, r.op.attributes);
    scales = r.add("Max", {scales, r.real(1)});
  }
  r.op.attributes["nearest_mode"] = text_attribute("floor");
  r.inputs = {x, region, scales};
}

void upgrade_resize(Upgrade& r) {
  if (r.inputs.size() > 3 && r.inputs[3]) r.inputs[2] = {};
  const auto mode = r.op.attributes.find("coordinate_transformation_mode");
  if (mode != r.op.attributes.end() &&
      std::ranges::count(mode->second.texts, "tf_half_pixel_for_nn") > 0) {
    r.fail("tf_half_pixel_for_nn has been withdrawn");
  }
}

/// The scale and the bias were given for each group, and now are for each channel.
void upgrade_group_norm(Upgrade& r) {
  const Value channels = r.add("Gather", {r.add("Shape", {r.input(0)}), r.integers({1})});
  for (const size_t index : {1, 2}) {
    const Value repeats = r.add("Div", {channels, r.add("Shape", {r.input(index)})});
    const Value column = r.add("Unsqueeze", {r.input(index), r.integers({1})});
    r.set_input(index, r.add("Reshape", {r.add("Expand", {column, repeats}), r.integers({-1})}));
  }
}

struct OpsetChange {
  int64_t opset;
  /// Each between spaces.
  std::string_view operators;
  void (*upgrade_opset)(Upgrade&);
};

/// In order, since a node may go through several. Any other change only allows more.
constexpr OpsetChange kOpsetChanges[] = {
    {2, " GlobalLpPool LpPool ", upgrade_power},
    {2, " Pad ", upgrade_paddings},
    {2, " Split ", upgrade_real_sizes},
    {4, " Concat ", upgrade_concat},
    {5, " Reshape ", upgrade_shape},
    {6, " Cast ", upgrade_type_name},
    {6, " Clip ", upgrade_open_clip},
    {6, " Selu ", upgrade_selu},
    {6, " Tile ", upgrade_withdrawn},
    {7, " Add Sub Mul Div Pow And Or Xor Equal Greater Less ", upgrade_broadcast},
    {7, " PRelu ", upgrade_slope},
    {9, " BatchNormalization ", upgrade_spatial},
    {9, " MeanVarianceNormalization ", upgrade_channel_flag},
    {9, " Scan ", upgrade_scan},
    {9, " Upsample ", upgrade_scales},
    {10, " Affine Crop DynamicSlice ImageScaler ", upgrade_withdrawn},
    {10, " ParametricSoftplus Scale ScaledTanh ", upgrade_withdrawn},
    {10, " Dropout ", upgrade_mask},
    {10, " Slice ", upgrade_slice},
    {10, " TopK ", upgrade_top_k},
    {10, " Upsample ", upgrade_upsample},
    {11, " Clip ", upgrade_clip},
    {11, " OneHot ", upgrade_one_hot},
    {11, " Pad ", upgrade_pad},
    {11, " Resize ", upgrade_first_resize},
    {11, " Scatter ", upgrade_scatter},
    {13, " ReduceSum Squeeze Unsqueeze ", upgrade_axes},
    {13, " Resize ", upgrade_resize},
    {13, " Softmax LogSoftmax Hardmax ", upgrade_softmax},
    {13, " Split ", upgrade_sizes},
    {14, " BatchNormalization ", upgrade_training},
    {16, " RoiAlign ", upgrade_roi_align},
    {18, " ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ", upgrade_axes},
    {18, " ReduceMin ReduceProd ReduceSumSquare ", upgrade_axes},
    {18, " Split ", upgrade_even_split},
    {20, " DFT ", upgrade_dft},
    {20, " GridSample ", upgrade_mode},
    {21, " GroupNormalization ", upgrade_group_norm},
    {29, " HammingWindow ", upgrade_hamming},
};

void upgrade_node(Node& node, int64_t opset, const ValueMap<TensorType>& types) {
  Upgrade r{node, opset, types};
  node.graph().cursor = {&node, {}};
  for (const OpsetChange& change : kOpsetChanges) {
    if (r.crosses(change.opset) &&
        change.operators.find(fmt::format(" {} ", r.op.type)) != std::string::npos) {
      change.upgrade_opset(r);
    }
  }
  // What is left of withdrawn attributes has no effect on inference.
  if (const Signature* signature = find_signature(r.op.type, opset)) {
    std::erase_if(r.op.attributes,
                  [&](const auto& entry) { return !signature->kind_of(entry.first); });
  }
  r.op.input_count += static_cast<int>(std::ssize(r.inputs) - std::ssize(node.inputs()));
  r.op.opset = opset;
  node.graph().redefine(node, r.op, r.inputs);
}

void upgrade_in_place(Graph& graph, int64_t opset, const ValueMap<TensorType>& types) {
  for (Node* node : graph.nodes()) {
    for (const auto& subgraph : node->subgraphs) upgrade_in_place(*subgraph, opset, types);
    const auto* op = node->as<OnnxOp>();
    if (op != nullptr && op->domain.empty() && op->opset < opset) upgrade_node(*node, opset, types);
  }
}

}  // namespace

std::shared_ptr<Graph> upgrade_opset(const Graph& graph, int64_t opset,
                                     const ValueMap<TensorType>& types) {
  const GraphCopy copy = copy_graph(graph);
  ValueMap<TensorType> copied_types;
  for (const auto& [value, type] : types) copied_types[copy.values.at(value)] = type;
  upgrade_in_place(*copy.graph, opset, copied_types);
  return copy.graph;
}

}  // namespace nnplay::converter

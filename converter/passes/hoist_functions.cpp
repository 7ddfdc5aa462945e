// Moves an element-wise function up across views, to the layer or function that can take it on.
//
//   f(view(layer(x)), y)   =>   view(f(layer(x), y as the layer's result sees it))
//
// The views are reshapes, transposes, and slices that only trim. They and the layer have no other
// consumer, and f is on float32 and does not make its operand larger. Each other operand must be
// able to follow without being copied at run time.
#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {
namespace {

/// Depth to space and a crop of each of three axes.
constexpr size_t kMostViews = 6;
/// f is then applied to what the slices drop too, so they must keep this share.
constexpr double kLeastKept = 0.75;
/// A constant may be repeated up to this many elements to follow a reshape: any layer's channels.
constexpr int64_t kLargestRepeated = 8192;

Value before_transpose(Value operand, const Transpose& transposition) {
  Axes inverse(operand.rank());
  for (int axis = 0; axis < operand.rank(); ++axis) inverse[transposition.permutation[axis]] = axis;
  return transpose(operand, inverse);
}

/// Whether a tensor that lies as it usually does has a view in the other shape.
bool reshapes_freely(Value operand, const Shape& shape) {
  const auto proper = [](Shape extents) {
    std::erase(extents, Dim(1));
    return extents;
  };
  const Shape from = proper(operand.shape());
  const Shape to = proper(shape);
  return from == to || (operand.made_by<Reshape>() && operand.node->input(0).shape() == shape) ||
         (!from.empty() && !to.empty() && from.back() == to.back() && !lies_channels_last(operand));
}

/// A reshape turns runs of axes into runs with as many elements. The operand must span each run
/// whole or not at all.
Value before_reshape(Value operand, const Shape& from, const Shape& to) {
  if (element_count(to) == 0 || element_count(from) != element_count(to)) return {};
  Shape spanned;
  Shape result;
  for (size_t end = 1; end <= to.size(); ++end) {
    const Dim count = element_count(part_of(to, 0, end));
    size_t from_end = from.size();
    while (from_end > result.size() && element_count(part_of(from, 0, from_end)) != count)
      --from_end;
    if (element_count(part_of(from, 0, from_end)) != count) continue;
    const Shape own = part_of(operand.shape(), spanned.size(), end);
    const bool varies = element_count(own) != 1;
    spanned = joined(spanned, varies ? part_of(to, spanned.size(), end) : own);
    result = joined(result, varies ? part_of(from, result.size(), from_end)
                                   : Shape(from_end - result.size(), 1));
  }
  result.resize(from.size(), 1);
  const bool follows = spanned == operand.shape()
                           ? is_constant(operand) || reshapes_freely(operand, result)
                           : is_constant(operand) && is_static(spanned) &&
                                 element_count(spanned).value() <= kLargestRepeated;
  return follows ? reshape(broadcast_to(operand, spanned), result) : Value{};
}

/// What meets the view's input as `operand` meets its output. Both have their partner's rank.
Value before_view(Value operand, const Node& view) {
  if (const auto* transposition = view.as<Transpose>())
    return before_transpose(operand, *transposition);
  if (const auto* trim = view.as<Slice>())
    return operand.extent(trim->axis) == 1 ? operand : Value{};
  return before_reshape(operand, view.input(0).shape(), view.output().shape());
}

Value before_views(Value operand, const std::vector<const Node*>& views) {
  if (element_count(operand.shape()) == 1) return reshape(operand, {});
  const Shape& whole = views.front()->output().shape();
  operand = reshape(operand, joined(Shape(whole.size() - operand.rank(), 1), operand.shape()));
  for (int axis = 0; axis < operand.rank(); ++axis) {
    if (operand.extent(axis) != 1 && operand.extent(axis) != whole[axis]) return {};
  }
  for (const Node* view : views) {
    if (operand) operand = before_view(operand, *view);
  }
  return operand;
}

Value hoist_along(const Node& node, Value viewed) {
  std::vector<const Node*> views;
  Value source = viewed;
  while (views.size() < kMostViews && has_one_use(source) &&
         (source.made_by<Reshape>() || source.made_by<Transpose>() || source.made_by<Slice>())) {
    const auto* trim = source.made_by<Slice>();
    if (trim != nullptr && trim->step != 1) return {};
    views.push_back(source.node);
    source = source.node->input(0);
  }
  const auto size = [](Value x) { return static_cast<double>(element_count(x.shape()).typical()); };
  const bool takes_on =
      Layer::making(source) || source.made_by<Elementwise>() || source.made_by<Norm>();
  if (views.empty() || !takes_on || !has_one_use(source) ||
      size(viewed) < kLeastKept * size(source)) {
    return {};
  }

  std::vector<Value> operands = node.inputs();
  for (Value& operand : operands) {
    operand = operand == viewed ? source : before_views(operand, views);
    if (!operand) return {};
  }
  Value y = add_primitive(node.op(), operands, source.type());
  for (auto view = views.rbegin(); view != views.rend(); ++view) {
    y = add_primitive((*view)->op(), {y}, (*view)->output().type());
  }
  return y;
}

Value hoist(Node& node) {
  // Quantize stays beside its Cast, and hoist_quantize moves the two.
  if (!node.as<Elementwise>() || node.output().element() != ElementType::F32 ||
      made_by(node.output(), MapOp::Quantize)) {
    return {};
  }
  for (const Value input : node.inputs()) {
    if (input.type() != node.output().type()) continue;
    if (const Value y = hoist_along(node, input)) return y;
  }
  return {};
}

}  // namespace

int64_t hoist_functions(Graph& graph) { return rewrite(graph, hoist); }

}  // namespace nnplay::converter

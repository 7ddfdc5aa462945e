// Finds attention where exporters have spelled it out in float32.
//
//   softmax(masked(q k')) v   =>   Attention(q, k, v)
//
// q, k and the product may be scaled by numbers of ordinary sizes, which cannot be all that keeps
// the product in range. The scores may then have masks added, and be replaced by a number where a
// condition says so. The softmax runs along the keys, and its NaNs may be replaced by zero.
// Reshapes on the way may regroup the heads, but not the queries or keys.
//
// Both products are native, and nothing else may need the scores or the weights. Constant keys or
// values are left to the ordinary product, which packs them at conversion. The pass runs before
// layers take biases and residuals.
#include <cmath>

#include "converter/ir/graph/sequence_primitives.h"
#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {
namespace {

/// The most nodes that are looked through, which keeps the pass linear on long chains.
constexpr int kMostDepth = 8;

/// The bound on the scale and on its reciprocal. Models have the root of a head's size, or a
/// temperature.
constexpr float kLargestScale = 0x1p12F;

bool is_ordinary_scale(double scale) {
  return std::abs(scale) >= 1 / kLargestScale && std::abs(scale) <= kLargestScale;
}

/// An attention up to some stage between its two products.
struct Scores {
  Attention op;
  Value q, k, mask, keep;
};

bool is_plain_product(const Node& node) {
  const auto* product = at_full_precision<MatMul>(node);
  return product != nullptr && is_native(node) && product->activation.op == MapOp::Identity &&
         !node.input(kBias) && !node.input(kResidual) &&
         node.output().element() == ElementType::F32;
}

/// If `value` is another times an ordinary number, returns that one and multiplies `scale`.
Value without_factor(Value value, float& scale) {
  const auto* function = value.made_by<Elementwise>();
  if (function == nullptr) return {};
  for (int side = 0; side < (function->op == MapOp::Mul ? 2 : 1); ++side) {
    const Value x = value.node->input(side);
    double factor = function->op == MapOp::Affine && function->beta == 0 ? function->alpha : 0;
    if (function->op == MapOp::Mul || function->op == MapOp::Div) {
      factor = number_beside(value.node->input(1 - side), x).value_or(0);
    }
    if (factor == 0) continue;
    const auto product =
        static_cast<float>(function->op == MapOp::Div ? scale / factor : scale * factor);
    if (!is_ordinary_scale(factor) || !is_ordinary_scale(product)) continue;
    scale = product;
    return x;
  }
  return {};
}

/// The queries or keys without the factors that only they have, which go into `scale`.
Value unscaled(Value x, float& scale, int depth = 0) {
  if (!has_one_use(x) || depth == kMostDepth) return x;
  if (const Value inner = without_factor(x, scale)) return unscaled(inner, scale, depth + 1);
  if (!x.made_by<Reshape>() && !x.made_by<Transpose>()) return x;
  const Value inner = unscaled(x.node->input(0), scale, depth + 1);
  return inner == x.node->input(0) ? x : add_primitive(x.node->op(), {inner}, x.type());
}

Shape batch_of(const Shape& shape) { return part_of(shape, 0, shape.size() - 2); }

/// What `value` reshapes, if that leaves its last two axes alone.
Value before_regrouping(Value value) {
  if (!value.made_by<Reshape>()) return {};
  const Value x = value.node->input(0);
  const bool same = x.rank() >= 2 && value.rank() >= 2 && x.extent(-1) == value.extent(-1) &&
                    x.extent(-2) == value.extent(-2);
  return same ? x : Value{};
}

/// The keys, from their transpose. Some exporters merge the heads into the batch to transpose them,
/// which would take a copy.
Value keys_of(Value transposed) {
  const Value merged = before_regrouping(transposed);
  const Value inner = merged ? before_regrouping(swap_axes(merged, -1, -2)) : Value{};
  const bool undone = inner && batch_of(inner.shape()) == batch_of(transposed.shape());
  return undone ? inner : swap_axes(transposed, -1, -2);
}

/// A broadcast that the spelled-out graph has already checked.
Value stretched(Value x, const Shape& shape) {
  return x.shape() == shape ? x : add_primitive(Broadcast{}, {x}, {x.element(), shape});
}

/// A mask can make the scores larger than the product, along any axis whose extent may be 1.
void stretch(Scores& scores, Value like) {
  const Shape batch = batch_of(like.shape());
  scores.q = stretched(scores.q, joined(batch, {like.extent(-2), scores.q.extent(-1)}));
  scores.k = stretched(scores.k, joined(batch, {like.extent(-1), scores.k.extent(-1)}));
}

void regroup(Scores& scores, Value from, Value to) {
  stretch(scores, from);
  for (Value* x : {&scores.q, &scores.k, &scores.mask, &scores.keep}) {
    if (!*x) continue;
    const Shape padded = joined({1, 1}, x->shape());
    const Shape matrix = part_of(padded, padded.size() - 2, padded.size());
    *x = reshape(stretched(*x, joined(batch_of(from.shape()), matrix)),
                 joined(batch_of(to.shape()), matrix));
  }
}

bool is_zero(Value mask) {
  if (!mask.made_by<Constant>()) return uniform_value(mask) == 0;
  const Tensor& tensor = mask.made_by<Constant>()->tensor;
  for (int64_t i = 0; i < tensor.count(); ++i) {
    if (tensor.at<float>(i) != 0) return false;
  }
  return true;
}

std::optional<Scores> match_scores(Value value, int depth);

std::optional<Scores> match_added(const Node& sum, int depth) {
  const bool subtracts = made_by(sum.output(), MapOp::Sub) != nullptr;
  for (int side = 0; side < (subtracts ? 1 : 2); ++side) {
    std::optional<Scores> scores = match_scores(sum.input(side), depth);
    if (!scores) continue;
    if (is_zero(sum.input(1 - side))) return scores;
    const Value mask = subtracts ? -sum.input(1) : sum.input(1 - side);
    scores->mask = scores->mask ? scores->mask + mask : mask;
    return scores;
  }
  return std::nullopt;
}

std::optional<Scores> match_selected(const Node& choice, int depth) {
  for (const int side : {1, 2}) {
    const std::optional<double> fill = uniform_value(choice.input(3 - side));
    std::optional<Scores> scores = fill ? match_scores(choice.input(side), depth) : std::nullopt;
    if (!scores || scores->keep) continue;
    scores->keep = side == 1 ? choice.input(0) : negation(choice.input(0));
    scores->op.fill = static_cast<float>(*fill);
    if (const Value mask = scores->mask) {
      scores->mask = select(scores->keep, mask, scalar_like(mask, 0.0));
    }
    return scores;
  }
  return std::nullopt;
}

std::optional<Scores> match_scores(Value value, int depth) {
  if (!has_one_use(value) || ++depth > kMostDepth) return std::nullopt;
  const Node& node = *value.node;
  if (is_plain_product(node)) {
    if (is_constant(node.input(kWeights))) return std::nullopt;
    Scores scores;
    scores.q = unscaled(node.input(kX), scores.op.scale);
    scores.k = keys_of(unscaled(node.input(kWeights), scores.op.scale));
    return scores;
  }
  if (made_by(value, MapOp::Add) || made_by(value, MapOp::Sub)) return match_added(node, depth);
  if (made_by(value, MapOp::Select)) return match_selected(node, depth);

  float factor = 1;
  if (const Value inner = without_factor(value, factor)) {
    std::optional<Scores> scores = match_scores(inner, depth);
    if (!scores || scores->mask || scores->keep) return std::nullopt;
    scores->op.scale *= factor;
    return is_ordinary_scale(scores->op.scale) ? scores : std::nullopt;
  }
  const Value inner = before_regrouping(value);
  std::optional<Scores> scores = inner ? match_scores(inner, depth) : std::nullopt;
  if (scores) regroup(*scores, inner, value);
  return scores;
}

/// x, if `value` is `x != x ? 0 : x` and nothing else needs x.
Value before_nan_guard(Value value) {
  const Node* choice = made_by(value, MapOp::Select);
  const Node* test = choice != nullptr ? made_by(choice->input(0), MapOp::NotEqual) : nullptr;
  if (test == nullptr) return {};
  const Value x = choice->input(2);
  const bool guards = test->input(0) == x && test->input(1) == x && has_one_use(test->output()) &&
                      x.uses().size() == 3 && uniform_value(choice->input(1)) == 0 &&
                      x.shape() == value.shape();
  return guards ? x : Value{};
}

std::optional<Scores> match_weights(Value value) {
  if (!has_one_use(value)) return std::nullopt;
  if (const Value inner = before_regrouping(value)) {
    std::optional<Scores> scores = match_weights(inner);
    if (scores) regroup(*scores, inner, value);
    return scores;
  }
  const Value guarded = before_nan_guard(value);
  const Value weights = guarded ? guarded : value;
  const auto* softmax = weights.made_by<Softmax>();
  if (softmax == nullptr || softmax->logarithm) return std::nullopt;
  std::optional<Scores> scores = match_scores(weights.node->input(0), 0);
  if (scores && guarded) scores->op.guard = RowGuard::All;
  return scores;
}

Value as_attention(Node& node) {
  if (!is_plain_product(node) || is_constant(node.input(kWeights))) return {};
  std::optional<Scores> scores = match_weights(node.input(kX));
  if (!scores) return {};
  stretch(*scores, node.input(kX));
  return add_primitive(scores->op,
                       {scores->q, scores->k, node.input(kWeights), scores->mask, scores->keep},
                       node.output().type());
}

}  // namespace

int64_t recognise_attention(Graph& graph) { return rewrite(graph, as_attention); }

}  // namespace nnplay::converter

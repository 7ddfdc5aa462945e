// Recognises a LayerNorm or RMSNorm that an exporter has spelled out. With c = x - mean(x):
//
//   x / sqrt(mean(x^2) + e)                      =>   Norm, rms
//   c / sqrt(mean(c^2) + e)                      =>   Norm
//   c / sqrt(mean(x^2) - mean(x)^2 + e)          =>   Norm, with or without a clamp at zero
//
// A mean may be a scaled sum, and the quotient may be grouped in any way with other factors. x is
// float32. All the means are over the same axes, which must be the innermost in memory: the last
// ones, or the channels of a convolution's result. A Norm multiplies by a reciprocal, so the model
// must not be able to tell the quotient's last bit.
#include <cmath>
#include <utility>

#include "converter/passes/rewriting/sensitivity.h"
#include "converter/passes/rewriting/statistics.h"

namespace nnplay::converter {
namespace {

/// No spelling nests its factors deeper than this.
constexpr int kDeepestNorm = 4;
/// 1 / n, rounded to float32.
constexpr double kNormTolerance = 1e-6;

const std::vector<int>& axes_of(const Node& reduction) { return reduction.as<Reduce>()->axes; }

/// The function `op` that `value` is but for reshapes, if none of its operands is broadcast.
const Node* pairing(Value value, MapOp op) {
  const Node* node = made_by(unreshaped(value), op);
  return node != nullptr && node->input(0).shape() == node->input(1).shape() ? node : nullptr;
}

/// The other operand and the number, if `value` is `op` of a tensor and a number.
std::optional<std::pair<Value, double>> split_number(Value value, MapOp op) {
  const Node* node = made_by(unreshaped(value), op);
  for (int side = 0; node != nullptr && side < (op == MapOp::Div ? 1 : 2); ++side) {
    const Value x = node->input(side);
    if (const auto number = number_beside(node->input(1 - side), x)) return {{x, *number}};
  }
  return std::nullopt;
}

/// The Reduce behind `value`, if that is a mean.
const Node* mean_in(Value value) {
  if (const Node* mean = reduced_by(value, ReduceOp::Mean)) return mean;
  const auto times = split_number(value, MapOp::Mul);
  const auto scaled = times ? times : split_number(value, MapOp::Div);
  const Node* sum = scaled ? reduced_by(scaled->first, ReduceOp::Sum) : nullptr;
  if (sum == nullptr) return nullptr;
  Dim count = 1;
  for (const int axis : axes_of(*sum)) count *= sum->input(0).extent(axis);
  const double factor = times ? scaled->second : 1 / scaled->second;
  return count.is_constant() &&
                 std::abs(factor * static_cast<double>(count.value()) - 1) <= kNormTolerance
             ? sum
             : nullptr;
}

bool is_mean_of(Value value, Value x, const Node& like) {
  const Node* mean = mean_in(value);
  return mean != nullptr && mean->input(0) == x && axes_of(*mean) == axes_of(like);
}

Value root_of_square(const Node* product) {
  return product != nullptr && product->input(0) == product->input(1) ? product->input(0) : Value{};
}

/// x, if `value` is x - mean(x) over the same axes as `like`.
Value uncentred(Value value, const Node& like) {
  const Node* difference = made_by(value, MapOp::Sub);
  return difference != nullptr &&
                 is_mean_of(unbroadcast(difference->input(1)), difference->input(0), like) &&
                 lines_up(difference->input(1), like)
             ? difference->input(0)
             : Value{};
}

/// sqrt(mean(x^2) + epsilon), or the same about the mean of x.
struct Deviation {
  Value x;
  const Node* reduction;
  bool about_mean;
  double epsilon;
};

std::optional<Deviation> deviation_in(Value value) {
  const Node* root = made_by(unreshaped(value), MapOp::Sqrt);
  if (root == nullptr) return std::nullopt;
  auto [variance, epsilon] =
      split_number(root->input(0), MapOp::Add).value_or(std::pair(root->input(0), 0.0));
  const Node* clamp = made_by(unreshaped(variance), MapOp::Clamp);
  if (clamp != nullptr && *clamp->as<Elementwise>() == Elementwise{MapOp::Clamp, 0, HUGE_VALF}) {
    variance = clamp->input(0);
  }
  const Node* difference = pairing(variance, MapOp::Sub);
  const Node* mean = mean_in(difference ? difference->input(0) : variance);
  const Value x = mean ? root_of_square(made_by(mean->input(0), MapOp::Mul)) : Value{};
  if (!x || !std::isfinite(epsilon) || epsilon < 0) return std::nullopt;
  if (difference != nullptr) {
    const Value centre = root_of_square(pairing(difference->input(1), MapOp::Mul));
    if (!centre || !is_mean_of(centre, x, *mean)) return std::nullopt;
  }
  return Deviation{x, mean, difference != nullptr, epsilon};
}

struct Factor {
  Value value;
  bool divides;
};

/// Takes a product apart. What is normalised has a second use in its statistics, and so stays
/// whole.
void collect_factors(Value value, bool divides, int depth, std::vector<Factor>& factors) {
  const bool opens = depth == 0 || (depth < kDeepestNorm && has_one_use(value));
  const bool quotient = made_by(value, MapOp::Div) != nullptr;
  if (opens && (quotient || made_by(value, MapOp::Mul))) {
    collect_factors(value.node->input(0), divides, depth + 1, factors);
    collect_factors(value.node->input(1), divides != quotient, depth + 1, factors);
  } else if (opens && made_by(value, MapOp::Reciprocal)) {
    collect_factors(value.node->input(0), !divides, depth + 1, factors);
  } else {
    factors.push_back({value, divides});
  }
}

/// `value` over the deviation, as a Norm, if it is one.
Value normalised(Value value, const Deviation& deviation) {
  const Value centred_from = uncentred(value, *deviation.reduction);
  if ((deviation.about_mean ? centred_from : value) != deviation.x) return {};
  const Value x = centred_from ? centred_from : value;
  const auto along_rows = [&](Value rows) {
    return norm(rows, {}, {}, static_cast<float>(deviation.epsilon), !centred_from);
  };
  const std::vector<int>& axes = axes_of(*deviation.reduction);
  if (lies_channels_last(x)) {
    return axes == std::vector{1} ? move_axis(along_rows(move_axis(x, 1, -1)), -1, 1) : Value{};
  }
  if (axes.front() + std::ssize(axes) != x.rank()) return {};
  return reshape(along_rows(merge_axes(x, axes.front(), x.rank())), x.shape());
}

Value as_norm(Node& node, const Sensitivity& sensitivity) {
  const Value y = node.output();
  if (y.element() != ElementType::F32 || (!made_by(y, MapOp::Mul) && !made_by(y, MapOp::Div)))
    return {};
  if (sensitivity.tells(y, kLastBit)) return {};
  std::vector<Factor> factors;
  collect_factors(y, false, 0, factors);
  for (const Factor& divisor : factors) {
    const auto deviation =
        divisor.divides ? deviation_in(unbroadcast(divisor.value)) : std::nullopt;
    if (!deviation || !lines_up(divisor.value, *deviation->reduction)) continue;
    for (const Factor& dividend : factors) {
      Value result = dividend.divides ? Value{} : normalised(dividend.value, *deviation);
      if (!result) continue;
      for (const Factor& other : factors) {
        if (&other == &divisor || &other == &dividend) continue;
        if (number_beside(other.value, result) == 1.0) continue;
        result = other.divides ? result / other.value : result * other.value;
      }
      return result;
    }
  }
  return {};
}

}  // namespace

int64_t recognise_norms(Graph& graph, const Sensitivity& sensitivity) {
  return rewrite(graph, [&](Node& node) { return as_norm(node, sensitivity); });
}

}  // namespace nnplay::converter

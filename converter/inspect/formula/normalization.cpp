// The steps that divide a row by a sum over it: softmax, attention and norms.
#include <algorithm>
#include <cmath>
#include <limits>

#include "converter/inspect/formula/steps.h"

namespace nnplay::converter::formula {
namespace {

/// Larger constants are taken out of a softmax, since their powers could overflow as they fold.
constexpr double kLargestExponent = 30;

/// The parts of a softmax: powers[i] = exp(scores[i]), and their sum.
struct Shares {
  Expressions scores;
  Expressions powers;
  Expression total = 0;
};

Shares share_out(Algebra& algebra, const Expressions& scores) {
  double highest = -std::numeric_limits<double>::infinity();
  for (const Expression score : scores) highest = std::max(highest, algebra[score].constant);
  const bool shifts = std::isfinite(highest) && std::abs(highest) > kLargestExponent;

  Shares shares{.scores = scores};
  algebra.begin_layer('e');
  for (Expression& score : shares.scores) {
    if (shifts) score = algebra.affine(score, 1, -highest);
    shares.powers.push_back(algebra.call("exp", {score}));
  }
  algebra.begin_layer('s');
  shares.total = algebra.sum(shares.powers);
  return shares;
}

}  // namespace

void play(const Stage& stage, const schema::Softmax& operation) {
  Algebra& algebra = stage.algebra;
  stage.map_rows([&](Expressions x) {
    const auto [scores, powers, total] = share_out(algebra, x);
    const Expression log = algebra.call("log", {total});
    algebra.begin_layer();
    for (size_t i = 0; i < x.size(); ++i) {
      x[i] = operation.logarithm() ? algebra.subtract(scores[i], log)
                                   : algebra.divide(powers[i], total);
    }
    return x;
  });
}

void play(const Stage& stage, const schema::Attention& operation) {
  Algebra& algebra = stage.algebra;
  const Values q = stage.read_layer(operands::attention::kQueries);
  const Values k = stage.read_layer(operands::attention::kKeys);
  const Values v = stage.read_layer(operands::attention::kValues);
  const Values mask = stage.read(operands::attention::kMask);
  const Values keep = stage.read(operands::attention::kKeep);
  const int64_t queries = stage.target().shape.at(q.shape.size() - 2);
  const int64_t keys = k.shape.at(k.shape.size() - 2);
  const int64_t width = v.shape.back();

  const auto key_row = [&](int64_t query, int64_t key) { return query / queries * keys + key; };
  const auto score = [&](int64_t query, int64_t key) {
    Expression x =
        algebra.affine(algebra.dot(q.row(query), k.row(key_row(query, key))), operation.scale());
    if (!keep.elements.empty()) {
      x = algebra.select(keep.elements.at(query * keys + key), x, algebra.number(operation.fill()));
    }
    return mask.elements.empty() ? x : algebra.add(x, mask.elements.at(query * keys + key));
  };

  Expressions y;
  for (int64_t query = 0; query * width < count_of(stage.target().shape); ++query) {
    const int64_t seen = operation.causal() ? stage.argument(operands::attention::kFirstPosition) +
                                                  query % queries + 1
                                            : keys;
    Expressions scores(std::clamp<int64_t>(seen, 0, keys));
    for (int64_t key = 0; key < std::ssize(scores); ++key) scores[key] = score(query, key);
    const auto [shifted, powers, total] = share_out(algebra, scores);
    algebra.begin_layer();
    for (int64_t column = 0; column < width; ++column) {
      Expressions values(powers.size());
      for (int64_t key = 0; key < std::ssize(values); ++key) {
        values[key] = v.elements.at(key_row(query, key) * width + column);
      }
      const Expression mean = algebra.divide(algebra.dot(powers, values), total);
      const bool guarded = operation.guard() != schema::RowGuard::None || keys == 0;
      y.push_back(guarded ? algebra.select(total, mean, algebra.number(0)) : mean);
    }
  }
  stage.write(y);
}

void play(const Stage& stage, const schema::Norm& operation) {
  Algebra& algebra = stage.algebra;
  const Expressions scale = stage.read(operands::norm::kScale).elements;
  const Expressions bias = stage.read(operands::norm::kBias).elements;
  stage.map_rows([&](Expressions x) {
    const double share = 1 / static_cast<double>(x.size());
    if (!operation.rms()) {
      algebra.begin_layer('m');
      const Expression mean = algebra.named(algebra.sum(x, share));
      algebra.begin_layer('d');
      for (Expression& element : x) element = algebra.subtract(element, mean);
    }
    algebra.begin_layer('s');
    const Expression deviation =
        algebra.call("sqrt", {algebra.affine(algebra.dot(x, x), share, operation.epsilon())});
    algebra.begin_layer();
    for (size_t i = 0; i < x.size(); ++i) {
      x[i] = algebra.divide(x[i], deviation);
      if (!scale.empty()) x[i] = algebra.multiply(x[i], scale.at(i));
      if (!bias.empty()) x[i] = algebra.add(x[i], bias.at(i));
    }
    return x;
  });
}

}  // namespace nnplay::converter::formula

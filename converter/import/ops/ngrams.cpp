// Counting n-grams of integer tokens.
#include <algorithm>

#include "converter/import/expansion/call.h"

namespace nnplay::converter {
namespace {

/// How often each row of `grams` [count, n] occurs in each row of `x`, at any of `skips` spacings.
Value occurrences(Value x, Value grams, int64_t skips) {
  const Dim& n = grams.extent(1);
  Value counts =
      broadcast_to(cast(scalar_like(x, 0.0), ElementType::F32), {x.extent(0), grams.extent(0)});
  for (int64_t spacing = 1; spacing <= (n == 1 ? 1 : skips + 1); ++spacing) {
    const Dim starts = max(x.extent(1) - (n - 1) * spacing, 0);
    if (starts == 0) break;
    const Value found = unsqueeze(windows(x, 1, starts, 1, n, spacing), {2});
    const Value matches =
        reduce(ReduceOp::Min, cast(equal(found, grams), ElementType::F32), {3}, false);
    counts = counts + reduce(ReduceOp::Sum, matches, {1}, false);
  }
  return counts;
}

Results tf_idf_vectorizer(const Call& call) {
  constexpr int64_t kMostSkips = 1024;
  Graph& graph = call.graph();
  const Value input = cast(call.input(0), ElementType::I64);
  const std::vector<int64_t> pool = call.integers("pool_int64s");
  const std::vector<int64_t> places = call.integers("ngram_indexes");
  std::vector<int64_t> starts = call.integers("ngram_counts");
  starts.push_back(std::ssize(pool));
  const int64_t skips = call.integer("max_skip_count");
  const int64_t shortest = call.integer("min_gram_length");
  const int64_t longest = call.integer("max_gram_length");
  if (input.rank() < 1 || input.rank() > 2 || pool.empty() || places.empty()) {
    invalid("it needs integer tokens in one or two axes, pool_int64s and ngram_indexes");
  }
  if (starts[0] < 0 || !std::ranges::is_sorted(starts)) {
    invalid("ngram_counts must be rising positions in the pool");
  }
  if (skips > kMostSkips) refuse("max_skip_count may be {} at most; lower it", kMostSkips);

  const Value x = input.rank() == 1 ? unsqueeze(input, {0}) : input;
  const Value tokens = constant(graph, Tensor::of_integers(pool));
  std::vector<Value> parts;
  for (int64_t n = 1; n < std::ssize(starts); ++n) {
    const int64_t count = (starts[n] - starts[n - 1]) / n;
    const Value grams = reshape(slice(tokens, 0, starts[n - 1], count * n), {count, n});
    const bool counted = n >= shortest && n <= longest;
    parts.push_back(occurrences(counted ? x : slice(x, 1, 0, 0), grams, skips));
  }
  const Value counts = concat(parts, 1);
  const Dim width = Dim(*std::max_element(places.begin(), places.end())) + 1;
  // From the order of the pool, in which the weights are listed too, to that of the output.
  const auto placed = [&](Value rows, ScatterOp op) {
    return scatter(broadcast_to(scalar_like(rows, 0.0), {rows.extent(0), width}),
                   unsqueeze(constant(graph, Tensor::of_integers(places)), {1}), rows,
                   along_axis(2, 1), op);
  };
  Value y = placed(counts, ScatterOp::Add);

  enum { kCounts, kPresence, kWeightedCounts };
  const int mode = call.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == kPresence) y = min(y, 1.0);
  if (const std::vector<double> weights = call.reals("weights");
      mode != kCounts && !weights.empty()) {
    y = y * placed(unsqueeze(constant(graph, Tensor::of_reals(weights)), {0}), ScatterOp::Replace);
  }
  return {input.rank() == 1 ? squeeze(y, {0}) : y};
}

constexpr Operator kNgramRows[] = {
    {"TfIdfVectorizer", tf_idf_vectorizer,
     "Integer tokens only. Time and memory grow as the tokens times the pool."},
};

}  // namespace

extern const Family kNgramOperators = {"N-grams", kNgramRows};

}  // namespace nnplay::converter

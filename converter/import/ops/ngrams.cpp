// Counting n-grams of integer tokens.
#include <algorithm>
#include <span>

#include "converter/import/expansion/call.h"

namespace nnplay::converter {
namespace {

/// Numbers the `keys` in their order, those that are equal alike, and replaces them by that. Gives
/// the number of each of x [batch, count] among them, or one past the last.
Value number_among(std::vector<int64_t>& keys, Value x) {
  std::vector<int64_t> sorted = keys;
  std::ranges::sort(sorted);
  sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
  for (int64_t& key : keys) key = std::ranges::lower_bound(sorted, key) - sorted.begin();
  return find_among(Tensor::of_integers(sorted), x);
}

/// For the `grams` of n tokens each: where in the output each window of x is counted, or `nowhere`.
/// A window is numbered a token at a time, by the beginnings of grams that it matches.
Value places_of_windows(Value x, std::span<const int64_t> grams, int64_t n, int64_t spacing,
                        std::span<const int64_t> places, int64_t nowhere) {
  const int64_t count = std::ssize(places);
  const Dim starts = max(x.extent(1) - (n - 1) * spacing, 0);
  std::vector<int64_t> beginnings;
  Value numbers;
  for (int64_t i = 0; i < n; ++i) {
    std::vector<int64_t> tokens(count);
    for (int64_t gram = 0; gram < count; ++gram) tokens[gram] = grams[gram * n + i];
    const Value found = number_among(tokens, slice(x, 1, min(x.extent(1), i * spacing), starts));
    for (int64_t gram = 0; i > 0 && gram < count; ++gram)
      tokens[gram] += beginnings[gram] * (count + 1);
    beginnings = tokens;
    numbers = i == 0 ? found : number_among(beginnings, numbers * Dim(count + 1) + found);
  }
  std::vector<int64_t> table(count + 1, nowhere);
  for (int64_t gram = 0; gram < count; ++gram) {
    if (table[beginnings[gram]] != nowhere) invalid("its pool has an n-gram twice");
    table[beginnings[gram]] = places[gram];
  }
  return take(constant(x.graph(), Tensor::of_integers(table)), numbers, 0);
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
  const auto [least, greatest] = std::ranges::minmax(places);
  if (least < 0 || greatest >= INT32_MAX) invalid("ngram_indexes must be places in the output");
  const int64_t width = greatest + 1;
  std::vector<Value> found = {slice(x, 1, 0, 0)};
  for (int64_t n = 1, first = 0; n < std::ssize(starts); ++n) {
    const int64_t count = (starts[n] - starts[n - 1]) / n;
    if (first + count > std::ssize(places))
      invalid("ngram_indexes must have a place for each n-gram");
    const bool is_counted = count > 0 && n >= shortest && n <= longest;
    for (int64_t spacing = 1; is_counted && spacing <= (n == 1 ? 1 : skips + 1); ++spacing) {
      found.push_back(places_of_windows(x, std::span(pool).subspan(starts[n - 1]), n, spacing,
                                        std::span(places).subspan(first, count), width));
    }
    first += count;
  }
  const Value at = concat(found, 1);
  const Value one = cast(scalar_like(x, 1.0), ElementType::F32);
  const auto zeros = [&](const Dim& rows, int64_t columns) {
    return broadcast_to(scalar_like(one, 0.0), {rows, columns});
  };
  const Value is_gram = not_equal(at, Dim(width));
  Value y = scatter(zeros(x.extent(0), width), unsqueeze(min(at, Dim(greatest)), {2}),
                    cast(is_gram, ElementType::F32), along_axis(2, 1), ScatterOp::Add);

  enum { kCounts, kPresence, kWeightedCounts };
  const int mode = call.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == kPresence) y = min(y, 1.0);
  if (const std::vector<double> weights = call.reals("weights");
      mode != kCounts && !weights.empty()) {
    // They are listed in the order of the pool.
    y = y * scatter(zeros(1, width), unsqueeze(constant(graph, Tensor::of_integers(places)), {1}),
                    unsqueeze(constant(graph, Tensor::of_reals(weights)), {0}), along_axis(2, 1),
                    ScatterOp::Replace);
  }
  return {input.rank() == 1 ? squeeze(y, {0}) : y};
}

constexpr Operator kNgramRows[] = {
    {"TfIdfVectorizer", tf_idf_vectorizer, "Integer tokens only."},
};

}  // namespace

extern const Family kNgramOperators = {"N-grams", kNgramRows};

}  // namespace nnplay::converter

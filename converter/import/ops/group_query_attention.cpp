// By its schema, each sequence of a batch has a length of its own, which the data gives, and its
// new keys go behind those. Under --decoder all sequences fill the cache, so they are simply
// appended, even to a cache that the model means to hold only a window.
#include "converter/import/ops/group_query_attention.h"

#include "converter/import/expansion/expansion.h"
#include "converter/import/ops/heads.h"

namespace nnplay::converter {
namespace {

enum GroupQueryInput {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastKeys,
  kTotalLength,
  kCosines,
  kSines,
  kPositions,
  kScoreBias,
  kHeadSinks,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryLengths
};

class GroupQuery {
 public:
  explicit GroupQuery(const Call& call) : call_(call), graph_(call.graph()) {}

  Results expand() {
    refuse_other_caches();
    read_heads();
    std::optional<Expansion::OwnCache>& own = call_.expansion().own_cache;
    const bool appends = own && (!own->is_real || &own->is_real.graph() == &graph_);
    if (own && !appends) refuse("--ragged cannot reach it inside a branch or a loop");
    Results results = appends ? append_to_cache(*own) : place_in_cache();

    heads_.scale = read_scale(call_, heads_.q, true);
    heads_.softcap = call_.real("softcap", 0);
    heads_.sinks = call_.nonempty_input(kHeadSinks);
    if (call_.integer("smooth_softmax", 0) == 1 && !heads_.sinks)
      heads_.sinks = reshape(scalar_like(heads_.q, 0.0), {1});
    if (heads_.sinks) with_rank(heads_.sinks, 1, "head_sink");
    if (const Value bias = call_.nonempty_input(kScoreBias)) {
      heads_.add_mask(columns_of_keys(with_rank(bias, 4, "attention_bias")));
    }
    results.insert(results.begin(), merge_heads(attend(heads_)));
    return results;
  }

 private:
  void refuse_other_caches() const {
    for (const char* name : {"k_quant_type", "v_quant_type"}) {
      if (call_.text(name, "NONE") != "NONE")
        refuse("a quantised cache is not supported; export the model with one of floats");
    }
    call_.ignore(
        {"kv_cache_bit_width", "qk_output"});  // of that cache, and of an output that is refused
  }

  void read_heads() {
    const Dim count = call_.integer("num_heads");
    const Dim groups = call_.integer("kv_num_heads");
    if (call_.optional_input(kKey)) {
      heads_ = {split_heads(call_.input(kQuery), count), split_heads(call_.input(kKey), groups),
                split_heads(call_.input(kValue), groups)};
    } else {
      const Value all = split_heads(call_.input(kQuery), count + 2 * groups);
      queries_and_keys_ = slice(all, 1, 0, count + groups);
      heads_ = {slice(all, 1, 0, count), slice(all, 1, count, groups),
                slice(all, 1, count + groups, groups)};
    }
    const float epsilon = call_.real("qk_norm_epsilon", 1e-6F);
    const auto normalise = [&](Value& x, GroupQueryInput weights, std::string_view name) {
      const float own = call_.real(name, epsilon);
      if (!call_.nonempty_input(weights)) return;
      x = norm(x, call_.input(weights), {}, own, true);
      queries_and_keys_ = {};
    };
    normalise(heads_.q, kQueryNorm, "q_norm_epsilon");
    normalise(heads_.k, kKeyNorm, "k_norm_epsilon");
    is_causal_ = call_.flag("causal", true);
    window_ = call_.integer("local_window_size", -1);
    if (window_ == 0 || (window_ > 0 && !is_causal_))
      invalid("local_window_size must be -1, or positive in a causal attention");
    evicts_ = call_.flag("sliding_window_cache");
    if (evicts_ && window_ < 0) invalid("sliding_window_cache needs a local_window_size");
  }

  /// `positions` are those of the new tokens, [batch or 1, new].
  void rotate_heads(Value positions) {
    const bool interleaved = call_.flag("rotary_interleaved");
    if (!call_.flag("do_rotary")) {
      for (const int input : {kCosines, kSines}) call_.ignore_input(input);
      return;
    }
    const Value cosines = take(with_rank(call_.input(kCosines), 2, "cos_cache"), positions, 0);
    const Value sines = take(with_rank(call_.input(kSines), 2, "sin_cache"), positions, 0);
    if (queries_and_keys_) {
      const Value rotated = rotate(queries_and_keys_, cosines, sines, interleaved);
      heads_.k = slice(rotated, 1, heads_.q.extent(1), heads_.k.extent(1));
      heads_.q = slice(rotated, 1, 0, heads_.q.extent(1));
      return;
    }
    heads_.q = rotate(heads_.q, cosines, sines, interleaved);
    const auto of_keys = [&](Value table) { return slice(table, 1, 0, heads_.k.extent(2)); };
    heads_.k = rotate(heads_.k, of_keys(cosines), of_keys(sines), interleaved);
  }

  /// The past keys or values, with the extents of the new ones where they must agree.
  Value past_of(GroupQueryInput input, Value fresh) const {
    Value past = call_.optional_input(input);
    if (!past) return slice(fresh, 2, 0, 0);
    with_rank(past, 4, "the cache");
    for (const int axis : {0, 1, 3}) {
      require_equal(graph_, past.extent(axis), fresh.extent(axis),
                    "extents of the cache and of its new entries");
      past = slice(past, axis, 0, fresh.extent(axis));
    }
    return past;
  }

  /// `keys` and `queries` are positions that broadcast to [batch, head, query, key].
  void restrict_to_window(Value keys, Value queries) {
    if (window_ > 0) heads_.restrict_to(less(queries - Dim(window_), keys));
  }

  /// Of [batch or 1, head or 1, query, position], those of the keys of `heads_`.
  Value columns_of_keys(Value bias) const {
    if (!key_positions_) return slice(bias, 3, first_key_, heads_.k.extent(2));
    const Shape rows = {heads_.q.extent(0), bias.extent(1), bias.extent(2)};
    const Value columns = unsqueeze(min(key_positions_, bias.extent(3) - 1), {1, 2});
    return take_along(broadcast_to(bias, joined(rows, {bias.extent(3)})),
                      broadcast_to(columns, joined(rows, {heads_.k.extent(2)})), 3);
  }

  Results append_to_cache(Expansion::OwnCache& own) {
    own.is_heeded = true;
    for (const int input : {kLastKeys, kTotalLength, kQueryLengths}) call_.ignore_input(input);
    const Dim queries = heads_.q.extent(2);
    const Value past_keys = past_of(kPastKey, heads_.k);
    const Dim keys = past_keys.extent(2) + heads_.k.extent(2);
    const Dim first = keys - queries;
    const Value positions = own.positions ? slice(own.positions, 1, first, queries)
                                          : unsqueeze(iota(graph_, queries) + first, {0});
    const Value given = call_.optional_input(kPositions);
    rotate_heads(given ? given : positions);
    heads_.k = after_past(past_keys, heads_.k);
    heads_.v = after_past(past_of(kPastValue, heads_.v), heads_.v);
    const Results results = {heads_.k, heads_.v};

    if (own.is_real) {
      heads_.restrict_to(unsqueeze(own.is_real, {1, 2}));
      restrict_to_window(unsqueeze(own.positions, {1, 2}), unsqueeze(positions, {1, 3}));
    } else if (window_ > 0) {
      first_key_ = max(first - window_ + 1, 0);
      for (Value* x : {&heads_.k, &heads_.v}) *x = slice(*x, 2, first_key_, keys - first_key_);
      restrict_to_window(iota(graph_, keys - first_key_) + first_key_, unsqueeze(positions, {2}));
    }
    if (is_causal_) heads_.first_position = first - first_key_;
    return results;
  }

  Results place_in_cache() {
    const Dim batch = heads_.q.extent(0);
    const Dim queries = heads_.q.extent(2);
    const Dim total = call_.dim_input(kTotalLength);
    require(graph_, less_equal(queries, total),
            "total_sequence_length is {}, but {} tokens are new", {total, queries});
    // A column with a number for each sequence.
    const auto column = [&](Value x) { return reshape(cast(x, ElementType::I64), {batch, 1}); };
    const Value lengths = column(call_.input(kLastKeys)) + Dim(1);
    const Value counts = call_.optional_input(kQueryLengths);
    const Value fresh = counts ? column(counts) : min(lengths, queries);
    const Value positions = (lengths - fresh) + iota(graph_, queries);
    Value given = call_.optional_input(kPositions);
    if (given && !counts) {
      // Of a first prompt's positions, only the first counts.
      const Value counted = reshape(slice(merge_axes(given, 0, given.rank()), 0, 0, 1), {1, 1}) +
                            iota(graph_, queries);
      given = select(equal(scalar_like(given, total), queries), counted, given);
    }
    rotate_heads(given ? given : positions);

    // A length that is out of range becomes an index that is.
    const Value is_valid =
        both(both(less(0, lengths), less_equal(lengths, total)),
             both(less_equal(0, fresh), less_equal(fresh, min(lengths, queries))));
    const Value kept = lengths - min(fresh, heads_.k.extent(2));
    if (evicts_) return slide_cache(kept, lengths, positions, is_valid);
    const auto with_past = [&](GroupQueryInput input, Value x) {
      const Value past = past_of(input, x);
      const Dim size = max(total, past.extent(2));
      const Value zero = scalar_like(x, 0.0);
      const Value old =
          select(unsqueeze(less(iota(graph_, past.extent(2)), kept), {1, 3}), past, zero);
      const Value first =
          select(both(is_valid, less_equal(kept, past.extent(2))), kept, scalar_like(kept, size));
      const Value places = unsqueeze(first + iota(graph_, x.extent(2)), {1, 3, 4});
      const Value after =
          broadcast_to(zero, {x.extent(0), x.extent(1), size - past.extent(2), x.extent(3)});
      return scatter(concat({old, after}, 2), places, x, along_axis(4, 2), ScatterOp::Replace);
    };
    const Results results = {with_past(kPastKey, heads_.k), with_past(kPastValue, heads_.v)};
    heads_.k = slice(results[0].value, 2, 0, total);
    heads_.v = slice(results[1].value, 2, 0, total);

    const Value keys = iota(graph_, total);
    const Value asking = unsqueeze(positions, {1, 3});
    heads_.restrict_to(less(keys, unsqueeze(lengths, {1, 3})));
    if (is_causal_) heads_.restrict_to(less_equal(keys, asking));
    restrict_to_window(keys, asking);
    // No sequence is further on than this, so the step need not look beyond.
    if (is_causal_ && !counts) heads_.first_position = total - queries;
    return results;
  }

  /// A cache that holds only the latest entries, from its first row on. When it is full, it drops
  /// all that the window has left behind. One that is shorter than the window grows to that.
  ///
  /// `kept` and `lengths` are columns that count each sequence's tokens before and after this run.
  Results slide_cache(Value kept, Value lengths, Value positions, Value is_valid) {
    const Dim rows = past_of(kPastKey, heads_.k).extent(2);
    const Dim added = heads_.k.extent(2);
    const Dim capacity = max(rows, window_);
    const Dim dropped_at_once = capacity - window_ + 1;
    const auto first_held = [&](Value count) {
      return (max(count - capacity, 0.0) + (dropped_at_once - 1)) / dropped_at_once *
             dropped_at_once;
    };
    const Value first = first_held(kept);
    const Value old = first + iota(graph_, rows);
    const Value fresh = kept + iota(graph_, added);
    const Value is_held = concat({less(old, kept), less(fresh, lengths)}, 1);
    key_positions_ = concat({old, fresh}, 1);

    // Where each row of the next cache is among the old and the new. Those beyond repeat the last.
    const Value next = min(first_held(lengths) + iota(graph_, capacity), lengths - Dim(1));
    const Value found = select(less(next, kept), next - first, next - kept + rows);
    const Value sources = select(both(is_valid, less_equal(kept - first, rows)), found,
                                 scalar_like(found, rows + added));
    Results results;
    for (const auto& [input, x] : {std::pair{kPastKey, &heads_.k}, {kPastValue, &heads_.v}}) {
      const Value all = concat({past_of(input, *x), *x}, 2);
      *x = select(unsqueeze(is_held, {1, 3}), all, scalar_like(all, 0.0));
      Shape shape = all.shape();
      shape[2] = capacity;
      results.emplace_back(take_along(*x, broadcast_to(unsqueeze(sources, {1, 3}), shape), 2));
    }

    const Value keys = unsqueeze(key_positions_, {1, 2});
    const Value asking = unsqueeze(positions, {1, 3});
    heads_.restrict_to(both(unsqueeze(is_held, {1, 2}), less_equal(keys, asking)));
    restrict_to_window(keys, asking);
    return results;
  }

  const Call& call_;
  Graph& graph_;
  Heads heads_;
  /// Both, if they lie side by side, so that one step rotates them.
  Value queries_and_keys_;
  bool is_causal_ = true;
  /// If positive, how many keys a query sees, with its own.
  int64_t window_ = -1;
  /// Where the keys of `heads_` begin in the cache.
  Dim first_key_ = 0;
  /// Whether the cache holds only a window; and then the position of each key, [batch, key].
  bool evicts_ = false;
  Value key_positions_;
};

}  // namespace

Results group_query_attention(const Call& call) { return GroupQuery(call).expand(); }

}  // namespace nnplay::converter

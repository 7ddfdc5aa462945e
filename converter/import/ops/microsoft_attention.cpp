// The attention operators that ONNX Runtime's optimiser writes into the models that it exports.
#include <cmath>

#include "converter/import/ops/group_query_attention.h"
#include "converter/import/ops/heads.h"

namespace nnplay::converter {
namespace {

constexpr float kDefaultMaskFilter = -10000;

/// The keys or values that take part, and the output that holds them.
struct Cache {
  Value seen;
  Value present;
};

/// `past` may be absent. With a `length`, it is a buffer of fixed size that holds so many entries.
Cache extended(Value past, Value fresh, const std::optional<Dim>& length) {
  if (!past || !length) return {after_past(past, fresh), after_past(past, fresh)};
  const Dim end = *length + fresh.extent(2);
  require(past.graph(), both(less_equal(0, *length), less_equal(end, past.extent(2))),
          "a cache of {} has no room for {} entries after {}",
          {past.extent(2), fresh.extent(2), *length});
  const Value present =
      concat({slice(past, 2, 0, *length), fresh, slice(past, 2, end, past.extent(2) - end)}, 2);
  return {slice(present, 2, 0, end), present};
}

/// In a beam search, `sources` [batch, beam, key] says which beam's past each key is in.
Value from_beams(Value x, Value sources, const Dim& past) {
  const Dim beams = with_rank(sources, 3, "cache_indirection").extent(1);
  const Value old = split_axis(slice(x, 2, 0, past), 0, {sources.extent(0), beams});
  const Value indices = broadcast_to(unsqueeze(slice(sources, 2, 0, past), {2, 4}), old.shape());
  return concat(
      {merge_axes(take_along(old, indices, 1), 0, 2), slice(x, 2, past, x.extent(2) - past)}, 2);
}

/// Rotates the queries and keys as GPT-NeoX does, from position `past` on.
void rotate_by_position(const Call& call, Heads& heads, const Dim& past) {
  constexpr double kLongestPeriod = 10000;
  const int64_t given = call.integer("rotary_embedding_dim", 0);
  const Dim pairs = floor_div(given != 0 ? given : heads.q.extent(3), 2);
  Graph& graph = call.graph();
  const Value fractions = iota(graph, pairs, heads.q.element()) / pairs;
  const Value rates = apply(MapOp::Exp, fractions * -std::log(kLongestPeriod));
  const Value positions = cast(iota(graph, heads.q.extent(2)) + past, heads.q.element());
  const Value angles = unsqueeze(positions, {0, 2}) * rates;
  for (Value* x : {&heads.q, &heads.k})
    *x = rotate(*x, apply(MapOp::Cos, angles), apply(MapOp::Sin, angles), false);
}

/// Whether each key takes part, from each sequence's end, followed perhaps by each one's start.
Value keys_between(Value bounds, const Dim& batch, const Dim& keys) {
  Graph& graph = bounds.graph();
  const Dim count = bounds.extent(0);
  require(graph, either(equal(count, batch), equal(count, 2 * batch)),
          "a mask of one axis must have one or two bounds for each of {} sequences, but has {}",
          {batch, count});
  bounds = pad(bounds, 0, 0, 2 * batch - count, scalar_like(bounds, 0.0));
  const Value positions = iota(graph, keys, bounds.element());
  const auto bound = [&](const Dim& first) {
    return unsqueeze(slice(bounds, 0, first, batch), {1});
  };
  return both(less(positions, bound(0)), less_equal(bound(batch), positions));
}

/// Hides the keys after each query's position, which starts at `past`. ONNX Runtime lets the last
/// query see all the keys, even if more are new than there are queries.
void hide_future(Heads& heads, const Dim& past) {
  const Dim queries = heads.q.extent(2);
  const Dim keys = heads.k.extent(2);
  if (queries == 1) return;
  if (at_most(keys, past + queries)) {
    heads.first_position = past;
    return;
  }
  Graph& graph = heads.q.graph();
  const Value query = unsqueeze(iota(graph, queries), {1});
  heads.restrict_to(either(less_equal(iota(graph, keys), query + past), equal(query, queries - 1)));
}

/// Applies what Attention and MultiHeadAttention have in common, to keys that include the past.
Value masked_attention(const Call& call, Heads& heads, Value padding, Value bias, const Dim& past) {
  heads.scale = read_scale(call, heads.q, true);
  const Dim keys = heads.k.extent(2);
  const float filter = call.real("mask_filter_value", kDefaultMaskFilter);
  if (call.flag("unidirectional")) hide_future(heads, past);
  if (bias) heads.add_mask(bias);
  if (padding) {
    if (padding.rank() < 1 || padding.rank() > 4)
      invalid("a mask cannot have {} axes", padding.rank());
    // One of four axes covers all the positions that there can be.
    if (padding.rank() == 4)
      padding = slice(slice(squeeze(padding, {1}), 1, past, heads.q.extent(2)), 2, 0, keys);
    const Value keep =
        padding.rank() == 1 ? keys_between(padding, heads.q.extent(0), keys) : less(0, padding);
    heads.add_mask(select(unsqueeze(keep, keep.rank() == 2 ? Axes{1, 2} : Axes{1}),
                          scalar_like(heads.q, 0.0), scalar_like(heads.q, filter)));
  }
  return merge_heads(attend(heads));
}

Results microsoft_attention(const Call& call) {
  Value projected = matmul(with_rank(call.input(0), 3, "the input"), call.input(1));
  if (const Value bias = call.optional_input(2)) projected = projected + bias;
  Shape widths = shape_of(call.integers("qkv_hidden_sizes"));
  if (widths.empty()) widths.assign(3, floor_div(projected.extent(-1), 3));
  if (widths.size() != 3) invalid("qkv_hidden_sizes must have three numbers");
  require(call.graph(), less_equal(0, min(widths[0], min(widths[1], widths[2]))),
          "qkv_hidden_sizes must not be negative");
  require_equal(call.graph(), projected.extent(-1), widths[0] + widths[1] + widths[2],
                "widths of the weights and of Q, K and V together");
  const auto part = [&](const Dim& start, int index) {
    return split_heads(slice(projected, 2, start, widths[index]), call.integer("num_heads"));
  };

  Heads heads{.q = part(0, 0), .k = part(widths[0], 1), .v = part(widths[0] + widths[1], 2)};
  const Value past = call.optional_input(4);
  std::optional<Dim> length;
  if (call.flag("past_present_share_buffer") && past) length = call.dim_input(6);
  call.ignore_input(6);
  if (past)
    require_equal(call.graph(), with_rank(past, 5, "past").extent(0), 2, "numbers of past tensors");
  const Dim first = length.value_or(past ? past.extent(3) : Dim(0));
  if (call.flag("do_rotary")) rotate_by_position(call, heads, first);
  call.ignore({"rotary_embedding_dim"});  // without do_rotary
  const Cache keys = extended(past ? pick(past, 0, 0) : past, heads.k, length);
  const Cache values = extended(past ? pick(past, 0, 1) : past, heads.v, length);
  heads.k = keys.seen;
  heads.v = values.seen;
  Results results = {
      masked_attention(call, heads, call.optional_input(3), call.optional_input(5), first)};
  if (call.wants(1)) {
    results.emplace_back(concat({unsqueeze(keys.present, {0}), unsqueeze(values.present, {0})}, 0));
  }
  return results;
}

/// Q, K and V as heads with their bias, however they are packed.
Heads unpacked_heads(const Call& call) {
  const Dim count = call.integer("num_heads");
  const Value query = call.input(0);
  const auto member = [&](Value packed, int64_t members, int64_t index) {
    require_equal(call.graph(), packed.extent(3), members, "numbers of packed tensors");
    return swap_axes(pick(packed, 3, index), 1, 2);
  };
  Heads heads;
  bool keys_are_final = false;
  if (query.rank() == 5) {
    heads = {member(query, 3, 0), member(query, 3, 1), member(query, 3, 2)};
  } else if (const Value key = call.input(1); key.rank() == 5) {
    heads = {split_heads(query, count), member(key, 2, 0), member(key, 2, 1)};
  } else if (key.rank() == 4) {
    heads = {split_heads(query, count), key, with_rank(call.input(2), 4, "value")};
    keys_are_final = true;
  } else {
    heads = {split_heads(query, count), split_heads(key, count), split_heads(call.input(2), count)};
  }

  const Value bias = call.optional_input(3);
  if (!bias) return heads;
  require_equal(call.graph(), with_rank(bias, 1, "bias").extent(0),
                count * (heads.q.extent(3) + heads.k.extent(3) + heads.v.extent(3)),
                "widths of the bias and of Q, K and V together");
  Dim start = 0;
  for (Value* x : {&heads.q, &heads.k, &heads.v}) {
    const Dim width = count * x->extent(3);
    *x = split_heads(merge_heads(*x) + slice(bias, 0, start, width), count);
    start += width;
    if (keys_are_final) break;
  }
  return heads;
}

Results multi_head_attention(const Call& call) {
  Heads heads = unpacked_heads(call);
  const Value past = call.optional_input(6);
  std::optional<Dim> length;
  if (call.optional_input(8) && past) length = call.dim_input(8);
  const Dim first = length.value_or(past ? past.extent(2) : Dim(0));
  const Cache keys = extended(past, heads.k, length);
  const Cache values = extended(call.optional_input(7), heads.v, length);
  const Value sources = call.optional_input(9);
  heads.k = sources && past ? from_beams(keys.seen, sources, first) : keys.seen;
  heads.v = sources && past ? from_beams(values.seen, sources, first) : values.seen;
  Results results = {
      masked_attention(call, heads, call.optional_input(4), call.optional_input(5), first),
      keys.present, values.present};
  if (call.wants(3)) results.emplace_back(scores_at(heads, Stage::Masked));
  return results;
}

Results microsoft_rotary_embedding(const Call& call) {
  // The first only lifts a check of the length. The schema gives the second no meaning, and ONNX
  // Runtime's result does not depend on it.
  call.ignore({"is_packed_batching", "scale"});
  const Value input = call.input(0);
  const bool merged = input.rank() == 3;
  const Dim pairs = with_rank(call.input(2), 2, "cos_cache").extent(1);
  const int64_t count = call.integer("num_heads", 0);
  const Value x =
      merged ? split_heads(input, count != 0 ? count : floor_div(input.extent(2), 2 * pairs))
             : with_rank(input, 4, "the input");
  Value positions = call.input(1);
  if (positions.rank() < 2) {
    positions = reshape(positions, {1, 1}) + iota(call.graph(), x.extent(2));
  }
  const int64_t rotated = call.integer("rotary_embedding_dim", 0);
  const Dim used = floor_div(rotated != 0 ? rotated : x.extent(3), 2);
  const auto table = [&](int index) {
    const Value cache = call.input(index);
    require_equal(call.graph(), cache.extent(-1), used, "numbers of angles and of rotated pairs");
    return take(cache, positions, 0);
  };
  const Value y = rotate(x, table(2), table(3), call.flag("interleaved"));
  return {merged ? merge_heads(y) : y};
}

constexpr Operator kMicrosoftAttentionRows[] = {
    {"Attention", microsoft_attention},
    {"GroupQueryAttention", group_query_attention,
     "No quantised cache, and not the output `output_qk`."},
    {"MultiHeadAttention", multi_head_attention},
    {"RotaryEmbedding", microsoft_rotary_embedding},
};

}  // namespace

extern const Family kMicrosoftAttentionOperators = {"com.microsoft: attention",
                                                    kMicrosoftAttentionRows, "com.microsoft"};

}  // namespace nnplay::converter

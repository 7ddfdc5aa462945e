// Attention, and the operators that stand beside it in language models.
#include "converter/import/expansion/expansion.h"
#include "converter/import/expansion/subgraphs.h"
#include "converter/import/ops/heads.h"
#include "converter/ir/builder/quantized.h"

namespace nnplay::converter {
namespace {

/// From this opset a mask may stop short of the last keys, which are then masked.
constexpr int64_t kShortMaskOpset = 24;

void read_mask(const Call& call, Heads& heads) {
  Value mask = call.optional_input(3);
  if (!mask) return;
  const bool is_boolean = mask.element() == ElementType::Bool;
  if (call.opset() >= kShortMaskOpset && mask.rank() > 0) {
    const Dim missing = heads.k.extent(2) - mask.extent(-1);
    require(call.graph(), less_equal(0, missing), "the mask covers {} keys, but there are only {}",
            {mask.extent(-1), heads.k.extent(2)});
    mask = pad(mask, -1, 0, missing, is_boolean ? scalar_like(mask, 0.0) : lowest_like(mask));
  }
  if (is_boolean) {
    heads.restrict_to(mask);
  } else {
    heads.add_mask(cast(mask, heads.q.element()));
  }
}

/// How far a query may look to one side of its own position, if there is a limit.
std::optional<int64_t> read_window_size(const Call& call, std::string_view name) {
  // Beyond any axis, and small enough to add to a position.
  constexpr int64_t kEndless = int64_t{1} << 48;
  const int64_t size = call.integer(name, -1);
  if (size < -1) invalid("{} must be -1 or more, but is {}", name, size);
  return size >= 0 && size < kEndless ? std::optional(size) : std::nullopt;
}

/// Hides keys by their positions: the padding of a cache, the future, and those outside the window.
/// The queries stand after the `past` keys, or at the end of each sequence's nonpad_kv_seqlen.
void mask_by_position(const Call& call, Heads& heads, const Dim& past) {
  const std::optional<int64_t> left = read_window_size(call, "left_window_size");
  std::optional<int64_t> right = read_window_size(call, "right_window_size");
  if (call.flag("is_causal")) right = 0;
  const Value lengths = call.optional_input(6);
  // One diagonal for the whole batch needs no mask, and lets the step skip the keys beyond it.
  if (right && !lengths) heads.first_position = past + *right;
  if (!left && !lengths) return;

  const Dim queries = heads.q.extent(2);
  const Value key = iota(call.graph(), heads.k.extent(2));
  Value query = unsqueeze(iota(call.graph(), queries), {1});
  if (lengths) {
    if (call.optional_input(4)) invalid("nonpad_kv_seqlen cannot be given with past_key");
    const Value ends = unsqueeze(with_rank(lengths, 1, "nonpad_kv_seqlen"), {1, 2, 3});
    query = query + (ends - queries);
    heads.restrict_to(less(key, ends));
    if (right) heads.restrict_to(less_equal(key, query + Dim(*right)));
  }
  if (left) heads.restrict_to(less_equal(query + (past - *left), key));
}

/// Nothing if the softmax is as precise as was asked in the type in which the queries are computed.
std::optional<ElementType> read_precision(const Call& call) {
  const Operand& q = call.operand(0);
  const ElementType type = call.element_type("softmax_precision", q.declared);
  if (!is_float(type)) invalid("softmax_precision cannot be {}", name_of(type));
  return type == q.declared || type == q.value.element() ? std::nullopt : std::optional(type);
}

Results attention(const Call& call) {
  const bool merged = call.input(0).rank() == 3;
  if (!merged) call.ignore({"q_num_heads", "kv_num_heads"});  // the shapes give them
  const auto heads_of = [&](int index, std::string_view count) {
    const Value x = call.input(index);
    return merged ? split_heads(x, call.integer(count)) : with_rank(x, 4, "each of Q, K and V");
  };
  const Value past_keys = call.optional_input(4);
  Heads heads{.q = heads_of(0, "q_num_heads"),
              .k = after_past(past_keys, heads_of(1, "kv_num_heads")),
              .v = after_past(call.optional_input(5), heads_of(2, "kv_num_heads")),
              .softcap = call.real("softcap", 0),
              .precision = read_precision(call)};
  heads.scale = read_scale(call, heads.q, false);
  read_mask(call, heads);
  mask_by_position(call, heads, past_keys ? past_keys.extent(2) : Dim(0));

  const Value y = attend(heads);
  Results results = {merged ? merge_heads(y) : y, heads.k,
                     Operand(heads.v, call.operand(2).declared)};
  const int64_t mode = call.integer("qk_matmul_output_mode", 0);
  if (call.wants(3)) {
    if (mode < 0 || mode > static_cast<int>(Stage::Weights)) {
      invalid("qk_matmul_output_mode must be from 0 to 3, but is {}", mode);
    }
    results.emplace_back(scores_at(heads, static_cast<Stage>(mode)));
  }
  return results;
}

Results flex_attention(const Call& call) {
  Heads heads{with_rank(call.input(0), 4, "Q"), with_rank(call.input(1), 4, "K"),
              with_rank(call.input(2), 4, "V")};
  heads.scale = read_scale(call, heads.q, false);
  const ElementType precision = call.element_type("softmax_precision", heads.q.element());
  const auto modified = [&](Value x, std::string_view name) {
    const Operand given = converted(x, precision);
    if (!call.has(name)) return given.value;
    Call::Subgraph modifier = call.subgraph(name);
    modifier.captures.insert(modifier.captures.begin(), given);
    const Results results = call.expansion().expand(modifier.body, call.graph(), modifier.captures);
    if (results.size() != 1 || !results[0].value) invalid("{} must give one tensor", name);
    return results[0].value;
  };
  const Value scores = modified(scores_at(heads, Stage::Scaled), "score_mod");
  return {cast(attend_with(heads, modified(softmax(scores, -1), "prob_mod")), heads.q.element())};
}

Results rotary_embedding(const Call& call) {
  const Value input = call.input(0);
  const bool merged = input.rank() == 3;
  if (!merged) call.ignore({"num_heads"});  // the shape gives it
  const Value x = merged ? split_heads(input, call.integer("num_heads")) : with_rank(input, 4, "X");
  const int64_t rotated = call.integer("rotary_embedding_dim", 0);
  const auto table = [&](int index) {
    const Value cache = call.input(index);
    require_equal(call.graph(), 2 * cache.extent(-1), rotated != 0 ? rotated : x.extent(3),
                  "numbers of elements that the cache serves and that are rotated");
    const Value positions = call.optional_input(3);
    return positions ? take(cache, positions, 0) : cache;
  };
  const Value y = rotate(x, table(1), table(2), call.flag("interleaved"));
  return {merged ? merge_heads(y) : y};
}

/// What linear attention reads at each position, as heads. The last two may be absent.
enum Stream { kQueries, kKeys, kValues, kDecays, kRates };

/// One position's update of the state [batch, head, key size, value size], and what it reads there.
Iteration linear_attention_step(const Dim& position, Value state,
                                const std::vector<Operand>& streams) {
  const auto row = [&](Stream stream) { return slice(streams[stream].value, 2, position, 1); };
  if (streams[kDecays].value) state = state * swap_axes(row(kDecays), 2, 3);
  Value values = row(kValues);
  if (streams[kRates].value) values = row(kRates) * (values - matmul(row(kKeys), state));
  state = state + swap_axes(row(kKeys), 2, 3) * values;
  const Value queries = in_groups(pick(streams[kQueries].value, 2, position), state.extent(1));
  return {.carried = {state}, .stacked = {merge_axes(matmul(queries, state), 1, 4)}};
}

Results linear_attention(const Call& call) {
  call.ignore({"chunk_size"});  // a hint on speed
  const int rule = call.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const bool decays = rule < 2;
  const bool corrects = rule % 2 == 0;
  if (decays != static_cast<bool>(call.optional_input(4)) ||
      corrects != static_cast<bool>(call.optional_input(5))) {
    invalid("decay must be given just for the gated rules, and beta just for the delta rules");
  }
  // There is a state for each head of values. Where those are counted apart, they share the heads
  // of queries and keys.
  const int64_t key_heads = call.integer("kv_num_heads");
  const int64_t value_heads = call.integer("v_num_heads", 0);
  if (value_heads != 0 && (value_heads < 0 || key_heads < 1 || value_heads % key_heads != 0 ||
                           call.integer("q_num_heads") != key_heads)) {
    invalid("v_num_heads must be a multiple of kv_num_heads, which must equal q_num_heads");
  }
  const Dim groups = value_heads != 0 ? value_heads : key_heads;
  const auto shared = [&](int index, int64_t heads) {
    const Value x = split_heads(call.input(index), heads);
    return value_heads != 0 ? repeat_blocks(x, 1, value_heads / key_heads, groups) : x;
  };
  Value q = shared(0, call.integer("q_num_heads"));
  const float scale = read_scale(call, q, true);
  const Shape front = {q.extent(0), groups, q.extent(2)};
  const auto fitted = [&](Value x, const Dim& size) {
    require_equal(call.graph(), x.extent(2), q.extent(2), "numbers of positions");
    return broadcast_to(x, joined(front, {size}));
  };
  const Value v = split_heads(call.input(2), groups);
  std::vector<Operand> streams = {
      q, fitted(shared(1, key_heads), q.extent(3)), fitted(v, v.extent(3)), {}, {}};
  if (decays) {
    streams[kDecays] = fitted(apply(MapOp::Exp, split_heads(call.input(4), groups)), q.extent(3));
  }
  if (corrects) streams[kRates] = fitted(split_heads(call.input(5), call.input(5).extent(2)), 1);

  for (Operand& stream : streams) {
    if (stream.value) stream = with_one_to_read(stream.value, 2);
  }

  const Value past = call.optional_input(3);
  const Value first = broadcast_to(past ? cast(past, q.element()) : scalar_like(q, 0.0),
                                   {q.extent(0), groups, q.extent(3), v.extent(3)});
  const Results results =
      loop(call.graph(), q.extent(2), 1, {first}, streams,
           [&](Graph& /*graph*/, const Dim& position, const std::vector<Operand>& carried,
               const std::vector<Operand>& captures) {
             Iteration next = linear_attention_step(position, carried[0].value, captures);
             if (call.wants(2)) next.stacked.push_back(next.carried[0]);
             return next;
           });
  const Value y = reshape(swap_axes(results[1].value, 0, 1),
                          {q.extent(0), q.extent(2), q.extent(1) * v.extent(3)});
  const Operand& like = call.operand(past ? 3 : 0);
  const auto as_state = [&](Value x) {
    return Operand(cast(x, like.value.element()), like.declared);
  };
  return {y * scale, as_state(results[0].value),
          call.wants(2) ? as_state(swap_axes(results[2].value, 0, 1)) : Operand{}};
}

constexpr Operator kAttentionRows[] = {
    {"Attention", attention},
    {"LinearAttention", linear_attention},
    {"RotaryEmbedding", rotary_embedding},
};

constexpr Operator kPreviewOperators[] = {{"FlexAttention", flex_attention}};

}  // namespace

extern const Family kAttentionOperators = {"Attention", kAttentionRows};
extern const Family kPreviewAttentionOperators = {"ai.onnx.preview: attention", kPreviewOperators,
                                                  "ai.onnx.preview"};

}  // namespace nnplay::converter

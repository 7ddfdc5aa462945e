// Attention, and the operators that stand beside it in language models.
#include "converter/ops/expansion.h"
#include "converter/ops/heads.h"
#include "converter/ops/subgraphs.h"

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

Results attention(const Call& call) {
  const bool merged = call.input(0).rank() == 3;
  const auto heads_of = [&](int index, std::string_view count) {
    const Value x = call.input(index);
    return merged ? split_heads(x, call.integer(count)) : with_rank(x, 4, "each of Q, K and V");
  };
  const Value past_keys = call.optional_input(4);
  Heads heads{.q = heads_of(0, "q_num_heads"),
              .k = after_past(past_keys, heads_of(1, "kv_num_heads")),
              .v = after_past(call.optional_input(5), heads_of(2, "kv_num_heads")),
              .softcap = call.real("softcap", 0)};
  heads.scale = read_scale(call, heads.q, false);
  if (call.flag("is_causal")) heads.first_position = past_keys ? past_keys.extent(2) : Dim(0);
  read_mask(call, heads);
  if (const Value lengths = call.optional_input(6)) {
    heads.restrict_to(less(iota(call.graph(), heads.k.extent(2)),
                           unsqueeze(with_rank(lengths, 1, "nonpad_kv_seqlen"), {1, 2, 3})));
  }

  const Value y = attend(heads);
  Results results = {merged ? merge_heads(y) : y, heads.k,
                     Operand(heads.v, call.operand(2).declared)};
  if (call.wants(3)) {
    const int64_t mode = call.integer("qk_matmul_output_mode", 0);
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
  const int rule = call.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const bool decays = rule < 2;
  const bool corrects = rule % 2 == 0;
  if (decays != static_cast<bool>(call.optional_input(4)) ||
      corrects != static_cast<bool>(call.optional_input(5))) {
    invalid("decay must be given just for the gated rules, and beta just for the delta rules");
  }
  const Dim groups = call.integer("kv_num_heads");
  Value q = split_heads(call.input(0), call.integer("q_num_heads"));
  const float scale = read_scale(call, q, true);
  const Shape front = {q.extent(0), groups, q.extent(2)};
  const auto fitted = [&](Value x, const Dim& size) {
    require_equal(call.graph(), x.extent(2), q.extent(2), "numbers of positions");
    return broadcast_to(x, joined(front, {size}));
  };
  const Value v = split_heads(call.input(2), groups);
  std::vector<Operand> streams = {
      q, fitted(split_heads(call.input(1), groups), q.extent(3)), fitted(v, v.extent(3)), {}, {}};
  if (decays) {
    streams[kDecays] = fitted(apply(MapOp::Exp, split_heads(call.input(4), groups)), q.extent(3));
  }
  if (corrects) streams[kRates] = fitted(split_heads(call.input(5), call.input(5).extent(2)), 1);

  const Value past = call.optional_input(3);
  const Value first = broadcast_to(past ? cast(past, q.element()) : scalar_like(q, 0.0),
                                   {q.extent(0), groups, q.extent(3), v.extent(3)});
  const Results results =
      loop(call.graph(), q.extent(2), 1, {first}, streams,
           [](Graph& /*graph*/, const Dim& position, const std::vector<Operand>& carried,
              const std::vector<Operand>& captures) {
             return linear_attention_step(position, carried[0].value, captures);
           });
  const Value y = reshape(swap_axes(results[1].value, 0, 1),
                          {q.extent(0), q.extent(2), q.extent(1) * v.extent(3)});
  const Operand& like = call.operand(past ? 3 : 0);
  return {y * scale, Operand(cast(results[0].value, like.value.element()), like.declared)};
}

constexpr Operator kAttentionRows[] = {
    {"Attention", attention,
     "A query whose keys are all masked gives zeros. The softmax has the inputs' precision, and at "
     "least float32's, whatever softmax_precision says."},
    {"LinearAttention", linear_attention},
    {"RotaryEmbedding", rotary_embedding},
};

constexpr Operator kPreviewOperators[] = {{"FlexAttention", flex_attention}};

}  // namespace

extern const Family kAttentionOperators = {"Attention", kAttentionRows};
extern const Family kPreviewAttentionOperators = {"ai.onnx.preview: attention", kPreviewOperators,
                                                  "ai.onnx.preview"};

}  // namespace nnplay::converter

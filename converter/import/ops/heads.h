// What the attention operators of both domains are made of. Heads are [batch, head, position,
// size].
#pragma once

#include <optional>

#include "converter/import/expansion/call.h"
#include "converter/ir/graph/sequence_primitives.h"

namespace nnplay::converter {

/// `x`, which must have this rank.
Value with_rank(Value x, int rank, std::string_view name);

/// [batch, position, head * size] as heads, and back.
Value split_heads(Value x, const Dim& heads);
Value merge_heads(Value x);

/// Heads as [batch, group, head in the group, ...].
Value in_groups(Value x, const Dim& groups);

/// The new keys or values after those of the past, if there is one.
Value after_past(Value past, Value x);

/// The "scale" attribute, or else one over the root of `size`. Where that is known only at run time
/// it is applied to `q` instead.
float read_scale(const Call& call, Value& q, bool zero_is_default);

/// Scaled dot-product attention. Each head of keys and values serves a group of query heads.
struct Heads {
  Value q, k, v;
  /// Added to the scores; and false where a key takes no part. Both are optional, and broadcast to
  /// [batch, head, query, key].
  Value mask, keep;
  /// If given, a further score for each head, whose weight goes to no key.
  Value sinks;
  float scale = 1;
  /// If positive, the scores are bent by a tanh to stay within this, before any mask.
  float softcap = 0;
  /// That of the first query, if none may see a key beyond its own position.
  std::optional<Dim> first_position;
  /// The type that the softmax takes and gives, if it is not that of the queries.
  std::optional<ElementType> precision;

  void add_mask(Value more) { mask = mask ? mask + more : more; }
  void restrict_to(Value more) { keep = keep ? both(keep, more) : more; }
};

/// What attention computes on the way, each [batch, head, query, key].
enum class Stage { Scaled, Capped, Masked, Weights };
Value scores_at(const Heads& heads, Stage stage);

/// The result, as heads. That of a query whose keys are all masked with minus infinity is zero.
Value attend(const Heads& heads);

/// The same from weights [batch, head, query, key] that the caller has worked out.
Value attend_with(const Heads& heads, Value weights);

/// Turns pairs of the first elements of each head by angles whose cosines and sines are
/// [batch, position, pair]. A pair is adjacent if `interleaved`, and else one from each half.
Value rotate(Value x, Value cosines, Value sines, bool interleaved);

}  // namespace nnplay::converter

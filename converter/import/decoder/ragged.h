// --ragged: a batch whose rows have different numbers of new tokens.
//
// Each row's real tokens are moved to its end, so that all rows grow the cache alike and end with
// a real token. A state remembers which entries are padding, for the mask, and positions count the
// others.
#pragma once

#include "converter/ir/builder/builder.h"

namespace nnplay::converter {

struct RaggedRows {
  /// `tokens` are [batch, new, ...], `lengths` [batch], and `were_real` is int64 [batch, past].
  RaggedRows(Value tokens, Value lengths, Value were_real);

  /// Fails a run whose lengths are out of range. Unless `may_have_gaps`, so does padding after the
  /// first run. The check goes before all that uses the lengths.
  void check(bool may_have_gaps) const;

  Value given_lengths;
  /// With the padding in front.
  Value tokens;
  /// Both are int64 [batch, past + new].
  Value are_real;
  Value positions;
};

/// Fails a run unless each of the `lengths` is `count`.
void require_full_rows(Value lengths, const Dim& count);

/// Whether these nodes take a running sum of the mask, as a model does that has no positions given.
bool counts_by_mask(const std::vector<Node*>& nodes, Value mask);

/// Whether these nodes work out cosines, and only multiply by them. Then only the distance between
/// two positions counts, which padding in front of a text leaves as it is.
bool has_rotary_positions(const std::vector<Node*>& nodes);

/// Whether the mask among these nodes goes by nothing but the order of the keys. A window would
/// count the padding inside it.
bool masks_by_order_alone(const std::vector<Node*>& nodes, const Dim& queries, const Dim& keys);

}  // namespace nnplay::converter

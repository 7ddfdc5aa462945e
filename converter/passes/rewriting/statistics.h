// Finding a reduction behind the reshapes and broadcasts that bring it back beside its input.
#pragma once

#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {

/// What `value` is made from by views that keep its elements and their order.
Value unreshaped(Value value);

/// What `value` is made from by broadcasting.
Value unbroadcast(Value value);

/// Whether `statistic`, whose elements are in the order of `reduction`'s, broadcasts so that each
/// meets the elements that it was reduced from.
bool lines_up(Value statistic, const Node& reduction);

/// The Reduce of this kind that `value` is, if there is one.
const Node* reduced_by(Value value, ReduceOp op);

}  // namespace nnplay::converter

// Counts: how many moments a tensor has after n moments of the input, as a Dim of that one symbol.
//
// Padding, strides and upsampling give counts such as n + 2 or 4 * div(n - 3, 4). These are
// *steady*: each period of n adds the same number. So what holds over one period holds for all n,
// and is found by trying each value. A count is negative while a layer's first window is not full.
#pragma once

#include <optional>
#include <vector>

#include "converter/ir/graph/dim.h"

namespace nnplay::converter {

/// The symbol n, which is the count of the input itself.
const Dim& input_count();

/// `dim` with `value` in place of each of `symbols`.
Dim substituted(const Dim& dim, const std::vector<Dim>& symbols, const Dim& value);
Dim count_at(const Dim& count, const Dim& n);

/// A step of n after which all the divisions in `dim` have their remainders again. It is a multiple
/// of `other`. Refuses one that is too long to try out.
int64_t period_of(const Dim& dim, int64_t other = 1);

bool is_steady(const Dim& count);

struct Lead {
  int64_t least = 0;
  int64_t most = 0;
};
/// The bounds of x - y, for steady counts. There are none if they grow at different rates.
std::optional<Lead> lead_of(const Dim& x, const Dim& y);

}  // namespace nnplay::converter

// Cuts expressions into equations: decides what gets a name, and which.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "converter/inspect/formula/algebra.h"
#include "converter/inspect/formula/spelling.h"

namespace nnplay::converter::formula {

struct Result {
  Label label;
  Expression value = 0;
};

/// The values that the results need, each before its first use, and then the results. No value gets
/// a name that is `taken`. Declines more terms than anyone would read.
std::vector<std::string> write_equations(const Algebra& algebra, const std::vector<Result>& results,
                                         const std::set<std::string>& taken,
                                         const Spelling& spelling);

}  // namespace nnplay::converter::formula

// The best classes in a classifier's output, and their labels.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "nnplay/nnplay.hpp"

namespace nnplay::cli {

/// One label a line. Blank lines at the end are dropped.
std::vector<std::string> parse_labels(std::string_view text);

/// The size of the axis that holds the classes: the last one that is not 1, leaving aside the
/// batch.
size_t count_classes(const TensorView& scores);

struct RankedClass {
  size_t index = 0;
  double score = 0;
};

/// For each item of the batch, at most `count` classes, best first. NaN ranks last.
std::vector<std::vector<RankedClass>> rank_classes(const TensorView& scores, size_t count);

}  // namespace nnplay::cli

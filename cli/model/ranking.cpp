// The best classes in a classifier's output, and their labels.
#include "cli/model/ranking.h"

#include <cmath>

#include "cli/console/text.h"
#include "converter/user_input/elements.h"

namespace nnplay::cli {
namespace {

bool ranks_before(const RankedClass& a, const RankedClass& b) {
  if (std::isnan(a.score) != std::isnan(b.score)) return std::isnan(b.score);
  return a.score > b.score || (!(a.score < b.score) && a.index < b.index);
}

}  // namespace

std::vector<std::string> parse_labels(std::string_view text) {
  std::vector<std::string> labels = split(text, '\n');
  while (!labels.empty() && labels.back().find_first_not_of(" \t") == std::string::npos) {
    labels.pop_back();
  }
  return labels;
}

size_t count_classes(const TensorView& scores) {
  std::span<const int64_t> shape = scores.shape();
  while (shape.size() > 2 && shape.back() == 1) shape = shape.first(shape.size() - 1);
  return shape.empty() ? 1 : shape.back();
}

std::vector<std::vector<RankedClass>> rank_classes(const TensorView& scores, size_t count) {
  const std::vector<double> values = to_doubles(scores);
  std::vector<RankedClass> row(count_classes(scores));
  std::vector<std::vector<RankedClass>> best;
  for (size_t start = 0; start < values.size(); start += row.size()) {
    for (size_t i = 0; i < row.size(); ++i) row[i] = {i, values[start + i]};
    const auto end = row.begin() + std::min(count, row.size());
    std::partial_sort(row.begin(), end, row.end(), ranks_before);
    best.emplace_back(row.begin(), end);
  }
  return best;
}

}  // namespace nnplay::cli

// What the numbers of an output stand for, where ONNX Runtime gives strings or maps.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "nnplay/nnplay.hpp"

namespace nnplay::session {

struct Labels {
  /// If so, the output is a matrix, and each row a map. Otherwise it has positions in `strings`.
  bool are_keys = false;
  /// One of these is empty. Keys are sorted and distinct, as in ONNX Runtime's maps.
  std::vector<std::string> strings;
  std::vector<int64_t> integers;
  /// The column of each key, and how many the matrix has.
  std::vector<size_t> columns;
  size_t column_count = 0;
};

/// Takes an output's labels out of a model's metadata. Null if it has none.
std::shared_ptr<const Labels> take_labels(std::map<std::string, std::string>& metadata,
                                          const std::string& output);

/// Throws unless the labels cover these numbers. Anyone may have written a file's metadata.
void check_labels(const Labels& labels, const TensorView& numbers, std::string_view output);

}  // namespace nnplay::session

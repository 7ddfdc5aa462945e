// What the models of ai.onnx.ml have in common: rows of features in, and scores and labels out.
//
// ONNX says little about two classes or one score. There, these follow ONNX Runtime, which is what
// the exporters are tested against.
#pragma once

#include "converter/import/expansion/call.h"

namespace nnplay::converter {

inline constexpr std::string_view kMlDomain = "ai.onnx.ml";

/// A matrix as it is, and a vector as its one row.
Value as_rows(Value x);

/// Numbers as a constant vector of `like`'s type, in its graph.
Value vector_like(Value like, const std::vector<double>& numbers);

/// The numbers of a tensor attribute, of any type. Empty if it is absent.
std::vector<double> tensor_numbers(const Call& call, std::string_view name);

/// Numbered as in TreeEnsemble.
enum class PostTransform : uint8_t { None, Softmax, Logistic, SoftmaxZero, Probit };

PostTransform post_transform_of(const Call& call);

/// The scores [n, columns] as a model returns them. Only Probit changes a single column.
Value transformed(Value scores, PostTransform transform);

/// The scores [n, 2] of two classes, from those of the second [n, 1]. The first class gets what is
/// left of 1 if they are probabilities, and otherwise their opposite.
Value scores_of_both(Value second, PostTransform transform, bool is_probability);

/// The class of each row's first highest score. A NaN wins only in the first place.
Value best_class(Value scores);

/// Class 1 where a condition [n, 1] holds, and otherwise 0.
Value class_by(Value condition);

/// A classifier's labels. Strings are numbered, and boundary/labels.h carries their text.
class ClassLabels {
 public:
  /// `integers` names the attribute that holds them if they are not strings.
  ClassLabels(const Call& call, std::string_view integers);

  int64_t count() const { return std::ssize(labels_); }
  Value of(Value classes) const;

 private:
  std::vector<int64_t> labels_;
};

}  // namespace nnplay::converter

// The operators of ai.onnx.ml that prepare a model's features, or name its results.
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "converter/import/expansion/subgraphs.h"
#include "converter/import/ml/scores.h"

namespace nnplay::converter {
namespace {

using enum ElementType;

/// The axis of x that the features lie along.
int feature_axis(Value x) {
  if (x.rank() == 0) invalid("its input must have an axis of features, but is a scalar");
  return std::min(x.rank() - 1, 1);
}

/// One number for each feature of x, or one for all, shaped to broadcast against it. The features
/// repeat through all that follows the first axis.
Value for_each_feature(Value x, Value numbers) {
  if (numbers.extent(0) == 1) return squeeze(numbers, {0});
  const int axis = feature_axis(x);
  const Dim count = require_equal(x.graph(), x.extent(axis), numbers.extent(0),
                                  "counts of the features and of the numbers for them");
  const Shape row = part_of(x.shape(), axis, x.rank());
  return reshape(broadcast_to(numbers, {element_count(part_of(row, 1, row.size())), count}), row);
}

Results scaler(const Call& call) {
  Value y = call.input(0).element() == F64 ? call.input(0) : cast(call.input(0), F32);
  if (call.has("offset")) y = y - for_each_feature(y, vector_like(y, call.reals("offset")));
  if (call.has("scale")) y = y * for_each_feature(y, vector_like(y, call.reals("scale")));
  return {converted(y, F32)};
}

Results normalizer(const Call& call) {
  const Value x = cast(call.input(0), F32);
  const Axes axes = {feature_axis(x)};
  enum { kMax, kL1, kL2 };
  const int kind = call.choice("norm", {"MAX", "L1", "L2"});
  const Value norm = kind == kMax
                         ? reduce(ReduceOp::Max, select(equal(x, x), x, lowest_like(x)), axes)
                     : kind == kL1 ? reduce(ReduceOp::Sum, apply(MapOp::Abs, x), axes)
                                   : apply(MapOp::Sqrt, reduce(ReduceOp::Sum, x * x, axes));
  return {x / select(equal(norm, 0.0), scalar_like(x, 1.0), norm)};
}

Results imputer(const Call& call) {
  const Value x = call.input(0);
  const bool is_real = is_float(x.element());
  const std::vector<double> reals = call.reals("imputed_value_floats");
  const std::vector<int64_t> integers = call.integers("imputed_value_int64s");
  const float real = call.real("replaced_value_float", 0);
  const int64_t integer = call.integer("replaced_value_int64", 0);
  if (is_real ? reals.empty() : integers.empty()) {
    invalid("it has no values to impute for {}", name_of(x.element()));
  }
  Value imputed = is_real ? vector_like(x, reals)
                          : constant(call.graph(), Tensor::of_integers(integers, x.element()));
  // If there is not one for each feature, the first serves for all.
  const Dim& features = x.extent(feature_axis(x));
  if (features.is_constant() && features != imputed.extent(0)) imputed = slice(imputed, 0, 0, 1);
  const Value is_missing = !is_real           ? equal(x, Dim(integer))
                           : std::isnan(real) ? not_equal(x, x)
                                              : equal(x, real);
  return {select(is_missing, for_each_feature(x, imputed), x)};
}

Results binarizer(const Call& call) {
  const Value x = call.input(0);
  const Value real = is_float(x.element()) ? x : cast(x, F64);
  return {cast(less(call.real("threshold", 0), real), x.element())};
}

Results array_feature_extractor(const Call& call) {
  const Value x = call.input(0);
  const Value indices = call.input(1);
  const Value y = take(x, reshape(indices, {element_count(indices.shape())}), -1);
  return {x.rank() == 1 ? unsqueeze(y, {0}) : y};
}

Results feature_vectorizer(const Call& call) {
  const std::vector<int64_t> widths = call.integers("inputdimensions");
  std::vector<Value> parts = call.inputs();
  if (widths.size() != parts.size() || std::ranges::min(widths) < 0) {
    invalid("inputdimensions must give a width to each of its {} inputs", parts.size());
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    const Value x = cast(parts[i], F32);
    const Value rows = x.rank() > 2 ? merge_axes(x, 1, x.rank()) : as_rows(x);
    parts[i] = pad(rows, 1, 0, widths[i] - rows.extent(1), scalar_like(x, 0.0));
  }
  return {concat(parts, 1)};
}

/// Which of the keys that are equal counts.
enum class Repeats : uint8_t { First, Last };

/// The position of each element of x among the keys, or their count if it is none of them.
template <class Key>
Value position_among(Value x, const std::vector<Key>& keys, Repeats repeats, bool finds_nan) {
  const int64_t none = std::ssize(keys);
  int64_t of_nan = none;
  std::map<Key, int64_t> by_key;
  for (int64_t i = 0; i < none; ++i) {
    const int64_t at = repeats == Repeats::Last ? i : none - 1 - i;
    (std::isnan(keys[at]) ? of_nan : by_key[keys[at]]) = at;
  }
  std::vector<Key> sorted;
  std::vector<int64_t> positions;
  for (const auto& [key, position] : by_key) {
    sorted.push_back(key);
    positions.push_back(position);
  }
  positions.push_back(none);
  const Tensor table(x.element(), {std::ssize(sorted)}, static_cast<const void*>(sorted.data()));
  const Value y =
      take(constant(x.graph(), Tensor::of_integers(positions)), find_among(table, x), 0);
  if (!finds_nan || of_nan == none) return y;
  return select(equal(x, x), y, scalar_like(y, Dim(of_nan)));
}

Value position_among(Value x, const Tensor& keys, Repeats repeats, bool finds_nan = false) {
  if (is_float(x.element()) || is_float(keys.type())) {
    return position_among(cast(x, F64), keys.reals(), repeats, finds_nan);
  }
  return position_among(cast(x, I64), keys.integers(), repeats, finds_nan);
}

[[noreturn]] void refuse_strings(std::string_view attribute) {
  refuse(
      "it looks up strings ({}), and nnplay computes on numbers only; encode them before the "
      "model, and export it with inputs of numbers",
      attribute);
}

Results one_hot_encoder(const Call& call) {
  if (!call.texts("cats_strings").empty()) refuse_strings("cats_strings");
  const Tensor categories = Tensor::of_integers(call.integers("cats_int64s"));
  const Value x = call.input(0);
  const Value whole =
      is_float(x.element()) ? apply(MapOp::Sign, x) * apply(MapOp::Floor, apply(MapOp::Abs, x)) : x;
  const Value position = position_among(whole, categories, Repeats::Last);
  if (!call.flag("zeros", true)) {
    const Value is_known = less(position, Dim(categories.count()));
    require(call.graph(), read_condition(reduce(ReduceOp::Min, is_known, axes_from(0, x.rank()))),
            "an input is none of its categories");
  }
  // One write a row costs less than a comparison with each category. An unknown one writes a 0.
  if (categories.count() == 0) invalid("it has no categories");
  const Value column = unsqueeze(position, {-1});
  const Value ones = cast(less(column, Dim(categories.count())), F32);
  Shape shape = x.shape();
  shape.push_back(categories.count());
  const Value inside = min(column, scalar_like(column, Dim(categories.count() - 1)));
  return {scatter(broadcast_to(scalar_like(ones, 0.0), shape), unsqueeze(inside, {-1}), ones,
                  along_axis(ones.rank(), x.rank()), ScatterOp::Replace)};
}

/// A LabelEncoder's keys or values, from whichever attribute has them, if they are numbers.
std::optional<Tensor> listed_numbers(const Call& call, const std::string& stem) {
  const std::vector<int64_t> integers = call.integers(stem + "_int64s");
  const std::vector<double> reals = call.reals(stem + "_floats");
  const std::optional<Tensor> tensor = call.tensor(stem + "_tensor");
  if (!integers.empty()) return Tensor::of_integers(integers);
  if (!reals.empty()) return Tensor::of_reals(reals);
  if (!tensor) return std::nullopt;
  if (computed_type(tensor->type()) != tensor->type()) invalid("its {} cannot be halves", stem);
  return tensor->reshaped({tensor->count()});
}

/// Maps integers to as many strings, or rather to the strings' positions: boundary/labels.h carries
/// their text. The default string comes last.
Results string_positions(const Call& call, const Tensor& keys, std::string_view strings,
                         Repeats repeats) {
  call.ignore({"default_string", "default_int64", "default_float"});
  if (std::ssize(call.texts(strings)) != keys.count()) invalid("it needs a string for each key");
  return {position_among(call.input(0), keys, repeats, call.opset() >= 4)};
}

Results category_mapper(const Call& call) {
  return string_positions(call, Tensor::of_integers(call.integers("cats_int64s")), "cats_strings",
                          Repeats::Last);
}

Results label_encoder(const Call& call) {
  if (call.has("classes_strings")) {
    std::vector<int64_t> keys(call.texts("classes_strings").size());
    std::iota(keys.begin(), keys.end(), 0);
    return string_positions(call, Tensor::of_integers(keys), "classes_strings", Repeats::First);
  }
  if (!call.texts("keys_strings").empty()) refuse_strings("keys_strings");
  const std::optional<Tensor> keys = listed_numbers(call, "keys");
  const std::optional<Tensor> values = listed_numbers(call, "values");
  if (!keys) invalid("it has no keys");
  const Repeats repeats = call.opset() >= 4 ? Repeats::Last : Repeats::First;
  if (!call.texts("values_strings").empty()) {
    return string_positions(call, *keys, "values_strings", repeats);
  }
  if (!values || values->count() != keys->count()) invalid("it needs a value for each key");

  call.ignore({"default_string", "default_int64", "default_float"});
  const Tensor fallback =
      call.tensor("default_tensor")
          .value_or(is_float(values->type())
                        ? Tensor::of_reals({call.real("default_float", -0.0F)})
                        : Tensor::of_integers({call.integer("default_int64", -1)}));
  const Value last = cast(reshape(constant(call.graph(), fallback), {1}), values->type());
  const Value table = concat({constant(call.graph(), *values), last}, 0);
  const Value position = position_among(call.input(0), *keys, repeats, call.opset() >= 4);
  return {{take(table, position, 0), values->type()}};
}

/// The scores stay a matrix, and boundary/labels.h carries the keys.
Results zip_map(const Call& call) {
  const Value scores = as_rows(call.input(0));
  require_equal(call.graph(), scores.extent(1), ClassLabels(call, "classlabels_int64s").count(),
                "counts of the scores and of the labels");
  return {scores};
}

constexpr Operator kFeatureRows[] = {
    {"ArrayFeatureExtractor", array_feature_extractor},
    {"Binarizer", binarizer},
    {"CategoryMapper", category_mapper, "From integers to an output's strings only."},
    {"FeatureVectorizer", feature_vectorizer},
    {"Imputer", imputer},
    {"LabelEncoder", label_encoder, "The keys must be numbers."},
    {"Normalizer", normalizer},
    {"OneHotEncoder", one_hot_encoder, "The categories must be integers."},
    {"Scaler", scaler},
    {"ZipMap", zip_map, "As an output only: see [classical models](classical-models.md)."},
};

}  // namespace

extern const Family kFeatureOperators = {"ai.onnx.ml: features", kFeatureRows, kMlDomain};

}  // namespace nnplay::converter

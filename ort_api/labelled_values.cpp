// Reading the strings and the maps that classifiers give. They stay numbers until they are asked
// for.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "ort_api/value.h"

namespace nnplay::ort {
namespace {

std::span<const int64_t> positions_in(const OrtValue& value) {
  if (element_type_of(value) != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
    reject("the tensor holds no strings");
  }
  return value.tensor.values<int64_t>();
}

const std::string& string_at(const OrtValue& value, size_t index) {
  const std::span<const int64_t> positions = positions_in(value);
  if (index >= positions.size()) {
    reject(fmt::format("{} is past the {} strings", index, positions.size()));
  }
  return value.labels->strings[positions[index]];
}

size_t total_length(const OrtValue& value) {
  size_t length = 0;
  for (const int64_t at : positions_in(value)) length += value.labels->strings[at].size();
  return length;
}

void check_room(size_t room, size_t needed, const char* unit) {
  if (room < needed) reject(fmt::format("there is room for {} {}, of {}", room, unit, needed));
}

void add_strings(OrtApi& api) {
  using Value = const OrtValue*;
  implement(api.GetStringTensorDataLength,
            [](Value value, size_t* out) { *out = total_length(*value); });
  implement(api.GetStringTensorElementLength,
            [](Value value, size_t index, size_t* out) { *out = string_at(*value, index).size(); });
  implement(api.GetStringTensorElement, [](Value value, size_t room, size_t index, void* out) {
    const std::string& text = string_at(*value, index);
    check_room(room, text.size(), "bytes");
    std::ranges::copy(text, static_cast<char*>(out));
  });
  implement(api.GetStringTensorContent,
            [](Value value, void* out, size_t room, size_t* offsets, size_t offset_count) {
              check_room(room, total_length(*value), "bytes");
              check_room(offset_count, positions_in(*value).size(), "offsets");
              size_t offset = 0;
              for (const int64_t at : positions_in(*value)) {
                const std::string& text = value->labels->strings[at];
                std::ranges::copy(text, static_cast<char*>(out) + offset);
                *offsets++ = std::exchange(offset, offset + text.size());
              }
            });
}

/// A map's items are its keys and its values.
size_t count_items(const OrtValue& value) {
  if (value.kind() == ONNX_TYPE_TENSOR) reject("the value is neither a sequence nor a map");
  return value.kind() == ONNX_TYPE_MAP ? 2 : value.tensor.shape()[0];
}

OrtValue map_in(const OrtValue& sequence, size_t row) {
  const size_t columns = sequence.labels->column_count;
  const float* scores = sequence.tensor.values<float>().data() + row * columns;
  return {{NNP_FLOAT32, scores, columns * sizeof(float), sequence.tensor.shape().last(1)},
          sequence.owner,
          sequence.labels};
}

OrtValue keys_of(const OrtValue& map) {
  const session::Labels& labels = *map.labels;
  const int64_t count = std::ssize(labels.columns);
  OrtValue keys = make_tensor(NNP_INT64, {&count, 1});
  auto* data = static_cast<int64_t*>(keys.data());
  if (labels.strings.empty()) {
    std::ranges::copy(labels.integers, data);
  } else {
    std::iota(data, data + count, 0);
    keys.labels = map.labels;
  }
  return keys;
}

OrtValue values_of(const OrtValue& map) {
  const int64_t count = std::ssize(map.labels->columns);
  OrtValue values = make_tensor(NNP_FLOAT32, {&count, 1});
  const std::span<const float> scores = map.tensor.values<float>();
  std::ranges::transform(map.labels->columns, static_cast<float*>(values.data()),
                         [&](size_t column) { return scores[column]; });
  return values;
}

OrtValue item_of(const OrtValue& value, int index) {
  const size_t count = count_items(value);
  if (index < 0 || std::cmp_greater_equal(index, count)) {
    reject(fmt::format("{} is none of the {} items", index, count));
  }
  if (value.kind() == ONNX_TYPE_SEQUENCE) return map_in(value, index);
  return index == 0 ? keys_of(value) : values_of(value);
}

}  // namespace

void add_labelled_values(OrtApi& api) {
  add_strings(api);
  implement(api.GetValueCount,
            [](const OrtValue* value, size_t* out) { *out = count_items(*value); });
  implement(api.GetValue, [](const OrtValue* value, int index, OrtAllocator*, OrtValue** out) {
    *out = new OrtValue(item_of(*value, index));
  });
}

}  // namespace nnplay::ort

#include "converter/user_input/npy.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "converter/user_input/elements.h"
#include "converter/user_input/text.h"

namespace nnplay {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kAlignment = 64;
constexpr size_t kMostNumpyAxes = 64;

struct TypeCode {
  nnp_type type;
  std::string_view code;
};

// NumPy has no bfloat16 of its own, and saves that of ml_dtypes as two opaque bytes.
constexpr TypeCode kTypeCodes[] = {{NNP_FLOAT32, "f4"},  {NNP_FLOAT64, "f8"}, {NNP_FLOAT16, "f2"},
                                   {NNP_BFLOAT16, "V2"}, {NNP_INT8, "i1"},    {NNP_INT16, "i2"},
                                   {NNP_INT32, "i4"},    {NNP_INT64, "i8"},   {NNP_UINT8, "u1"},
                                   {NNP_UINT16, "u2"},   {NNP_UINT32, "u4"},  {NNP_UINT64, "u8"},
                                   {NNP_BOOL, "b1"}};

[[noreturn]] void refuse_header(std::string_view key) {
  throw std::runtime_error(fmt::format("the .npy header has no valid '{}'", key));
}

/// Removes and returns the first `size` bytes of `rest`.
std::string_view take(std::string_view& rest, size_t size, const char* what) {
  if (size > rest.size()) {
    throw std::runtime_error(fmt::format(
        "the .npy file is cut off: expected {} bytes of {}, got {}", size, what, rest.size()));
  }
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return taken;
}

/// Removes all that precedes the elements. Returns the dictionary, without spaces and with one
/// kind of quote.
std::string take_dictionary(std::string_view& rest) {
  const int version = static_cast<uint8_t>(take(rest, kMagic.size() + 2, "header")[kMagic.size()]);
  if (version < 1 || version > 3) {
    throw std::runtime_error(fmt::format("expected .npy version 1 to 3, got {}", version));
  }
  const std::string_view length_field = take(rest, version == 1 ? 2 : 4, "header");
  uint32_t length = 0;
  std::memcpy(&length, length_field.data(), length_field.size());
  std::string dictionary(take(rest, length, "header"));
  std::erase(dictionary, ' ');
  std::replace(dictionary.begin(), dictionary.end(), '"', '\'');
  return dictionary;
}

/// The text from the value of `key` onwards.
std::string_view find_value(std::string_view dictionary, std::string_view key) {
  const std::string prefix = fmt::format("'{}':", key);
  const size_t start = dictionary.find(prefix);
  if (start == std::string_view::npos) refuse_header(key);
  return dictionary.substr(start + prefix.size());
}

/// The value of `key`, without the delimiters that it must have.
std::string_view find_enclosed(std::string_view dictionary, std::string_view key, char open,
                               char close) {
  const std::string_view value = find_value(dictionary, key);
  const size_t end = value.find(close, 1);
  if (!value.starts_with(open) || end == std::string_view::npos) refuse_header(key);
  return value.substr(1, end - 1);
}

nnp_type parse_type(std::string_view descr) {
  const size_t start = descr.find_first_of("<>|=") == 0;
  for (const auto& [type, code] : kTypeCodes) {
    if (descr.substr(start) == code) return type;
  }
  throw std::runtime_error(fmt::format(
      "expected an array of floats, integers or bools, got the NumPy type {}", quote(descr)));
}

std::vector<int64_t> parse_shape(std::string_view tuple) {
  std::vector<std::string> sizes = split(tuple, ',');
  if (sizes.back().empty()) sizes.pop_back();
  if (sizes.size() > kMostNumpyAxes) refuse_header("shape");
  std::vector<int64_t> shape;
  for (std::string& text : sizes) {
    if (text.ends_with('L')) text.pop_back();  // Python 2's long integers.
    const auto size = parse_number<int64_t>(text);
    if (!size || *size < 0) refuse_header("shape");
    shape.push_back(*size);
  }
  return shape;
}

/// Fills `array` from elements whose first axis varies fastest.
void copy_from_fortran_order(std::string_view elements, Array& array) {
  const size_t size = nnp_type_size(array.type);
  for (size_t i = 0; i < elements.size() / size; ++i) {
    size_t rest = i;
    size_t position = 0;
    for (const int64_t extent : array.shape) {
      position = position * extent + rest % extent;
      rest /= extent;
    }
    std::memcpy(&array.data[position * size], &elements[i * size], size);
  }
}

}  // namespace

bool is_npy(std::string_view file) { return file.starts_with(kMagic); }

Array decode_npy(std::string_view file) {
  const std::string dictionary = take_dictionary(file);
  if (find_value(dictionary, "descr").starts_with('[')) {
    throw std::runtime_error("the array has named fields; save one of them by itself");
  }
  const std::string_view descr = find_enclosed(dictionary, "descr", '\'', '\'');
  const std::string_view order = find_value(dictionary, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False")) refuse_header("fortran_order");

  Array array{parse_type(descr), parse_shape(find_enclosed(dictionary, "shape", '(', ')'))};
  const std::string_view elements = take(file, dense_bytes(array.type, array.shape), "data");
  const auto bytes = std::as_bytes(std::span(elements));
  array.data.assign(bytes.begin(), bytes.end());
  if (order.starts_with("True")) copy_from_fortran_order(elements, array);
  if (descr.starts_with('>')) {
    const ptrdiff_t size = nnp_type_size(array.type);
    for (auto at = array.data.begin(); at != array.data.end(); at += size) {
      std::reverse(at, at + size);
    }
  }
  // NumPy takes any other byte for true too, as a mask of 255 that is viewed as bool has.
  if (array.type == NNP_BOOL) {
    for (std::byte& element : array.data) element = std::min(element, std::byte{1});
  }
  return array;
}

std::string npy_header(nnp_type type, std::span<const int64_t> shape) {
  std::string_view code;
  for (const TypeCode& entry : kTypeCodes) {
    if (entry.type == type) code = entry.code;
  }
  std::string sizes;
  for (const int64_t size : shape) sizes += fmt::format("{}, ", size);
  std::string dictionary =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                  nnp_type_size(type) == 1 ? '|' : '<', code, sizes);

  constexpr size_t kPrefixSize = kMagic.size() + 4;  // Version 1.0, and a 16-bit length.
  while ((kPrefixSize + dictionary.size() + 1) % kAlignment != 0) dictionary += ' ';
  dictionary += '\n';
  const char fields[] = {1, 0, static_cast<char>(dictionary.size()),
                         static_cast<char>(dictionary.size() >> 8)};
  return std::string(kMagic).append(fields, sizeof fields) + dictionary;
}

}  // namespace nnplay

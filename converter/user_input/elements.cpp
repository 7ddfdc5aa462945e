#include "converter/user_input/elements.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "converter/user_input/text.h"
#include "kernels/portable/conversions.h"

namespace nnplay {
namespace {

template <typename T>
T load(const std::byte* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

/// Calls `visit` with a value of the C++ type. Returns false if `type` is not an integer.
template <typename Visit>
bool visit_integer(nnp_type type, Visit visit) {
  switch (type) {
    case NNP_UINT8: return visit(uint8_t{}), true;
    case NNP_INT8: return visit(int8_t{}), true;
    case NNP_UINT16: return visit(uint16_t{}), true;
    case NNP_INT16: return visit(int16_t{}), true;
    case NNP_UINT32: return visit(uint32_t{}), true;
    case NNP_INT32: return visit(int32_t{}), true;
    case NNP_UINT64: return visit(uint64_t{}), true;
    case NNP_INT64: return visit(int64_t{}), true;
    default: return false;
  }
}

bool is_integer(nnp_type type) {
  return visit_integer(type, [](auto) {});
}

double load_double(nnp_type type, const std::byte* element) {
  switch (type) {
    case NNP_FLOAT32: return load<float>(element);
    case NNP_FLOAT64: return load<double>(element);
    case NNP_FLOAT16: return nnp_from_f16(load<uint16_t>(element));
    case NNP_BFLOAT16: return nnp_from_bf16(load<uint16_t>(element));
    case NNP_BOOL: return load<uint8_t>(element) != 0;
    default: break;
  }
  double value = 0;
  visit_integer(type, [&]<typename T>(T) { value = load<T>(element); });
  return value;
}

[[noreturn]] void refuse(auto value, nnp_type type) {
  throw std::runtime_error(fmt::format("the value {} does not fit {}", value, nnp_type_name(type)));
}

/// `Wide` is int64_t or uint64_t.
template <typename Wide>
void store_integer(Wide value, nnp_type type, std::byte* element) {
  visit_integer(type, [&]<typename T>(T stored) {
    if (!std::in_range<T>(value)) refuse(value, type);
    stored = static_cast<T>(value);
    std::memcpy(element, &stored, sizeof stored);
  });
}

void store_float(double value, nnp_type type, std::byte* element) {
  if (is_integer(type)) {
    if (!(std::abs(value) < 0x1p63) || value != std::trunc(value)) refuse(value, type);
    return store_integer(static_cast<int64_t>(value), type, element);
  }
  if (type == NNP_FLOAT16) {
    const uint16_t bits = nnp_to_f16(nnp_round_to_odd(value));
    if (std::isfinite(value) && std::isinf(nnp_from_f16(bits))) refuse(value, type);
    std::memcpy(element, &bits, sizeof bits);
    return;
  }
  if (type == NNP_FLOAT64) {
    std::memcpy(element, &value, sizeof value);
    return;
  }
  if (std::isfinite(value) && std::abs(value) > std::numeric_limits<float>::max()) {
    refuse(value, type);
  }
  const auto single = static_cast<float>(value);
  std::memcpy(element, &single, sizeof single);
}

}  // namespace

size_t dense_bytes(nnp_type type, std::span<const int64_t> shape) {
  int64_t bytes = nnp_type_size(type);
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(bytes, size, &bytes)) {
      throw std::runtime_error(fmt::format("the shape {} is too large", format_shape(shape)));
    }
  }
  return bytes;
}

std::vector<double> to_doubles(const TensorView& tensor) {
  const size_t size = nnp_type_size(tensor.type());
  const std::span<const std::byte> bytes = tensor.bytes();
  std::vector<double> values(bytes.size() / size);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = load_double(tensor.type(), &bytes[i * size]);
  return values;
}

bool is_convertible(nnp_type from, nnp_type to) {
  if (from == NNP_BOOL || to == NNP_BOOL || to == NNP_BFLOAT16) return false;
  return from == NNP_INT64 || from == NNP_FLOAT64 || is_integer(from) == is_integer(to);
}

Array convert_elements(const Array& array, nnp_type type) {
  Array result{type, array.shape, std::vector<std::byte>(dense_bytes(type, array.shape))};
  const size_t from_size = nnp_type_size(array.type);
  const size_t to_size = nnp_type_size(type);
  for (size_t i = 0; i < array.data.size() / from_size; ++i) {
    const std::byte* from = &array.data[i * from_size];
    std::byte* to = &result.data[i * to_size];
    const bool integer = visit_integer(array.type, [&]<typename T>(T) {
      using Wide = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8 is a number
      const auto value = static_cast<Wide>(load<T>(from));
      if (is_integer(type)) return store_integer(value, type, to);
      store_float(static_cast<double>(value), type, to);
      const double stored = load_double(type, to);
      if (stored >= 0x1p63 || static_cast<Wide>(stored) != value) refuse(value, type);
    });
    if (!integer) store_float(load_double(array.type, from), type, to);
  }
  return result;
}

}  // namespace nnplay

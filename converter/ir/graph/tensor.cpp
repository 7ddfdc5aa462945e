#include "converter/ir/graph/tensor.h"

#include <algorithm>
#include <cmath>

#include "converter/base/error.h"
#include "converter/base/progress.h"
#include "nnplay/converter.hpp"

namespace nnplay::converter {
namespace {

/// Calls `visit` with a value of the C type that holds `type`.
template <class Visit>
auto with_c_type(ElementType type, const Visit& visit) {
  using enum ElementType;
  switch (type) {
    case F32: return visit(float{});
    case F64: return visit(double{});
    case I8: return visit(int8_t{});
    case I16: return visit(int16_t{});
    case I32: return visit(int32_t{});
    case I64: return visit(int64_t{});
    case Bool:
    case U8: return visit(uint8_t{});
    case U16: return visit(uint16_t{});
    case U32: return visit(uint32_t{});
    case U64: return visit(uint64_t{});
    default: invalid("a tensor of type {} cannot be used here", name_of(type));
  }
}

void check_index(int64_t index, int64_t count) {
  if (index < 0 || index >= count) invalid("a tensor of {} elements has too few", count);
}

int64_t saturated(double value) {
  constexpr double kLimit = 0x1p63;
  if (std::isnan(value)) return 0;
  if (value >= kLimit) return INT64_MAX;
  return value <= -kLimit ? INT64_MIN : static_cast<int64_t>(value);
}

template <class From>
Tensor converted(const std::vector<From>& values, ElementType type) {
  return with_c_type(type, [&]<class To>(To) {
    std::vector<To> elements;
    elements.reserve(values.size());
    for (const From value : values) {
      elements.push_back(type == ElementType::Bool ? To(value != 0) : static_cast<To>(value));
    }
    return Tensor(type, {std::ssize(values)}, elements.data());
  });
}

}  // namespace

int64_t checked_count(const std::vector<int64_t>& shape) {
  constexpr int64_t kMostElements = int64_t{1} << 60;
  // An extent of 0 excuses none of the others, which strides and steps still multiply.
  int64_t span = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) invalid("a tensor has the negative extent {}", extent);
    if (__builtin_mul_overflow(span, std::max<int64_t>(extent, 1), &span) ||
        span >= kMostElements) {
      invalid("a tensor has more than 2^60 elements");
    }
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : span;
}

std::shared_ptr<std::byte[]> allocate_bytes(int64_t size) {
  ProgressInForce::heartbeat();
  return std::shared_ptr<std::byte[]>(new std::byte[size]);
}

Tensor::Tensor(ElementType type, std::vector<int64_t> shape, const std::byte* data,
               std::shared_ptr<const void> owner)
    : type_(type),
      shape_(std::move(shape)),
      count_(checked_count(shape_)),
      data_(data),
      owner_(std::move(owner)) {}

Tensor::Tensor(ElementType type, std::vector<int64_t> shape, const void* data)
    : Tensor(type, std::move(shape), nullptr, nullptr) {
  const int64_t size = count_ * size_of(type);
  const auto copy = allocate_bytes(size);
  std::copy_n(static_cast<const std::byte*>(data), size, copy.get());
  data_ = copy.get();
  owner_ = copy;
}

Tensor Tensor::of_integers(const std::vector<int64_t>& values, ElementType type) {
  return converted(values, type);
}

Tensor Tensor::of_reals(const std::vector<double>& values, ElementType type) {
  if (is_float(type)) return converted(values, type);
  std::vector<int64_t> integers(values.size());
  std::transform(values.begin(), values.end(), integers.begin(), saturated);
  return converted(integers, type);
}

double Tensor::real(int64_t index) const {
  check_index(index, count_);
  return with_c_type(type_, [&]<class T>(T) { return static_cast<double>(at<T>(index)); });
}

int64_t Tensor::integer(int64_t index) const {
  check_index(index, count_);
  if (is_float(type_)) return saturated(real(index));
  return with_c_type(type_, [&]<class T>(T) { return static_cast<int64_t>(at<T>(index)); });
}

std::vector<double> Tensor::reals() const {
  std::vector<double> values(count_);
  for (int64_t i = 0; i < count_; ++i) values[i] = real(i);
  return values;
}

std::vector<int64_t> Tensor::integers() const {
  std::vector<int64_t> values(count_);
  for (int64_t i = 0; i < count_; ++i) values[i] = integer(i);
  return values;
}

size_t Tensor::hash() const {
  // Weights that differ nearly always do so this early, so the rest need not be read.
  constexpr size_t kHashedBytes = 256;
  const std::string_view start(reinterpret_cast<const char*>(data_),
                               std::min(bytes().size(), kHashedBytes));
  return std::hash<std::string_view>()(start) + count_;
}

bool Tensor::operator==(const Tensor& other) const {
  if (type_ != other.type_ || shape_ != other.shape_) return false;
  return data_ == other.data_ || count_ == 0 ||
         std::memcmp(data_, other.data_, bytes().size()) == 0;
}

Array array_of(const Tensor& tensor) {
  return {static_cast<nnp_type>(tensor.type()),
          tensor.shape(),
          {tensor.bytes().begin(), tensor.bytes().end()}};
}

}  // namespace nnplay::converter

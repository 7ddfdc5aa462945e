// Tensor: a value that is known at conversion.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "schema/element_type.h"

namespace nnplay {
struct Array;
}

namespace nnplay::converter {

/// Dense, row-major and immutable, so copies share their data. That data often lies in the mapped
/// ONNX file, where it is not aligned: read it through `at` or memcpy.
class Tensor {
 public:
  Tensor() = default;
  /// `owner` keeps `data` alive.
  Tensor(ElementType type, std::vector<int64_t> shape, const std::byte* data,
         std::shared_ptr<const void> owner);
  /// Copies `data`.
  Tensor(ElementType type, std::vector<int64_t> shape, const void* data);

  /// Converted as by a C cast. `type` is not a 16-bit float.
  static Tensor of_integers(const std::vector<int64_t>& values,
                            ElementType type = ElementType::I64);
  static Tensor of_reals(const std::vector<double>& values, ElementType type = ElementType::F32);

  ElementType type() const { return type_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  int64_t count() const { return count_; }
  std::span<const std::byte> bytes() const {
    return {data_, static_cast<size_t>(count_ * size_of(type_))};
  }

  template <class T>
  T at(int64_t index) const {
    T element;
    std::memcpy(&element, data_ + index * sizeof(T), sizeof(T));
    return element;
  }

  /// Elements of any type but the 16-bit floats, converted.
  double real(int64_t index) const;
  int64_t integer(int64_t index) const;
  std::vector<double> reals() const;
  std::vector<int64_t> integers() const;

  Tensor reshaped(std::vector<int64_t> shape) const {
    return {type_, std::move(shape), data_, owner_};
  }

  /// Bit for bit.
  bool operator==(const Tensor& other) const;
  size_t hash() const;

 private:
  ElementType type_ = ElementType::None;
  std::vector<int64_t> shape_;
  int64_t count_ = 0;
  const std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

/// The elements of a tensor of this shape. Fails for a negative extent or a count past 2^60.
int64_t checked_count(const std::vector<int64_t>& shape);

/// Uninitialised memory for a Tensor to own.
std::shared_ptr<std::byte[]> allocate_bytes(int64_t size);

/// A copy, as the public API hands tensors out.
Array array_of(const Tensor& tensor);

}  // namespace nnplay::converter

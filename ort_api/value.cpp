#include "ort_api/value.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "ort_api/memory.h"

namespace nnplay::ort {
namespace {

using Shape = std::span<const int64_t>;

size_t checked_bytes(nnp_type type, Shape shape) {
  int64_t bytes = nnp_type_size(type);
  if (bytes == 0) {
    throw Failure(ORT_NOT_IMPLEMENTED,
                  fmt::format("nnplay takes no tensors of {}, only numbers of 8 bits or more",
                              type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING
                                  ? "strings"
                                  : fmt::format("ONNX's type {}", type)));
  }
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(bytes, extent, &bytes)) {
      reject(fmt::format("no tensor has the shape [{}]", fmt::join(shape, ", ")));
    }
  }
  return bytes;
}

OrtValue borrow_tensor(void* data, size_t size, Shape shape, nnp_type type) {
  const size_t bytes = checked_bytes(type, shape);
  if (size < bytes || (data == nullptr && bytes > 0)) {
    reject(fmt::format("the tensor needs {} bytes, but has {}", bytes, data != nullptr ? size : 0));
  }
  return {{type, data, bytes, shape}};
}

std::shared_ptr<void> freed_by(OrtAllocator* allocator, void* data) {
  return {data, [allocator](void* memory) { allocator->Free(allocator, memory); }};
}

OrtValue allocate_tensor(OrtAllocator* allocator, Shape shape, nnp_type type) {
  if (is_own(allocator)) return make_tensor(type, shape);
  const size_t bytes = checked_bytes(type, shape);
  const std::shared_ptr<void> owner = freed_by(allocator, allocate(allocator, bytes));
  return {{type, owner.get(), bytes, shape}, owner};
}

void* element_at(const OrtValue& value, Shape place) {
  const Shape shape = value.tensor.shape();
  bool is_inside = place.size() == shape.size();
  int64_t offset = 0;
  for (size_t axis = 0; is_inside && axis < shape.size(); ++axis) {
    is_inside = place[axis] >= 0 && place[axis] < shape[axis];
    if (is_inside) offset = offset * shape[axis] + place[axis];
  }
  if (!is_inside) {
    reject(fmt::format("[{}] is no place in a tensor of [{}]", fmt::join(place, ", "),
                       fmt::join(shape, ", ")));
  }
  return static_cast<std::byte*>(value.data()) + offset * nnp_type_size(value.tensor.type());
}

}  // namespace

OrtValue make_tensor(nnp_type type, std::span<const int64_t> shape) {
  // One allocation holds the count of owners too, and aligning it here is quicker than in malloc.
  constexpr size_t kAlignment = 64;
  const size_t bytes = checked_bytes(type, shape);
  size_t room = bytes + kAlignment;
  std::shared_ptr<void> owner = std::make_shared_for_overwrite<std::byte[]>(room);
  void* data = owner.get();
  return {{type, std::align(kAlignment, bytes, data, room), bytes, shape}, std::move(owner)};
}

nnp_type element_type_of(const OrtValue& value) {
  if (value.kind() != ONNX_TYPE_TENSOR) reject("the value is no tensor");
  return value.labels ? nnp_type{ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING} : value.tensor.type();
}

const OrtValue& numbers_in(const OrtValue* value) {
  if (value->labels) reject("the value holds strings or maps, where numbers are needed");
  return *value;
}

void add_values(OrtApi& api) {
  using Value = const OrtValue*;
  implement(api.CreateTensorAsOrtValue, [](OrtAllocator* allocator, const int64_t* shape,
                                           size_t rank, nnp_type type, OrtValue** out) {
    *out = new OrtValue(allocate_tensor(allocator, {shape, rank}, type));
  });
  implement(api.CreateTensorWithDataAsOrtValue,
            [](const OrtMemoryInfo*, void* data, size_t size, const int64_t* shape, size_t rank,
               nnp_type type, OrtValue** out) {
              *out = new OrtValue(borrow_tensor(data, size, {shape, rank}, type));
            });
  implement(api.CreateTensorWithDataAndDeleterAsOrtValue,
            [](OrtAllocator* deleter, void* data, size_t size, const int64_t* shape, size_t rank,
               nnp_type type, OrtValue** out) {
              *out = new OrtValue{borrow_tensor(data, size, {shape, rank}, type).tensor,
                                  freed_by(deleter, data)};
            });
  release_by_delete(api.ReleaseValue);

  implement(api.IsTensor,
            [](Value value, int* out) { *out = value->kind() == ONNX_TYPE_TENSOR ? 1 : 0; });
  implement(api.HasValue, [](Value, int* out) { *out = 1; });
  implement(api.IsSparseTensor, [](Value, int* out) { *out = 0; });
  implement(api.GetValueType, [](Value value, ONNXType* out) { *out = value->kind(); });
  implement(api.GetTensorMutableData,
            [](Value value, void** out) { *out = numbers_in(value).data(); });
  implement(api.GetTensorData,
            [](Value value, const void** out) { *out = numbers_in(value).data(); });
  implement(api.GetTensorSizeInBytes,
            [](Value value, size_t* out) { *out = numbers_in(value).tensor.byte_size(); });
  implement(api.GetTensorMemoryInfo, [](Value, const OrtMemoryInfo** out) { *out = cpu_memory(); });
  implement(api.TensorAt, [](Value value, const int64_t* place, size_t rank, void** out) {
    *out = element_at(numbers_in(value), {place, rank});
  });
  implement(api.GetTensorElementTypeAndShapeDataReference,
            [](Value value, ONNXTensorElementDataType* type, const int64_t** shape, size_t* rank) {
              *type = static_cast<ONNXTensorElementDataType>(element_type_of(*value));
              *rank = value->tensor.rank();
              *shape = *rank > 0 ? value->tensor.shape().data() : nullptr;
            });
}

}  // namespace nnplay::ort

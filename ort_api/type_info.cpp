#include "ort_api/type_info.h"

#include "ort_api/value.h"

namespace nnplay::ort {
namespace {

OrtTensorTypeAndShapeInfo tensor_info_of(const OrtValue& value) {
  OrtTensorTypeAndShapeInfo info{value.tensor.type()};
  info.axes.reserve(value.tensor.rank());
  for (const int64_t extent : value.tensor.shape()) info.axes.push_back({extent});
  return info;
}

/// -1 if an axis is dynamic.
int64_t count_elements(const OrtTensorTypeAndShapeInfo& info) {
  int64_t count = 1;
  for (const session::Axis& axis : info.axes) {
    if (axis.extent < 0) return -1;
    if (__builtin_mul_overflow(count, axis.extent, &count)) reject("the shape is too large");
  }
  return count;
}

void add_tensor_infos(OrtApi& api) {
  using Info = OrtTensorTypeAndShapeInfo;
  create_default(api.CreateTensorTypeAndShapeInfo);
  implement(api.GetTensorTypeAndShape,
            [](const OrtValue* value, Info** out) { *out = new Info(tensor_info_of(*value)); });
  release_by_delete(api.ReleaseTensorTypeAndShapeInfo);

  implement(api.SetTensorElementType, [](Info* info, nnp_type type) { info->type = type; });
  implement(api.SetDimensions, [](Info* info, const int64_t* extents, size_t rank) {
    info->axes.resize(rank);
    for (size_t i = 0; i < rank; ++i) info->axes[i].extent = extents[i];
  });
  implement(api.SetSymbolicDimensions, [](Info* info, const char** names, size_t count) {
    info->axes.resize(std::max(count, info->axes.size()));
    for (size_t i = 0; i < count; ++i) info->axes[i].name = names[i];
  });

  implement(api.GetTensorElementType, [](const Info* info, ONNXTensorElementDataType* out) {
    *out = static_cast<ONNXTensorElementDataType>(info->type);
  });
  implement(api.TensorTypeAndShape_HasShape, [](const Info* info) { return info->has_shape; });
  implement(api.GetDimensionsCount,
            [](const Info* info, size_t* out) { *out = info->axes.size(); });
  implement(api.GetDimensions, [](const Info* info, int64_t* out, size_t room) {
    for (size_t i = 0; i < std::min(room, info->axes.size()); ++i) out[i] = info->axes[i].extent;
  });
  implement(api.GetSymbolicDimensions, [](const Info* info, const char** out, size_t room) {
    for (size_t i = 0; i < std::min(room, info->axes.size()); ++i) {
      out[i] = info->axes[i].name.c_str();
    }
  });
  implement(api.GetTensorShapeElementCount,
            [](const Info* info, size_t* out) { *out = count_elements(*info); });
}

}  // namespace

OrtTypeInfo type_info_of(const session::Port& port) {
  return {{port.type, port.shape.value_or(std::vector<session::Axis>{}), port.shape.has_value()}};
}

void add_type_infos(OrtApi& api) {
  using Info = const OrtTypeInfo*;
  add_tensor_infos(api);
  implement(api.GetTypeInfo, [](const OrtValue* value, OrtTypeInfo** out) {
    *out = new OrtTypeInfo{tensor_info_of(*value)};
  });
  release_by_delete(api.ReleaseTypeInfo);
  implement(api.GetOnnxTypeFromTypeInfo, [](Info, ONNXType* out) { *out = ONNX_TYPE_TENSOR; });
  implement(api.CastTypeInfoToTensorInfo, [](Info info, auto** out) { *out = &info->tensor; });
  const auto is_none = [](Info, auto** out) { *out = nullptr; };
  implement(api.CastTypeInfoToMapTypeInfo, is_none);
  implement(api.CastTypeInfoToSequenceTypeInfo, is_none);
  implement(api.CastTypeInfoToOptionalTypeInfo, is_none);
  implement(api.GetDenotationFromTypeInfo, [](Info, const char** out, size_t* size) {
    *out = "";
    *size = 0;
  });
}

}  // namespace nnplay::ort

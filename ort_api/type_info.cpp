#include "ort_api/type_info.h"

#include <array>

#include "ort_api/value.h"

namespace nnplay::ort {
namespace {

OrtTensorTypeAndShapeInfo tensor_info_of(const OrtValue& value) {
  OrtTensorTypeAndShapeInfo info{element_type_of(value)};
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

OrtMapTypeInfo map_info_of(const session::Labels& keys) {
  return {keys.strings.empty() ? ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64
                               : ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING};
}

OrtTypeInfo type_info_of(const OrtValue& value) {
  if (value.kind() == ONNX_TYPE_TENSOR) return {tensor_info_of(value)};
  const OrtMapTypeInfo map = map_info_of(*value.labels);
  return value.kind() == ONNX_TYPE_MAP ? OrtTypeInfo{map} : OrtTypeInfo{OrtSequenceTypeInfo{map}};
}

void add_container_infos(OrtApi& api) {
  implement(api.GetSequenceElementType, [](const OrtSequenceTypeInfo* info, OrtTypeInfo** out) {
    *out = new OrtTypeInfo{info->item};
  });
  implement(api.GetMapKeyType, [](const OrtMapTypeInfo* info, ONNXTensorElementDataType* out) {
    *out = static_cast<ONNXTensorElementDataType>(info->key_type);
  });
  implement(api.GetMapValueType, [](const OrtMapTypeInfo*, OrtTypeInfo** out) {
    *out = new OrtTypeInfo{OrtTensorTypeAndShapeInfo{NNP_FLOAT32}};
  });
}

}  // namespace

OrtTypeInfo type_info_of(const session::Port& port) {
  if (port.labels && port.labels->are_keys) return {OrtSequenceTypeInfo{map_info_of(*port.labels)}};
  return {OrtTensorTypeAndShapeInfo{
      port.labels ? nnp_type{ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING} : port.type,
      port.shape.value_or(std::vector<session::Axis>{}), port.shape.has_value()}};
}

void add_type_infos(OrtApi& api) {
  using Info = const OrtTypeInfo*;
  add_tensor_infos(api);
  add_container_infos(api);
  implement(api.GetTypeInfo, [](const OrtValue* value, OrtTypeInfo** out) {
    *out = new OrtTypeInfo(type_info_of(*value));
  });
  release_by_delete(api.ReleaseTypeInfo);
  implement(api.GetOnnxTypeFromTypeInfo, [](Info info, ONNXType* out) {
    *out = std::array{ONNX_TYPE_TENSOR, ONNX_TYPE_SEQUENCE, ONNX_TYPE_MAP}[info->of.index()];
  });
  const auto cast = []<class Kind>(Info info, const Kind** out) {
    *out = std::get_if<Kind>(&info->of);
  };
  implement(api.CastTypeInfoToTensorInfo, cast);
  implement(api.CastTypeInfoToSequenceTypeInfo, cast);
  implement(api.CastTypeInfoToMapTypeInfo, cast);
  implement(api.CastTypeInfoToOptionalTypeInfo, [](Info, auto** out) { *out = nullptr; });
  implement(api.GetDenotationFromTypeInfo, [](Info, const char** out, size_t* size) {
    *out = "";
    *size = 0;
  });
}

}  // namespace nnplay::ort

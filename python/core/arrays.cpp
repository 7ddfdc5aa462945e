// NumPy's C API makes and reads an array several times faster than the portable protocols do, which
// is most of a call to a small model.
#include "python/core/arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include "converter/session/variant.h"
#include "python/core/gil.h"
#include "python/core/text.h"

namespace nnplay::python {
namespace {

static_assert(sizeof(npy_intp) == sizeof(int64_t), "shapes are passed on as they are");

struct ElementType {
  nnp_type type;
  int numpy;
  char numpy_kind;
  nb::dlpack::dtype_code dlpack;
};

using Code = nb::dlpack::dtype_code;
constexpr ElementType kElementTypes[] = {
    {NNP_FLOAT32, NPY_FLOAT32, 'f', Code::Float}, {NNP_INT64, NPY_INT64, 'i', Code::Int},
    {NNP_UINT8, NPY_UINT8, 'u', Code::UInt},      {NNP_INT32, NPY_INT32, 'i', Code::Int},
    {NNP_BOOL, NPY_BOOL, 'b', Code::Bool},        {NNP_FLOAT16, NPY_FLOAT16, 'f', Code::Float},
    {NNP_FLOAT64, NPY_FLOAT64, 'f', Code::Float}, {NNP_INT8, NPY_INT8, 'i', Code::Int},
    {NNP_INT16, NPY_INT16, 'i', Code::Int},       {NNP_UINT16, NPY_UINT16, 'u', Code::UInt},
    {NNP_UINT32, NPY_UINT32, 'u', Code::UInt},    {NNP_UINT64, NPY_UINT64, 'u', Code::UInt},
    {NNP_BFLOAT16, NPY_NOTYPE, 0, Code::Bfloat}};

/// The byte size that a borrowed array is given. NumPy or DLPack guarantees that all the elements
/// which its strides reach exist, so the player need not check them against a size.
constexpr uint64_t kAllReadable = UINT64_MAX;
/// Copying this much takes about as long as Gil::kBrief.
constexpr size_t kBriefCopyBytes = 256 << 10;

nb::object from_python_side(const char* function) {
  return nb::module_::import_("nnplay._arrays").attr(function);
}

PyArrayObject* as_numpy(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

[[noreturn]] void refuse_value(std::string_view name, const std::string& reason) {
  throw Error(NNP_INVALID_INPUT, "\"" + std::string(name) + "\": " + reason);
}

void check_rank(size_t rank, std::string_view name) {
  if (rank <= TensorView::Axes::kCapacity) return;
  refuse_value(name, "got " + std::to_string(rank) + " axes, more than any model takes");
}

nnp_type type_of_numpy(nb::handle array, std::string_view name) {
  const char kind = PyArray_DESCR(as_numpy(array))->kind;
  const npy_intp size = PyArray_ITEMSIZE(as_numpy(array));
  if (!PyArray_ISUSERDEF(as_numpy(array))) {
    for (const ElementType& entry : kElementTypes) {
      if (entry.numpy_kind == kind && nnp_type_size(entry.type) == size) return entry.type;
    }
  }
  const std::string type = from_str(array.attr("dtype").attr("name"));
  if (type == "bfloat16") return NNP_BFLOAT16;
  refuse_value(name, "got type " + type + ", which nnplay does not have; convert it with astype");
}

/// Returns a new reference, which the caller owns.
PyArray_Descr* numpy_type(nnp_type type) {
  if (type == NNP_BFLOAT16) {
    return reinterpret_cast<PyArray_Descr*>(
        from_python_side("dtype_of")("bfloat16").release().ptr());
  }
  return PyArray_DescrFromType(std::ranges::find(kElementTypes, type, &ElementType::type)->numpy);
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

BorrowedTensor::BorrowedTensor(nb::handle value, nnp_type type, std::string_view name) {
  if (PyArray_Check(value.ptr())) {
    if (PyArray_ISNOTSWAPPED(as_numpy(value))) array_ = nb::borrow(value);
  } else if (!PyArray_IsScalar(value.ptr(), Generic) &&
             nb::try_cast(value, dlpack_, /*convert=*/false) && dlpack_.is_valid()) {
    view_dlpack(name);
    return;
  }
  if (!array_.is_valid()) {
    const char* type_name = type != 0 ? nnp_type_name(type) : "";
    array_ = from_python_side("to_ndarray")(value, type_name, to_str(name));
  }
  view_numpy(name);
}

void BorrowedTensor::view_numpy(std::string_view name) {
  PyArrayObject* array = as_numpy(array_);
  const auto rank = static_cast<size_t>(PyArray_NDIM(array));
  check_rank(rank, name);
  const auto axes = [](const npy_intp* values, size_t count) {
    return std::span(reinterpret_cast<const int64_t*>(values), count);
  };
  view_ = TensorView(type_of_numpy(array_, name), PyArray_DATA(array), kAllReadable,
                     axes(PyArray_DIMS(array), rank),
                     axes(PyArray_STRIDES(array), PyArray_IS_C_CONTIGUOUS(array) ? 0 : rank));
}

void BorrowedTensor::view_dlpack(std::string_view name) {
  const nb::dlpack::dtype given = dlpack_.dtype();
  const auto* entry = std::ranges::find_if(kElementTypes, [&](const ElementType& known) {
    return given.code == static_cast<uint8_t>(known.dlpack) && given.lanes == 1 &&
           given.bits == 8 * nnp_type_size(known.type);
  });
  if (entry == std::end(kElementTypes)) refuse_value(name, "got a type that nnplay does not have");
  const size_t rank = dlpack_.ndim();
  check_rank(rank, name);

  std::array<int64_t, TensorView::Axes::kCapacity> strides;
  bool dense = true;
  int64_t dense_stride = 1;
  for (size_t i = rank; i-- > 0;) {
    strides[i] = dlpack_.stride(i) * (given.bits / 8);
    dense = dense && dlpack_.stride(i) == dense_stride;
    dense_stride *= dlpack_.shape_ptr()[i];
  }
  view_ =
      TensorView(entry->type, dlpack_.data(), kAllReadable, std::span(dlpack_.shape_ptr(), rank),
                 std::span(strides.data(), dense ? 0 : rank));
}

Array to_array(nb::handle value, nnp_type type, std::string_view name) {
  return session::copy_of(BorrowedTensor(value, type, name).view());
}

nb::object numpy_around(const TensorView& tensor, nb::handle owner) {
  nb::object array = nb::steal(PyArray_NewFromDescr(
      &PyArray_Type, numpy_type(tensor.type()), static_cast<int>(tensor.rank()),
      reinterpret_cast<const npy_intp*>(tensor.shape().data()), nullptr,
      const_cast<void*>(tensor.data()), NPY_ARRAY_CARRAY, nullptr));
  if (!array.is_valid() || PyArray_SetBaseObject(as_numpy(array), owner.inc_ref().ptr()) != 0) {
    throw nb::python_error();
  }
  return array;
}

nb::object to_numpy(const TensorView& tensor) {
  nb::object array = nb::steal(PyArray_NewFromDescr(
      &PyArray_Type, numpy_type(tensor.type()), static_cast<int>(tensor.rank()),
      reinterpret_cast<const npy_intp*>(tensor.shape().data()), nullptr, nullptr, 0, nullptr));
  if (!array.is_valid()) throw nb::python_error();
  const std::span<const std::byte> bytes = tensor.bytes();
  auto* data = static_cast<std::byte*>(PyArray_DATA(as_numpy(array)));
  // Not std::ranges::copy, which in GCC 12 takes constant bytes one at a time.
  const auto copy = [&] { std::copy_n(bytes.data(), bytes.size(), data); };
  bytes.size() <= kBriefCopyBytes ? copy() : without_gil(copy);
  return array;
}

}  // namespace nnplay::python

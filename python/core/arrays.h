// Between Python's arrays and nnplay's tensors.
#pragma once

#include <nanobind/ndarray.h>

#include <string_view>

#include "nnplay/converter.hpp"
#include "nnplay/nnplay.hpp"
#include "python/core/bindings.h"

namespace nnplay::python {

/// Must be called before anything else in this file is used.
void import_numpy();

/// A view of a Python object's elements, which it keeps alive. NumPy arrays and DLPack tensors are
/// not copied, whatever their strides.
class BorrowedTensor {
 public:
  /// Lists and scalars, which have no type of their own, get `type`; or NumPy's choice if that
  /// is 0. Messages call the value `name`. Throws Error.
  BorrowedTensor(nb::handle value, nnp_type type, std::string_view name);

  const TensorView& view() const { return view_; }

 private:
  void view_numpy(std::string_view name);
  void view_dlpack(std::string_view name);

  nb::object array_;
  nb::ndarray<nb::ro, nb::device::cpu> dlpack_;
  TensorView view_;
};

/// A dense copy, with the arguments of BorrowedTensor.
Array to_array(nb::handle value, nnp_type type, std::string_view name);

/// A NumPy array with its own copy of a dense tensor.
nb::object to_numpy(const TensorView& tensor);
/// One that uses the tensor's memory, and keeps its `owner` alive.
nb::object numpy_around(const TensorView& tensor, nb::handle owner);

}  // namespace nnplay::python

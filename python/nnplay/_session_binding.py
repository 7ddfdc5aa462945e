"""ONNX Runtime's OrtValue and IOBinding, as thin wrappers of NumPy arrays."""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from ._arrays import Array, dtype_numbered, element_number, onnx_type_name
from ._errors import InvalidInput, Unsupported

ElementType = DTypeLike | int
"""A NumPy type, or ONNX's number for one."""


class OrtValue:
    """A tensor on the CPU, which shares the memory of the array that it is made from."""

    def __init__(self, array: Array) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        _check_device(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        """Takes the array's bits for another type of the same size, such as bfloat16."""
        dtype = dtype_numbered(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise InvalidInput(f"{dtype} and {data.dtype} differ in size")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        _check_device(device_type)
        return cls(np.zeros(shape, _dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        return cls(np.from_dlpack(data))

    def numpy(self) -> Array:
        return self._array

    def update_inplace(self, data: "Array | OrtValue") -> None:
        array = np.asarray(data)
        if array.dtype != self._array.dtype or array.size != self._array.size:
            raise InvalidInput(f"expected {_described(self._array)}, got {_described(array)}")
        self._array[...] = array.reshape(self._array.shape)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return onnx_type_name(self._array.dtype.name)

    def element_type(self) -> int:
        return element_number(self._array.dtype)

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def has_value(self) -> bool:
        return True

    def _get_c_value(self) -> Self:
        """ONNX Runtime's value wraps a native one, which clients reach. Ours is both."""
        return self

    _ortvalue = property(_get_c_value)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __dlpack__(self, **keywords: Any) -> Any:
        return self._array.__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()


class IOBinding:
    """The inputs and outputs of `run_with_iobinding`. Memory given by address must outlive it."""

    def __init__(self, session: object = None) -> None:
        self._inputs: dict[str, Any] = {}
        # In the order in which they were bound. None asks for a new array in each run.
        self._outputs: dict[str, OrtValue | None] = {}
        self._results: list[OrtValue] | None = None

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue.numpy()

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _check_device(device_type)
        self._inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _check_device(device_type)
        if buffer_ptr is None:
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise ValueError("buffer_ptr needs element_type and shape")
        else:
            self._outputs[name] = OrtValue(_array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        if self._results is None:
            raise InvalidInput("there are no outputs yet; call run_with_iobinding first")
        return list(self._results)

    get_outputs_as_ortvaluevector = get_outputs

    @property
    def _iobinding(self) -> Self:
        """As OrtValue._ortvalue."""
        return self

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results = None

    def synchronize_inputs(self) -> None:
        """Has no effect on the CPU."""

    def synchronize_outputs(self) -> None:
        """Has no effect on the CPU."""

    def _dense_outputs(self) -> list[Array | None]:
        """For each output, its bound array if a run can write straight into that."""
        arrays = [bound.numpy() if bound else None for bound in self._outputs.values()]
        return [
            x if x is not None and x.flags.carray and x.dtype.isnative else None for x in arrays
        ]

    def _deliver(self, arrays: Sequence[Array]) -> None:
        """Takes a run's outputs. Those that it has not written itself are copied, all or none."""
        pairs = list(zip(self._outputs.items(), arrays, strict=True))
        copies = [
            (name, bound.numpy(), array)
            for (name, bound), array in pairs
            if bound is not None and bound.numpy() is not array
        ]
        for name, target, array in copies:
            if target.dtype != array.dtype or target.shape != array.shape:
                raise InvalidInput(
                    f'output "{name}" is {_described(array)}, but is bound to {_described(target)}'
                )
        for _, target, array in copies:
            target[...] = array
        self._results = [bound or OrtValue(array) for (_, bound), array in pairs]


SessionIOBinding = IOBinding


def _check_device(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise Unsupported(f'nnplay has no device {device_type!r}; use "cpu"')


def _dtype(element_type: ElementType) -> np.dtype[Any]:
    return dtype_numbered(element_type) if isinstance(element_type, int) else np.dtype(element_type)


def _described(array: Array) -> str:
    return f"{array.dtype}{list(array.shape)}"


def _array_at(address: int, element_type: ElementType, shape: Sequence[int]) -> Array:
    dtype = _dtype(element_type)
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return np.empty(shape, dtype)
    if not address:
        raise ValueError("buffer_ptr is null")
    # Not through ctypes, which makes a class for each size: a growing cache has many.
    memory = {"version": 3, "data": (address, False), "typestr": "|u1", "shape": (int(size),)}
    return np.ndarray(shape, dtype, np.asarray(SimpleNamespace(__array_interface__=memory)))

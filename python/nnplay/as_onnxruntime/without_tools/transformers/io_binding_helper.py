"""Translates between the names of element types, such as "tensor(float)", and the types."""

from typing import Any

import numpy as np

from nnplay._arrays import dtype_of, type_named


class TypeHelper:
    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> type:
        return dtype_of(type_named(ort_type)).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        import torch

        return getattr(torch, type_named(ort_type))

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: Any) -> Any:
        import torch

        return getattr(torch, np.dtype(numpy_type).name)

    @staticmethod
    def torch_type_to_numpy_type(torch_type: Any) -> type:
        return dtype_of(str(torch_type).removeprefix("torch.")).type

    @staticmethod
    def get_input_type(ort_session: Any, name: str) -> str:
        return _type_of(name, ort_session.get_inputs())

    @staticmethod
    def get_output_type(ort_session: Any, name: str) -> str:
        return _type_of(name, ort_session.get_outputs())

    @staticmethod
    def get_io_numpy_type_map(ort_session: Any) -> dict[str, type]:
        ports = [*ort_session.get_inputs(), *ort_session.get_outputs()]
        return {port.name: TypeHelper.ort_type_to_numpy_type(port.type) for port in ports}


def _type_of(name: str, ports: list[Any]) -> str:
    for port in ports:
        if port.name == name:
            return port.type
    raise ValueError(f'the model has no "{name}"')

"""ONNX Runtime's inner modules. Clients reach them as attributes too, without importing them."""

from . import (  # noqa: F401
    _pybind_state,
    build_and_package_info,
    onnxruntime_inference_collection,
    onnxruntime_pybind11_state,
)

"""Compiles ONNX models, and runs them on the CPU.

>>> model = nnplay.convert("model.onnx", "model.nnp")
>>> (scores,) = nnplay.Player(model).run(picture)

A script for ONNX Runtime needs only `import nnplay as ort`, and a package `replace_onnxruntime()`.
"""

from . import _core
from ._authoring.graph import Graph
from ._authoring.handles import Node, Subgraph, Use, Value
from ._conversion import convert
from ._errors import (
    Cancelled,
    ConvertError,
    ConvertWarning,
    DeadlineExceeded,
    Error,
    FileError,
    InvalidInput,
    InvalidModel,
    LayerError,
    LimitExceeded,
    OutOfMemory,
    Unsupported,
)
from ._model import Model, Port, Step
from ._options import ConvertOptions
from ._player import Cancellation, Player, StepProfile
from ._seeds import set_seed
from ._session import InferenceSession, ModelMetadata, NodeArg
from ._session_binding import IOBinding, OrtValue, SessionIOBinding
from ._session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from ._summary import CompactReport, ConvertSummary, LayerReport, OutputError
from ._tools import get_include
from .as_onnxruntime import replace_onnxruntime

__version__: str = _core.version()

__all__ = [
    "Cancellation",
    "Cancelled",
    "CompactReport",
    "ConvertError",
    "ConvertOptions",
    "ConvertSummary",
    "ConvertWarning",
    "DeadlineExceeded",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "FileError",
    "Graph",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidInput",
    "InvalidModel",
    "LayerError",
    "LayerReport",
    "LimitExceeded",
    "Model",
    "ModelMetadata",
    "Node",
    "NodeArg",
    "OrtValue",
    "OutOfMemory",
    "OutputError",
    "Player",
    "Port",
    "RunOptions",
    "SessionIOBinding",
    "SessionOptions",
    "Step",
    "StepProfile",
    "Subgraph",
    "Unsupported",
    "Use",
    "Value",
    "convert",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_include",
    "replace_onnxruntime",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]

"""The names that both `onnxruntime` and its `capi` modules have."""

# ruff: noqa: F401

from .._seeds import set_seed
from .._session import ModelMetadata, NodeArg
from .._session_binding import IOBinding, OrtValue, SessionIOBinding
from .._session_options import (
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
from ._environment import (
    OrtAllocatorType,
    OrtArenaCfg,
    OrtMemoryInfo,
    OrtMemType,
    create_and_register_allocator,
    get_build_info,
    get_version_string,
    has_collective_ops,
    preload_dlls,
    set_global_thread_pool_sizes,
)
from ._session import InferenceSession

"""ONNX Runtime's options and module-level functions, for scripts that were written for it."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array
from ._errors import Error
from ._player import Cancellation

CPU_PROVIDER = "CPUExecutionProvider"


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class _NoEntry(Error, KeyError):
    pass


class _ConfigEntries(dict[str, str]):
    def __missing__(self, key: str) -> str:
        """ONNX Runtime's clients expect a RuntimeError."""
        raise _NoEntry(f"there is no config entry {key}")


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """The first four have an effect. The rest tune what nnplay does not have, and are only kept."""

    intra_op_num_threads: int = 0
    """0 or less uses the CPUs that the process may."""
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    """ORT_DISABLE_ALL runs no passes, and any other level runs all."""
    optimized_model_filepath: str = ""
    """Where to write the .nnp file, which a later session can open. A name that ends in .onnx gets
    the ONNX model instead."""
    enable_profiling: bool = False
    """Gives a warning that names Player.profile."""

    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    profile_file_prefix: str = "onnxruntime_profile_"
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0

    _dims: dict[str, int] = field(default_factory=dict, init=False)
    _entries: dict[str, str] = field(default_factory=_ConfigEntries, init=False)
    _initializers: dict[str, Array] = field(default_factory=dict, init=False, compare=False)

    def add_initializer(self, name: str, ort_value: ArrayLike) -> None:
        """Replaces the model's initializer of this name."""
        self._initializers[name] = np.array(ort_value)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fixes the inputs' axes of this name."""
        self._dims[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Has no effect: such axes stay dynamic."""

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def has_providers(self) -> bool:
        return False


@dataclass(slots=True, kw_only=True)
class RunOptions:
    """Only `terminate` has an effect."""

    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    only_execute_path_to_fetches: bool = False

    _cancellation: Cancellation = field(default_factory=Cancellation, init=False, compare=False)
    _entries: dict[str, str] = field(default_factory=_ConfigEntries, init=False)

    @property
    def terminate(self) -> bool:
        """Any thread may set it, to stop the runs that have these options."""
        return self._cancellation.cancelled

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._cancellation._core.set(bool(value))

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entries[key]


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


get_all_providers = get_available_providers


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(level: int) -> None:
    """Has no effect: nnplay logs nothing."""


def set_default_logger_verbosity(level: int) -> None:
    """Has no effect: nnplay logs nothing."""


def enable_telemetry_events() -> None:
    """Has no effect: nnplay sends nothing."""


def disable_telemetry_events() -> None:
    """Has no effect: nnplay sends nothing."""

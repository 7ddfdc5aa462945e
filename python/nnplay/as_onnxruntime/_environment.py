"""What clients ask of ONNX Runtime's process-wide environment, which nnplay does not have."""

from enum import IntEnum

from .. import _core
from .startup.nnplay_import_hook import VERSION


class OrtAllocatorType(IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtMemoryInfo:
    """Only for `create_and_register_allocator`."""

    def __init__(self, *settings: object) -> None:
        pass


class OrtArenaCfg(OrtMemoryInfo):
    """Only for `create_and_register_allocator`."""


def create_and_register_allocator(memory_info: object, arena_config: object) -> None:
    """Has no effect: a session's memory is planned when it is converted."""


def set_global_thread_pool_sizes(intra_op_num_threads: int, inter_op_num_threads: int) -> None:
    """Has no effect: sessions share their workers anyway."""


def preload_dlls(*choices: object, **named_choices: object) -> None:
    """Has no effect: there are no libraries for a GPU to load."""


def has_collective_ops() -> bool:
    return False


def get_version_string() -> str:
    return VERSION


def get_build_info() -> str:
    return f"nnplay {_core.version()}, in the place of ONNX Runtime {VERSION}"

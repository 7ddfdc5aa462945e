"""The runtimes that compare.py times, behind one interface.

nnplay, ONNX Runtime and OpenVINO are driven through their C interfaces, so that one loop in C times
them all and Python costs none of them anything. The peers' libraries come from their PyPI packages.
Each gets the model as it is, dynamic axes included, and its default optimisations in float32.
"""

import ctypes as c
import functools
import importlib.metadata
import importlib.util
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from binding import Array, nnplay_ctypes
from cases import Row
from stopwatch import Loop, native_loop

Arrays = Mapping[str, Array]


class Contestant(ABC):
    """A loaded model. Making one is what "load time" measures."""

    title: ClassVar[str]
    package: ClassVar[str]
    may_crash: ClassVar = False  # if so, each row is first tried in another process
    is_float32: ClassVar = True  # if not, it is timed whatever its error

    @classmethod
    def version(cls) -> str | None:
        """None if the runtime is not installed."""
        try:
            return importlib.metadata.version(cls.package)
        except importlib.metadata.PackageNotFoundError:
            return None

    @staticmethod
    @abstractmethod
    def start() -> Any:
        """Loads the runtime itself, once in a process."""

    @staticmethod
    def prepare(row: Row, scratch: Path, cache: Path) -> Path:
        """Does the offline work, and returns the file to load."""
        return row.case.model

    @abstractmethod
    def __init__(self, file: Path, threads: int) -> None: ...

    @abstractmethod
    def bind(self, feeds: Arrays, like: Arrays) -> None:
        """Sets the inputs of every later run. `like` has the outputs' names, types and shapes."""

    @abstractmethod
    def run(self) -> None: ...

    @abstractmethod
    def outputs(self) -> Arrays: ...

    @abstractmethod
    def loop(self) -> Loop: ...

    @abstractmethod
    def close(self) -> None: ...


def package_file(package: str, pattern: str) -> Path:
    """Finds a file in a package without importing it."""
    found = importlib.util.find_spec(package)
    if found is None or found.origin is None:
        raise RuntimeError(f"the package {package} is not installed")
    return next(Path(found.origin).parent.glob(pattern))


class Nnplay(Contestant):
    title = package = "nnplay"
    flags: tuple[str, ...] = ()

    @classmethod
    def version(cls) -> str | None:
        return cls.start().nnp_version().decode()

    @staticmethod
    def start() -> c.CDLL:
        return nnplay_ctypes.library()

    @staticmethod
    def prepare(row: Row, scratch: Path, cache: Path) -> Path:
        target = scratch / f"{row.case.name}.nnp"
        nnplay_ctypes.convert(row.case.model, target, *Nnplay.flags)
        return target

    def __init__(self, file: Path, threads: int) -> None:
        self._player = nnplay_ctypes.Player(nnplay_ctypes.Model(file), threads)

    def bind(self, feeds: Arrays, like: Arrays) -> None:
        self._call = self._player.bind(feeds)

    def run(self) -> None:
        self._call()

    def outputs(self) -> Arrays:
        return self._player.outputs()

    def loop(self) -> Loop:
        return native_loop(self._call.function, self._call.arguments)

    def close(self) -> None:
        self.__dict__.clear()


class NnplayOnOneDnn(Nnplay):
    title, package = "nnplay on oneDNN", "onednn"

    @classmethod
    def version(cls) -> str | None:
        built = (nnplay_ctypes.build_folder() / "lib" / "libnnplay_onednn.so").exists()
        return super().version() if built else None

    @staticmethod
    def prepare(row: Row, scratch: Path, cache: Path) -> Path:
        target = scratch / f"{row.case.name}.onednn.nnp"
        nnplay_ctypes.convert(row.case.model, target, *Nnplay.flags, "--backend", "onednn")
        return target


class _OrtApi:
    """ONNX Runtime's table of functions, whose order is part of its stable ABI."""

    _VERSION = 16
    _SLOTS: ClassVar = {
        "GetErrorMessage": 2, "CreateEnv": 3, "CreateSession": 7, "Run": 9,
        "CreateSessionOptions": 10, "SetIntraOpNumThreads": 24,
        "CreateTensorWithDataAsOrtValue": 49, "CreateCpuMemoryInfo": 69, "ReleaseSession": 95,
    }  # fmt: skip
    _LOG_ERRORS_ONLY = 3

    def __init__(self, file: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        library = c.CDLL(str(file))
        get_api = c.CFUNCTYPE(c.POINTER(c.c_void_p), c.c_uint32)
        library.OrtGetApiBase.restype = c.POINTER(get_api)
        self._table = library.OrtGetApiBase()[0](self._VERSION)
        self.environment = self.create("CreateEnv", self._LOG_ERRORS_ONLY, b"compare")
        self.memory = self.create("CreateCpuMemoryInfo", 0, 0)

    def function(self, name: str, arity: int) -> Any:
        return c.CFUNCTYPE(c.c_void_p, *[c.c_void_p] * arity)(self._table[self._SLOTS[name]])

    def call(self, name: str, *arguments: Any) -> None:
        if status := self.function(name, len(arguments))(*arguments):
            raise RuntimeError(c.string_at(self.function("GetErrorMessage", 1)(status)).decode())

    def create(self, name: str, *arguments: Any) -> c.c_void_p:
        made = c.c_void_p()
        self.call(name, *arguments, c.byref(made))
        return made

    def views(self, arrays: Arrays) -> tuple[Any, Any]:
        """The names, and tensors that borrow the arrays' memory, as two C arrays."""
        tensors = [
            self.create(
                "CreateTensorWithDataAsOrtValue",
                *(self.memory, array.ctypes.data, array.nbytes),
                *((c.c_int64 * array.ndim)(*array.shape), array.ndim),
                nnplay_ctypes.TYPE_CODES[array.dtype.name],
            )
            for array in arrays.values()
        ]
        names = (c.c_char_p * len(arrays))(*map(str.encode, arrays))
        return names, (c.c_void_p * len(arrays))(*tensors)


class OnnxRuntime(Contestant):
    title, package = "ONNX Runtime", "onnxruntime"

    @staticmethod
    @functools.cache
    def start() -> _OrtApi:
        return _OrtApi(package_file("onnxruntime", "capi/libonnxruntime.so*"))

    def __init__(self, file: Path, threads: int) -> None:
        api = self._api = self.start()
        options = api.create("CreateSessionOptions")
        api.call("SetIntraOpNumThreads", options, threads)
        self._session = api.create("CreateSession", api.environment, os.fsencode(file), options)

    def bind(self, feeds: Arrays, like: Arrays) -> None:
        self._feeds = feeds
        self._outputs = {name: np.zeros(array.shape, array.dtype) for name, array in like.items()}
        names, tensors = self._api.views(self._outputs)
        inputs = (*self._api.views(feeds), len(feeds))
        self._arguments = (self._session, None, *inputs, names, len(like), tensors)

    def run(self) -> None:
        self._api.call("Run", *self._arguments)

    def outputs(self) -> Arrays:
        return self._outputs

    def loop(self) -> Loop:
        return native_loop(self._api.function("Run", len(self._arguments)), self._arguments)

    def close(self) -> None:
        self._api.function("ReleaseSession", 1)(self._session)


class NnplayAsOnnxRuntime(OnnxRuntime):
    title, package = "nnplay through ONNX Runtime's API", "ort_api"
    _FILE = nnplay_ctypes.build_folder() / "lib" / "libnnplay_onnxruntime.so"

    @classmethod
    def version(cls) -> str | None:
        return Nnplay.version() if cls._FILE.exists() else None

    @staticmethod
    @functools.cache
    def start() -> _OrtApi:
        return _OrtApi(NnplayAsOnnxRuntime._FILE)


class _OvShape(c.Structure):
    _fields_ = [("rank", c.c_int64), ("dims", c.POINTER(c.c_int64))]


class _OvApi:
    def __init__(self) -> None:
        self.library = c.CDLL(str(package_file("openvino", "libs/libopenvino_c.so*")))
        self.library.ov_get_last_err_msg.restype = c.c_char_p
        self.core = self.create("core_create")
        versions = (c.c_void_p * 2)()  # asking for them loads the CPU plug-in
        self.call("core_get_versions_by_device_name", self.core, b"CPU", versions)

    def call(self, name: str, *arguments: Any) -> None:
        if getattr(self.library, f"ov_{name}")(*arguments) != 0:
            raise RuntimeError(self.library.ov_get_last_err_msg().decode())

    def create(self, name: str, *arguments: Any, trailing: tuple[bytes, ...] = ()) -> c.c_void_p:
        made = c.c_void_p()
        self.call(name, *arguments, c.byref(made), *trailing)
        return made


class OpenVino(Contestant):
    title, package = "OpenVINO", "openvino"

    @staticmethod
    @functools.cache
    def start() -> _OvApi:
        return _OvApi()

    def __init__(self, file: Path, threads: int) -> None:
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": str(threads),
            "ENABLE_HYPER_THREADING": "YES",  # or it may use fewer threads than it is given
            "ENABLE_CPU_PINNING": "NO",  # the calling thread is every contestant's
        }
        if self.is_float32:
            settings["INFERENCE_PRECISION_HINT"] = "f32"
        words = tuple(word.encode() for setting in settings.items() for word in setting)
        api = self._api = self.start()
        source = (api.core, os.fsencode(file), b"CPU", c.c_size_t(len(words)))
        self._model = api.create("core_compile_model_from_file", *source, trailing=words)
        self._request = api.create("compiled_model_create_infer_request", self._model)

    def _view(self, name: str, dtype: np.dtype[Any], resize: tuple[int, ...] | None) -> Array:
        """One of the request's own tensors."""
        api, shape, size = self._api, _OvShape(), c.c_size_t()
        tensor = api.create("infer_request_get_tensor", self._request, name.encode())
        if resize:
            dims = (c.c_int64 * len(resize))(*resize)
            api.call("tensor_set_shape", tensor, _OvShape(len(resize), dims))
        api.library.ov_tensor_get_shape(
            tensor, c.byref(shape)
        )  # fails, leaving rank 0, on a scalar
        api.call("tensor_get_byte_size", tensor, c.byref(size))
        data = (c.c_char * size.value).from_address(api.create("tensor_data", tensor).value or 0)
        api.library.ov_tensor_free(tensor)
        return np.frombuffer(memoryview(data), dtype).reshape(shape.dims[: shape.rank])

    def bind(self, feeds: Arrays, like: Arrays) -> None:
        self._like = like
        for name, array in feeds.items():
            self._view(name, array.dtype, array.shape)[...] = array

    def run(self) -> None:
        self._api.call("infer_request_infer", self._request)

    def outputs(self) -> Arrays:
        return {name: self._view(name, a.dtype, None).copy() for name, a in self._like.items()}

    def loop(self) -> Loop:
        return native_loop(self._api.library.ov_infer_request_infer, [self._request])

    def close(self) -> None:
        self._api.library.ov_infer_request_free(self._request)
        self._api.library.ov_compiled_model_free(self._model)


class OpenVinoAsItComes(OpenVino):
    """Computes in bfloat16 where the CPU has instructions for that."""

    title, package = "OpenVINO as it comes", "openvino-default"
    is_float32 = False

    @classmethod
    def version(cls) -> str | None:
        return OpenVino.version()

"""The exceptions of `onnxruntime.capi`, and which of them each of nnplay's failures becomes."""

import re

from .._errors import ConvertError, Error, InvalidInput, InvalidModel, Unsupported

__all__ = [
    "DeviceReset",
    "EPFail",
    "EngineError",
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelRequiresCompilation",
    "NoModel",
    "NoSuchFile",
    "NotFound",
    "NotImplemented",
    "RuntimeException",
]


# fmt: off
class DeviceReset(Error): ...
class EPFail(Error): ...
class EngineError(Error): ...
class Fail(Error): ...
class InvalidArgument(Error): ...
class InvalidGraph(Error): ...
class InvalidProtobuf(Error): ...
class ModelLoadCanceled(Error): ...
class ModelLoaded(Error): ...
class ModelRequiresCompilation(Error): ...
class NoModel(Error): ...
class NoSuchFile(Error): ...
class NotFound(Error): ...
class NotImplemented(Error): ...
class RuntimeException(Error): ...
# fmt: on


# For one kind of cause, ONNX Runtime raises this or that by where it notices it. A client may
# expect any of them, so each of these is all of them.


class RefusedModel(Fail, InvalidGraph, NotImplemented, InvalidArgument, ConvertError):
    """An unknown operator, a type that is not supported, or a graph that is not valid."""


class RefusedInput(InvalidArgument, Fail, RuntimeException, InvalidInput):
    """The feeds suit neither the model's inputs nor one of its nodes."""


class Failure(Fail, RuntimeException):
    """Anything else: memory, a limit, `terminate`."""


# Clients download a file again on InvalidProtobuf, so a sound model must never get it.
_NOT_ONNX = re.compile(r'^".*" (is not an ONNX model|is cut off or damaged)', re.DOTALL)


def translated(error: Error) -> Error:
    """The message begins as ONNX Runtime's do, since some clients read the code from it."""
    kind: type[Error]
    if isinstance(error, InvalidInput):
        kind, code = RefusedInput, "2 : INVALID_ARGUMENT"
    elif isinstance(error, FileNotFoundError):
        kind, code = NoSuchFile, "3 : NO_SUCHFILE"
    elif isinstance(error, InvalidModel) or _NOT_ONNX.match(str(error)):
        kind, code = InvalidProtobuf, "7 : INVALID_PROTOBUF"
    elif isinstance(error, ConvertError | Unsupported):
        kind, code = RefusedModel, "1 : FAIL"
    else:
        kind, code = Failure, "1 : FAIL"
    return kind(f"[ONNXRuntimeError] : {code} : nnplay: {error}")

"""Where ONNX Runtime defines these classes."""

from nnplay import IOBinding, OrtValue
from nnplay.as_onnxruntime._session import InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtValue", "Session"]

Session = InferenceSession

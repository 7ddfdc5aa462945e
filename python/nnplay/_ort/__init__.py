"""The classes that stand in for ONNX Runtime's."""

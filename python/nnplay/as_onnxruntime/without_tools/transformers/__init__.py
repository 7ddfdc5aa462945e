"""Of ONNX Runtime's tools for transformers, the one that Optimum needs to run a model."""

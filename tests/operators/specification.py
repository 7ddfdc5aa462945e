"""ONNX's own evaluator, as the oracle for what ONNX Runtime lacks or gets wrong."""

from onnx.reference import ReferenceEvaluator


def by_specification(model):
    """A function from a model's inputs to its outputs, for `check`'s `expected`."""
    evaluator = ReferenceEvaluator(model)
    return lambda feed: dict(zip(evaluator.output_names, evaluator.run(None, feed), strict=True))
